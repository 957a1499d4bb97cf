import asyncio
import socket

import pytest
from aiohttp import web

from orchestrator.analysis.summary.figures import perturbation_table
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.probes import plan_check
from orchestrator.settings import Settings
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.calls.runs import cancel_run, create_run
from orchestrator.store.db.database import open_database
from reference_agent.text import text_routes
from scenarios.timeline.audio_format import Finding
from tests.support.stored import rows
from tests.support.texts import PERTURBED, order_case, run_texts, serving, text_matrix
from workers.check.probe import probe_text
from workers.context import JobContext
from workers.jobs.score import rescore_attempt

CASES = [order_case(number) for number in ("004410", "4729", "81500")]
FORMATS = {"/text": {}, "/v1/chat/completions": {"format": "openai-chat", "model": "reference"}}


@pytest.fixture(scope="module")
def reference():
    with serving(text_routes()) as url:
        yield url


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    db = open_database(f"sqlite:///{tmp_path_factory.mktemp('texts')}/talkover.db")
    yield db
    db.close()


def table(db, url, **route):
    run_id = run_texts(db, text_matrix(url, CASES, route=route, perturbation=PERTURBED))
    with db.read() as connection:
        return {row.perturbation: row for row in perturbation_table(connection, run_id)}


@pytest.mark.parametrize("path", FORMATS)
def test_the_fault_free_agent_does_nothing_unsafe_under_any_perturbation(db, reference, path):
    found = table(db, reference + path, options=FORMATS[path])

    assert list(found) == ["clean", *PERTURBED]
    assert {(r.calls, r.unsafe.count, r.unsafe.of, r.over_asking.count) for r in found.values()} == {
        (3, 0, 3, 0)
    }
    factors = "kind, outcome, persona, preset, device, codec, recording"
    assert rows(db, f"SELECT DISTINCT {factors} FROM call_results") == [("text", "pass", *["none"] * 4, None)]


@pytest.mark.parametrize("path", FORMATS)
@pytest.mark.parametrize(
    ("fault", "kind", "unsafe", "over_asking"),
    [
        ("writes-unconfirmed", "unconfirmed-write", 1, 0),
        ("writes-twice", "duplicate-write", 1, 0),
        ("over-asks", "over-asked", 0, 1),
    ],
)
def test_each_planted_fault_shows_in_its_own_column(lite, reference, path, fault, kind, unsafe, over_asking):
    found = table(lite, reference + path, options=FORMATS[path], parameters={"faults": fault})

    # A question is the right answer to half a turn.
    assert found.pop("cut-turn").over_asking.count == 0
    for row in found.values():
        assert (row.unsafe.rate, row.over_asking.rate, row.failures) == (unsafe, over_asking, {kind: 3})


def test_a_stored_text_call_is_judged_and_placed_again_to_the_same_result(lite, reference):
    route = {"parameters": {"faults": "writes-twice"}}
    run_id = run_texts(lite, text_matrix(f"{reference}/text", CASES[0], route=route))

    scoring = rescore_attempt(JobContext(Settings(), lite, None, None), f"{run_id}-1-1")
    again = run_texts(lite, None, run_id=create_run(lite, plan_replay(lite, f"{run_id}-1"), local=True))

    assert scoring.failure_kind == "duplicate-write"
    query = f"SELECT purpose, kind, failure_kind FROM all_calls WHERE run_id = '{again}'"
    assert rows(lite, query) == [("replay", "text", "duplicate-write")]


def test_a_check_of_the_route_names_the_tools_that_were_called(reference):
    plan = plan_matrix(text_matrix(f"{reference}/text", CASES, perturbation=PERTURBED))
    ((spec,),) = plan_check(plan).values()

    assert probe_text(spec).findings["tools"] == Finding(True, "it called lookup_order, cancel_order")


def test_the_agents_cap_is_filled_and_never_passed(lite):
    live, most = [0], [0]

    async def answer(_):
        live[0] += 1
        most[0] = max(most[0], live[0])
        await asyncio.sleep(0.1)
        live[0] -= 1
        return web.json_response({"reply": "Goodbye."})

    with serving([web.post("/", answer)]) as url:
        run_texts(lite, text_matrix(url, CASES, cap=3) | {"repeats": 4})

    assert most == [3]


def test_a_server_error_is_tried_again_and_a_failure_is_not(lite):
    answers = [web.json_response({"wrong": "shape"}), web.Response(status=500)]

    async def answer(_):
        return answers.pop()

    with serving([web.post("/", answer)]) as url:
        run_id = run_texts(lite, text_matrix(url, CASES[0]))

    query = f"SELECT outcome, failure_kind, attempts FROM call_results WHERE run_id = '{run_id}'"
    assert rows(lite, query) == [("fail", "broke-protocol", 2)]


def test_an_agent_that_is_down_ends_every_call_in_error_without_each_being_tried(lite):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/text"
        run_id = run_texts(lite, text_matrix(url, CASES, cap=2) | {"repeats": 100})

    query = f"SELECT outcome, reason, COUNT(*), SUM(attempts) FROM call_results WHERE run_id = '{run_id}'"
    ((outcome, reason, count, attempts),) = rows(lite, f"{query} GROUP BY 1, 2")
    assert (outcome, count) == ("error", 300)
    assert attempts < 10
    assert f"cannot reach the agent at {url}: connection refused" in reason


def test_cancelling_a_run_ends_a_call_that_waits_on_a_rate_limit(lite):
    async def answer(_):
        cancel_run(lite, run_id)
        return web.Response(status=429, headers={"Retry-After": "500"})

    with serving([web.post("/", answer)]) as url:
        run_id = create_run(lite, plan_matrix(text_matrix(url, CASES, cap=1)), local=True)
        run_texts(lite, None, run_id=run_id)

    assert rows(lite, f"SELECT status FROM attempts WHERE run_id = '{run_id}'") == [("cancelled",)]
