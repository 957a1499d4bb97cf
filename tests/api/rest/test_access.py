import json
import re
import threading

import pytest

from orchestrator.store.service.tokens import Scope, create_token, revoke_token
from tests.support.rest import MATRIX, bearer, client_on, problem
from tests.support.stored import ready_run, rows


def operations(client):
    for path, methods in client.app.openapi()["paths"].items():
        for method in methods if path not in ("/healthz", "/v1/traces/{token}") else ():
            yield method, re.sub(r"\{.*?\}", "x", path)


def test_once_a_token_exists_every_route_but_health_needs_one_of_its_scope(api, db):
    read, write = (create_token(db, scope, scope) for scope in Scope)

    for method, path in operations(api):
        statuses = [
            api.request(method, path, headers=headers).status_code
            for headers in ({}, bearer(read + "0"), bearer(read), bearer(write))
        ]
        assert statuses[:2] == [401, 401], (method, path)
        assert (statuses[2] == 403) == (method != "get"), (method, path)
        assert statuses[3] in (200, 404, 415, 422), (method, path)
    assert api.get("/healthz").status_code == 200
    assert api.get("/v1/runs").headers["WWW-Authenticate"] == "Bearer"
    assert write.removeprefix("talkover_") not in str(rows(db, "SELECT * FROM tokens"))


@pytest.mark.parametrize(("exposed", "status"), [(True, 401), (False, 200)])
def test_revoking_the_last_token_opens_only_a_server_on_loopback(lite_db, tmp_path, exposed, status):
    token = create_token(lite_db, "ci", Scope.WRITE)
    with client_on(lite_db, tmp_path, exposed=exposed) as client:
        assert client.get("/v1/runs", headers=bearer(token)).status_code == 200
        revoke_token(lite_db, "ci")

        assert [client.get("/v1/runs", headers=h).status_code for h in ({}, bearer(token))] == [status] * 2


def test_revoking_a_token_closes_its_event_stream(lite, lite_db):
    token, _ = (create_token(lite_db, name, Scope.READ) for name in ("gone", "kept"))
    run_id = ready_run(lite_db, 1)
    threading.Timer(1.5, revoke_token, (lite_db, "gone")).start()

    stream = lite.get(f"/v1/runs/{run_id}/events", headers=bearer(token)).text

    assert re.findall("event: (.*)", stream) == ["progress"]


def test_the_servers_own_token_writes_from_any_host_name_and_is_not_stored(lite_db, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKOVER_TOKEN", "sixteen-chars-ok\n")
    with client_on(lite_db, tmp_path) as client:
        headers = bearer("sixteen-chars-ok") | {"Host": "talkover.example"}

        assert client.post("/v1/runs", json=MATRIX, headers=headers).status_code == 201
        assert client.get("/v1/runs").status_code == 401
        assert client.get("/v1/runs", headers={"Authorization": b"Bearer \xff"}).status_code == 401
    assert rows(lite_db, "SELECT * FROM tokens") == []


def test_with_no_token_other_sites_pages_are_refused(lite, lite_db):
    for header, value in [
        ("Origin", "https://other.example"),
        ("Origin", "http://127.0.0.1:3000"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
        ("Host", "other.example:8000"),
        ("Host", "127.0.0.1.other.example"),
        ("Host", "localhost.other.example"),
        ("X-Forwarded-For", "192.0.2.1"),
    ]:
        for method, path in (("POST", "/v1/runs"), ("GET", "/v1/runs"), ("GET", "/healthz")):
            answer = lite.request(method, path, json=MATRIX, headers={header: value})
            assert problem(answer, 403)["field"] == header
    assert rows(lite_db, "SELECT * FROM run_results") == []


def test_with_no_token_curl_and_the_servers_own_pages_are_served(lite):
    for headers in [
        {},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "text/plain", "Host": "localhost:8000"},
        {"Content-Type": "multipart/form-data", "Host": "[::1]:8000"},
        {"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"},
    ]:
        assert lite.post("/v1/runs", content=json.dumps(MATRIX), headers=headers).status_code == 201, headers
