import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rich.console import Console

from api.views.terminal import print_summary
from orchestrator.analysis.report import write_json, write_junit
from orchestrator.store import queue
from orchestrator.store.calls import runs
from tests.support.rest import MATRIX, pages, problem
from tests.support.specs import make_plan
from tests.support.stored import FAIL, PASS, complete, ready_run, record, rows, scored_run, take


def test_a_submitted_run_is_queued_and_wakes_the_workers(api):
    answer = api.post("/v1/runs", json=MATRIX | {"repeats": 3, "labels": {"branch": "main"}})

    run = answer.json()
    assert answer.status_code == 201
    assert (run["status"], run["agent"], run["labels"]) == ("queued", "bot", {"branch": "main"})
    assert (run["gate"], run["progress"]["total"]) == ({"status": "pending", "reasons": []}, 3)
    assert api.get(answer.headers["Location"]).json() == run
    assert api.app.state.backend.wakes == 1


def test_a_run_is_not_finished_or_judged_until_its_last_call_is_scored(api, db):
    run_id = ready_run(db, 2)
    first, last = take(db)
    complete(db, first, FAIL)
    assert api.get(f"/v1/runs/{run_id}").json()["progress"]["live"] == 1
    record(db, last)
    before = api.get(f"/v1/runs/{run_id}").json()
    queue.save_scoring(db, last.attempt_id, PASS, retry=False)
    after = api.get(f"/v1/runs/{run_id}").json()

    assert (before["status"], before["gate"]["status"]) == ("running", "pending")
    assert (after["status"], after["gate"]["status"]) == ("finished", "failed")
    outcomes = {"pass": 1, "fail": 1, "inconclusive": 0, "error": 0}
    counts = {"total": 2, "done": 2, "live": 0, "unfinished": 0, "outcomes": outcomes}
    assert before["progress"]["waiting_for"] == "scoring"
    assert after["progress"] == counts | {"waiting_for": None}


def test_cancelling_leaves_the_gate_undecided_and_an_ended_run_alone(api, db):
    ended, waiting = scored_run(db, [PASS]), ready_run(db, 2)

    answers = [api.post(f"/v1/runs/{run_id}/cancel").json() for run_id in (ended, waiting)]

    states = [(run["status"], run["gate"]["status"]) for run in answers]
    assert states == [("finished", "passed"), ("cancelled", "undecided")]


def test_one_key_gives_one_run_even_in_a_race_and_refuses_another_matrix(api, db):
    def send(matrix):
        return api.post("/v1/runs", json=matrix, headers={"Idempotency-Key": "build-7"})

    with ThreadPoolExecutor(6) as pool:
        ids = {answer.raise_for_status().json()["id"] for answer in pool.map(send, [MATRIX] * 6)}

    assert problem(send(MATRIX | {"repeats": 2}), 409)["field"] == "Idempotency-Key"
    assert rows(db, "SELECT run_id FROM run_results") == [tuple(ids)]


def test_large_runs_are_stored_one_at_a_time_and_a_small_one_does_not_wait(lite, monkeypatch):
    create_run, entered, go_on = runs.create_run, [], threading.Event()

    def held(db, plan, **options):
        if plan.call_count > 1:
            entered.append(plan)
            go_on.wait(60)
        return create_run(db, plan, **options)

    monkeypatch.setattr(runs, "create_run", held)
    with ThreadPoolExecutor(3) as pool:
        large = [pool.submit(lite.post, "/v1/runs", json=MATRIX | {"repeats": 6000}) for _ in range(3)]
        time.sleep(0.5)
        small = lite.post("/v1/runs", json=MATRIX)
        at_once = len(entered)
        go_on.set()

    assert at_once <= 1
    assert [answer.status_code for answer in (small, *(each.result() for each in large))] == [201] * 4


def test_latest_names_the_newest_run_with_a_label_that_may_hold_slashes(api, db):
    fix, main = (scored_run(db, [PASS], labels={"branch": name}) for name in ("fix/echo", "main"))

    assert api.get("/v1/runs/latest").json()["id"] == main
    assert api.get("/v1/runs/latest:branch=fix/echo").json()["id"] == fix
    assert api.get("/v1/runs/latest:branch=fix%2Fecho/calls").json()["items"][0]["run_id"] == fix
    assert "branch=gone" in problem(api.get("/v1/runs/latest:branch=gone"), 404)["cause"]


def test_runs_are_listed_newest_first_by_page_and_filter(api, db):
    a = scored_run(db, [PASS], name="nightly", labels={"branch": "main", 'o"s': "linux"})
    b = runs.create_run(db, make_plan(1, labels={"branch": "main"}, agent_name="other"))
    c = runs.create_run(db, make_plan(1, labels={"branch": "dev"}))

    def ids(**params):
        return [[run["id"] for run in page] for page in pages(api, "/v1/runs", **params)]

    assert ids(limit=2) == [[c, b], [a]]
    assert ids(limit=1, label="branch=main") == [[b], [a]]
    assert ids(label=["branch=main", "branch=dev"]) == [[c, b, a]]
    assert ids(label=["branch=main", 'o"s=linux']) == ids(name="nightly") == ids(status="finished") == [[a]]
    assert ids(agent="other", status=["queued", "running"]) == [[b]]
    assert problem(api.get("/v1/runs?staus=queued"))["fix"] == "use status"
    assert "finished" in problem(api.get("/v1/runs?status=finish"))["fix"]
    assert problem(api.get("/v1/runs?label=main"))["field"] == "label"


@pytest.mark.parametrize(("name", "write"), [("report.json", write_json), ("junit.xml", write_junit)])
def test_a_report_is_what_a_local_run_writes(api, db, name, write):
    run_id, local = scored_run(db, [PASS, FAIL], name="clínica"), io.BytesIO()
    write(db, run_id, local)

    assert api.get(f"/v1/runs/{run_id}/{name}").content == local.getvalue()


def test_the_summary_is_what_a_local_run_prints_and_never_has_colour(lite, lite_db, monkeypatch):
    run_id, local = scored_run(lite_db, [PASS, FAIL]), io.StringIO()
    print_summary(lite_db, run_id, Console(file=local, width=60, force_terminal=False))
    monkeypatch.setenv("FORCE_COLOR", "1")

    assert lite.get(f"/v1/runs/{run_id}/summary.txt?width=60").text == local.getvalue()


def test_the_event_stream_tells_of_progress_and_closes_when_the_run_ends(lite, lite_db):
    run_id = ready_run(lite_db, 1)
    (claim,) = take(lite_db)
    threading.Timer(1.5, complete, (lite_db, claim)).start()

    blocks = lite.get(f"/v1/runs/{run_id}/events").text.strip().split("\n\n")

    events = [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]
    assert (events[0]["event"], events[-1]["event"]) == ("progress", "end")
    assert json.loads(events[0]["data"])["progress"]["live"] == 1
    assert json.loads(events[-1]["data"])["gate"]["status"] == "passed"
    assert len({event["data"] for event in events}) == len(events)
