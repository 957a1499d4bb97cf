import re
from urllib.parse import parse_qs, urlsplit

import pytest

from api.web.pages import GUARDED
from orchestrator.store.calls.runs import RunStatus, get_run
from orchestrator.store.service.tokens import Scope, create_token, revoke_token
from tests.support.pages import MATRIX_TEXT, form_actions, text_of
from tests.support.rest import bearer, client_on
from tests.support.stored import PASS, ready_run, scored_run

LINK = {
    "Accept": "text/html",
    "Sec-Fetch-Site": "cross-site",
    "Sec-Fetch-Mode": "navigate",
    "Sec-Fetch-Dest": "document",
}
OTHER_SITES = [
    LINK | {"Origin": "https://ci.example"},
    {"Sec-Fetch-Site": "same-site"},
    {"Origin": "http://127.0.0.1:9000"},
    {"Origin": "null"},
]


def sign_in(site, scope, **form):
    client, db = site
    return client.post("/login", data={"token": create_token(db, "me", scope), **form})


def paths(method):
    """Of every page that there is, so that a new one cannot be left unguarded."""
    routes = [route for router in GUARDED for route in router.routes if method in route.methods]
    assert routes
    return [re.sub("{.*?}", "x", route.path) for route in routes]


def test_once_there_is_a_token_every_page_asks_for_one_and_then_goes_on_to_where_it_was(site):
    client, db = site
    token = create_token(db, "me", Scope.READ)
    for method in ("GET", "POST"):
        for path in paths(method):
            assert client.request(method, path).headers["location"].startswith("/login"), path

    asked = client.get("/?name=a%26b", headers=LINK).headers["location"]
    (wanted,) = parse_qs(urlsplit(asked).query)["next"]
    assert "unknown or revoked" in text_of(client.post("/login", data={"token": token + "x"}), 403)
    assert not client.cookies
    answer = client.post("/login", data={"token": f" {token}\n", "next": wanted})

    assert answer.headers["location"] == "/?name=a%26b"
    assert {"httponly", "samesite=lax"} <= set(answer.headers["set-cookie"].lower().split("; "))
    assert "Sign out" in text_of(client.get("/", headers=LINK))


def test_the_cookie_is_secure_behind_tls(site):
    client, db = site
    headers = {"Origin": "https://talkover.example", "Sec-Fetch-Site": "same-origin"}

    answer = client.post("/login", data={"token": create_token(db, "me", Scope.READ)}, headers=headers)

    assert "; Secure" in answer.headers["set-cookie"]


def test_the_servers_own_token_signs_in_whatever_characters_it_has(site, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKOVER_TOKEN", token := 'a "long"; odd=%41+token')
    with client_on(site[1], tmp_path) as client:
        assert "Start a run" in text_of(client.post("/login", data={"token": token}))


@pytest.mark.parametrize("end", ["sign out", "revoke"])
def test_signing_out_or_revoking_ends_access_to_pages_and_to_the_api(site, end):
    client, db = site
    create_token(db, "other", Scope.WRITE)
    sign_in(site, Scope.WRITE)
    assert [client.get(path).status_code for path in ("/", "/v1/runs")] == [200, 200]

    client.post("/logout") if end == "sign out" else revoke_token(db, "me")

    assert [client.get(path).status_code for path in ("/", "/v1/runs")] == [303, 401]


def test_a_read_token_is_shown_no_button_that_writes_and_may_send_no_form(site):
    client, db = site
    ready_run(db, 1)
    client.post("/schedules/new", data={"cron": "0 2 * * *", "matrix": MATRIX_TEXT})
    assert [len(form_actions(client.get(path))) for path in ("/", "/schedules")] == [1, 2]

    sign_in(site, Scope.READ)

    for path in ("/", "/schedules"):
        assert form_actions(client.get(path)) == ["/logout"]
        assert "/new" not in client.get(path).text
    for path in paths("POST"):
        assert "may only read" in text_of(client.post(path), 403)


@pytest.mark.parametrize("signed_in", [True, False])
def test_another_sites_form_is_refused_and_our_own_is_not(site, signed_in):
    client, db = site
    run_id = ready_run(db, 1)
    if signed_in:
        sign_in(site, Scope.WRITE)

    for headers in OTHER_SITES:
        for path in (f"/runs/{run_id}/cancel", "/login", "/logout"):
            assert "another site" in text_of(client.post(path, headers=headers), 403)

    assert get_run(db, run_id).status is RunStatus.QUEUED
    client.post(f"/runs/{run_id}/cancel", headers={"Origin": "http://127.0.0.1:8000"})
    assert get_run(db, run_id).status is RunStatus.CANCELLED


def test_in_the_api_the_cookie_only_reads_and_not_for_another_sites_page(site):
    client, db = site
    run_id = ready_run(db, 1)
    sign_in(site, Scope.WRITE)

    assert client.get("/v1/runs", headers={"Sec-Fetch-Site": "same-origin"}).status_code == 200
    assert client.get("/v1/runs", headers={"Sec-Fetch-Site": "same-site"}).status_code == 401
    assert client.get("/v1/runs", headers=bearer("wrong")).status_code == 401
    assert client.post(f"/v1/runs/{run_id}/cancel").status_code == 401


def test_signing_in_never_leads_to_another_site(site):
    client, db = site
    token = create_token(db, "me", Scope.READ)
    for place in ("https://ci.example", "//ci.example", "/\\ci.example", "/\t/ci.example", "/\n", ""):
        assert client.post("/login", data={"token": token, "next": place}).headers["location"] == "/"
        assert client.get("/login", params={"next": place}).headers["location"] == "/"


def test_with_no_token_another_site_may_link_to_a_page_and_do_nothing_else(site):
    client, _ = site

    assert client.get("/", headers=LINK).status_code == 200
    assert client.get("/v1/runs", headers=LINK).status_code == 403
    for change in (
        {"Sec-Fetch-Dest": "iframe"},
        {"Sec-Fetch-Mode": "cors", "Sec-Fetch-Dest": "empty"},
        {"Host": "rebound.example:8000"},
        {"X-Forwarded-For": "192.0.2.1"},
    ):
        assert "the server has no token" in text_of(client.get("/", headers=LINK | change), 403)


def test_a_link_to_the_report_opens_it_or_asks_for_a_token_as_a_page_does(site):
    client, db = site
    path = f"/v1/runs/{scored_run(db, [PASS])}/report.html"
    assert "passed its gate" in text_of(client.get(path, headers=LINK))

    token = create_token(db, "me", Scope.READ)

    assert client.get(path).status_code == 401
    assert client.get(path, headers=LINK).headers["location"].startswith("/login?next=%2Fv1")
    client.post("/login", data={"token": token})
    assert "passed its gate" in text_of(client.get(path, headers=LINK))
