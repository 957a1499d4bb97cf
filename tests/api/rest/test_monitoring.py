from prometheus_client.parser import text_string_to_metric_families

import migrations
from orchestrator.store.calls.runs import create_run
from tests.support.rest import client_on, problem
from tests.support.specs import make_plan
from tests.support.stored import FAIL, PASS, elapse, ready_run, record, scored_run, take


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = [sample for family in families for sample in family.samples]
    return {(s.name.removeprefix("talkover_"), *s.labels.values()): s.value for s in found}


def test_a_replica_that_did_none_of_the_work_reports_all_of_it(db, tmp_path):
    scored_run(db, [PASS, PASS, FAIL])
    ready_run(db, 7)
    record(db, take(db)[0])
    create_run(db, make_plan(4))
    create_run(db, make_plan(100), local=True)
    expected = {
        ("calls_total", "pass"): 2,
        ("calls_total", "fail"): 1,
        ("calls_total", "error"): 0,
        ("queue_depth", "render"): 4,
        ("queue_depth", "call"): 5,
        ("queue_depth", "score"): 1,
        ("live_calls",): 1,
        ("attempts", "scored"): 3,
        ("attempts", "lost"): 0,
        ("lateness_seconds", "99"): 0.0015,
    }

    with client_on(db, tmp_path) as replica:
        now = samples(replica)
        elapse(db, 3600)
        later = samples(replica)

    assert {key: now[key] for key in expected} == expected
    assert later[("live_calls",)] == 0
    assert ("lateness_seconds", "99") not in later


def test_requests_are_counted_by_template_so_that_no_caller_can_add_a_series(lite):
    for path in ("/v1/runs/a", "/v1/runs/b", "/v1/presets/c", "/d", "/e"):
        lite.get(path)
    lite.request("BREW", "/f")

    assert {key[1:]: n for key, n in samples(lite).items() if key[0] == "http_requests_total"} == {
        ("GET", "/v1/runs/{id}", "404"): 2,
        ("GET", "/v1/presets/{name}", "404"): 1,
        ("GET", "unmatched", "404"): 2,
        ("other", "unmatched", "404"): 1,
    }


def test_health_fails_with_the_workers_problem(lite):
    assert lite.get("/healthz").json() == {"status": "ok"}
    lite.app.state.backend.cause = "the broker is away"

    assert problem(lite.get("/healthz"), 503)["cause"] == "the broker is away"


def test_health_fails_once_a_newer_talkover_has_migrated_the_database(lite, lite_db):
    with lite_db.write() as connection:
        connection.exec_driver_sql(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '0099'")

    assert "newer talkover" in problem(lite.get("/healthz"), 503)["cause"]
