import json

import pytest

from orchestrator.store.calls.listing import COLUMN_KINDS
from orchestrator.store.db.database import open_database
from tests.support.postgres import find_binaries, running_postgres
from tests.support.rest import MATRIX, client_on, problem
from tests.support.stored import PASS, scored_run

ODD = ["%00", "a%00b", "%ED%A0%80", "%FF", "9" * 30, "9" * 5000, "-1", "3000000000", "1e99", "%0A", "%25"]


def test_odd_ids_and_cursors_are_refused_and_never_break_the_server(api, db):
    scored_run(db, [PASS])
    for value in ODD:
        for path in ("runs/{}", "runs/latest:{0}={0}", "runs/{}/calls", "calls/{}", "calls/{}/agent.wav"):
            problem(api.get(f"/v1/{path.format(value)}"), 404)
        problem(api.delete(f"/v1/presets/{value}"), 404)
        for path in ("runs?after={}", "calls?after={}", "calls?limit={}", "calls?{}=1", "runs?{}=1"):
            problem(api.get(f"/v1/{path.format(value)}"))
        problem(api.get(f"/v1/runs/latest/summary.txt?width={value}"))


def test_odd_filter_values_find_nothing_or_are_refused(api):
    api.post("/v1/runs", json=MATRIX | {"agent": MATRIX["agent"] | {"metadata": {"m": 1}}})
    one_of_each_type = {kind: name for name, kind in COLUMN_KINDS.items()}
    names = [*one_of_each_type.values(), "applied_bargeintype", "repeat", "metadata.m"]
    for value in [*ODD, "0001-01-01T00:00:00%2B23:00", "9999-12-31T23:59:59-23:00", "0001-01-01"]:
        for name in names:
            answer = api.get(f"/v1/calls?{name}={value}")
            assert answer.status_code == 422 or answer.json()["items"] == [], (name, value)


def test_no_list_ignores_a_filter_that_it_does_not_have(lite):
    for name in ("runs", "calls", "schedules", "personas", "presets", "scenarios"):
        assert problem(lite.get(f"/v1/{name}?paused=true"))["field"] == "paused"
        assert lite.get(f"/v1/{name}?limit=1").status_code == 200


def test_odd_bodies_are_refused_with_their_cause(api):
    def named(name):
        return json.dumps(MATRIX | {"labels": {"a": name}})

    causes = {
        "": "no body",
        "[" * 5000: "nested",
        json.dumps([1] * 60_000): "50,000 keys and values",
        "a: &a [*a]": "nested",
        b"\xff\xfe\xfd": "UTF-8",
        "{": "not valid",
        "[]": "mapping",
        named("a\0b"): "cannot be stored",
        named("\ud800"): "cannot be stored",
        json.dumps(MATRIX | {"\ud800": 1}): "cannot be stored",
        json.dumps(MATRIX | {"seed": 10**30}): "out of bounds",
        json.dumps(MATRIX | {"repeats": 999_999}): "999,999 calls",
    }
    for body, cause in causes.items():
        assert cause in problem(api.post("/v1/runs", content=body))["cause"], body[:80]


def test_a_body_may_be_as_large_as_the_limit_whether_or_not_it_is_chunked(lite):
    body = json.dumps(MATRIX).encode().ljust(256 * 1024)

    assert [lite.post("/v1/runs", content=sent).status_code for sent in (body, iter([body]))] == [201, 201]
    for sent in (body + b" ", iter([body, b" "])):
        assert "256 KiB" in problem(lite.post("/v1/runs", content=sent), 413)["cause"]


def test_a_mistake_in_a_matrix_has_its_field_and_line(lite):
    text = "agent:\n  name: a\n  routes: {r: {protocol: twilio, url: 'ws://127.0.0.1:1/'}}\n"
    text += "matrix:\n  scenario: interupt"

    found = problem(lite.post("/v1/runs", content=text))

    assert (found["field"], found["line"]) == ("matrix.scenario", 5)
    assert "interrupt" in found["fix"]


def test_unknown_routes_and_methods_are_refused_in_the_same_shape_and_no_docs_page_is_served(lite):
    for path in ("/docs", "/redoc", "/v1/runs/latest/nothing"):
        problem(lite.get(path), 404)
    problem(lite.delete("/v1/runs"), 405)


@pytest.mark.skipif(find_binaries() is None, reason="PostgreSQL is not installed")
def test_a_database_outage_is_503_until_it_is_over(tmp_path):
    with running_postgres(find_binaries()) as own:
        db = open_database(own.url("postgres"))
        with client_on(db, tmp_path) as client:
            own.stop()
            away = [client.get("/healthz"), client.get("/v1/runs/x"), client.post("/v1/runs", json=MATRIX)]
            own.start()
            back = client.post("/v1/runs", json=MATRIX)
        db.close()

    assert [problem(answer, 503)["field"] for answer in away] == ["database"] * 3
    assert back.status_code == 201
