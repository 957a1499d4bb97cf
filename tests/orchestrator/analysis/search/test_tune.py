from dataclasses import replace

import pytest

from orchestrator.analysis.search.tune import Tune
from orchestrator.plan.planner import plan_cells
from scenarios.verdict import Configuration, Outcome
from tests.support.cli import matrix
from tests.support.searches import SELF_INTERRUPTED, play_search
from tests.support.stored import PASS


def tuned(db, agent, **axes):
    route = {"parameters": {"wait": "{endpointing_ms}"}}
    written = matrix("ws://127.0.0.1:1/ws", route=route, endpointing_ms=[300, 900], **axes)
    return play_search(db, Tune.of(plan_cells(written), 20), agent)


@pytest.mark.parametrize(("applied_ms", "recommended"), [(None, {"endpointing_ms": 900}), (500, None)])
def test_a_setting_that_the_agent_says_it_did_not_apply_is_not_recommended(lite_db, applied_ms, recommended):
    def agent(call):
        asked_ms = call.settings.endpointing_ms
        reported = Configuration(applied_endpointing_ms=applied_ms or asked_ms)
        return replace(PASS if (applied_ms or asked_ms) > 400 else SELF_INTERRUPTED, configuration=reported)

    found = tuned(lite_db, agent)

    assert (found["recommended"], found["is_decided"]) == (recommended, recommended is not None)
    assert ("the agent reported 500" in found["summary"][0]) == (recommended is None)


@pytest.mark.parametrize("follows", [True, False])
def test_an_endpointing_that_replies_do_not_follow_is_not_recommended(lite_db, follows):
    def agent(call):
        return replace(PASS, reply_ms=200 + (call.settings.endpointing_ms if follows else 500))

    found = tuned(lite_db, agent)

    assert found["recommended"] == ({"endpointing_ms": 300} if follows else None)


def test_where_every_call_fails_nothing_is_recommended(lite_db):
    found = tuned(lite_db, lambda _: SELF_INTERRUPTED)

    assert (found["recommended"], found["is_decided"]) == (None, False)
    assert "no call passed" in found["summary"][0]


def test_a_setting_that_was_passed_over_for_want_of_verdicts_is_named(lite_db):
    blank = replace(PASS, outcome=Outcome.INCONCLUSIVE)

    found = tuned(lite_db, lambda call: blank if call.settings.endpointing_ms == 900 else PASS)

    assert found["recommended"] == {"endpointing_ms": 300}
    assert "none of their calls was judged: endpointing_ms 900." in " ".join(found["summary"])
