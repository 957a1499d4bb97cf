"""Real text calls, to an agent that is broken for one shop of thirty."""

import json
import time
from functools import partial

import pytest

from orchestrator.plan.planner import plan_matrix
from orchestrator.service.baseline import with_baseline
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run
from orchestrator.store.queue.rechecks import awaiting_gate
from reference_agent.text import text_routes
from tests.support.cli import talkover
from tests.support.housekeeping import receiving
from tests.support.server import serve
from tests.support.stored import rows
from tests.support.texts import order_case, run_texts, serving, text_matrix
from workers.context import JobContext
from workers.text.dialler import dial_texts

SHOPS = [f"shop{n}" for n in range(30)]
CAP = 2


def matrix(url, broken=None):
    faults = {"axis": "settings.shop", "values": dict.fromkeys(SHOPS, "")}
    faults["values"] |= {broken: "writes-twice"} if broken else {}
    axes = {"perturbation": "clean", "settings.shop": SHOPS}
    made = text_matrix(
        f"{url}/text",
        [order_case("4729")],
        cap=CAP,
        route={"parameters": {"faults": faults, "shop": "{settings.shop}"}},
        **axes,
    )
    return made | {"repeats": 3, "gate": {"baseline": "latest", "max_rate": {"duplicate-write": 1}}}


@pytest.fixture
def agent(lite_db):
    """With a good run of it stored."""
    with serving(text_routes()) as url:
        run_texts(lite_db, matrix(url))
        yield url


def test_a_local_run_states_its_budget_and_rechecks_before_it_exits(tmp_path, agent):
    (tmp_path / "m.json").write_text(json.dumps(matrix(agent, "shop7")))

    code, output = talkover(
        tmp_path, "run", "m.json", "--db", f"sqlite:///{tmp_path}/talkover.db", "--json", "r.json"
    )

    assert code == 1, output
    assert "The gate may add 13 rechecks" in output
    report = json.loads((tmp_path / "r.json").read_text())
    assert "settings.shop=shop7, failures went from 0 of 3" in report["gate"]["reasons"][0]
    assert [call["outcome"] for call in report["calls"]].count("fail") == 3


def test_a_server_takes_up_a_run_left_awaiting_its_gate_and_only_then_sends_the_webhook(
    lite_db, tmp_path, agent
):
    env = {
        "TALKOVER_DATABASE_URL": f"sqlite:///{tmp_path}/talkover.db",
        "TALKOVER_SECRET_HOOK": "a-long-enough-secret",
        "TALKOVER_HOSTS_FOR_SECRET_HOOK": "127.0.0.1",
    }
    with receiving() as hook:
        submitted = matrix(agent, "shop7") | {"webhook": {"url": hook.url, "secret": "HOOK"}}
        with lite_db.read() as connection:
            run_id = create_run(lite_db, with_baseline(connection, plan_matrix(submitted), plan_matrix))
        dial_texts(JobContext(Settings(), lite_db, None, None), partial(awaiting_gate, lite_db), "w", run_id)

        with serve(tmp_path, env):
            give_up_s = time.monotonic() + 120
            while not hook.requests and time.monotonic() < give_up_s:
                time.sleep(0.1)

    [(_, _, body)] = hook.requests
    assert "when rechecked" in body.decode()
    [(placed, most_at_once)] = rows(
        lite_db, "SELECT count(*), max(concurrent_calls) FROM calls WHERE purpose = 'recheck'"
    )
    assert 3 < placed <= 13
    assert most_at_once <= CAP
