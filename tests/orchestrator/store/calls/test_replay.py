import pytest

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.errors import InputError
from orchestrator.store import queue
from orchestrator.store.calls.replay import find_call, plan_replay, read_replay
from orchestrator.store.calls.runs import create_run, find_run
from presets.model import Conditions
from tests.support.specs import make_route, make_spec
from tests.support.stored import FAIL, PASS, complete, record, rows, scored_run, take


def test_a_replay_is_the_same_call_judged_after_fresh_controls_and_counts_for_no_run(db):
    route = make_route(headers={"Authorization": "{secret.KEY}"})
    spec = make_spec(seed=77, route=route, conditions=Conditions(name="car", noise=("road",), snr_db=9.5))
    run_id = scored_run(db, [(spec, FAIL)])
    plan = plan_replay(db, call_id := f"{run_id}-1", repeats=2)
    replay_id = create_run(db, plan)
    queue.mark_rendered(db, queue.pending_renders(db, limit=10))

    controls = take(db, 2)
    for claim in controls:
        record(db, claim)
    assert take(db) == []
    for claim in controls:
        queue.save_scoring(db, claim.attempt_id, PASS)
    replays = take(db)
    for claim in replays:
        complete(db, claim)

    assert plan.secret_names == {"KEY"}
    assert [claim.spec for claim in replays] == [spec.model_copy(update={"purpose": "replay"})] * 2
    assert [(c.spec.script.name, c.spec.conditions.noise) for c in controls] == [("control", ())] * 2
    assert len(queue.load_attempt(db, replays[0].attempt_id).controls) == 2
    assert (
        rows(db, "SELECT purpose, replay_of FROM all_calls WHERE replay_of > ''") == [("replay", call_id)] * 2
    )
    assert rows(db, "SELECT call_id, outcome FROM call_results") == [(call_id, "fail")]
    assert (find_run(db, "latest").id, judge_run(db, run_id).exit_code) == (run_id, 1)
    original, again = read_replay(db, call_id, replay_id)
    assert [each.outcome for each in (original, *again)] == ["fail", "pass", "pass"]


def test_a_call_is_found_by_the_start_of_its_id_only_if_nothing_else_could_be_meant(db):
    run_id, alone = scored_run(db, [PASS] * 11), scored_run(db, [PASS])

    assert find_call(db, f"{run_id}-1") == f"{run_id}-1"
    assert find_call(db, f"{run_id[:6].upper()}-11") == f"{run_id}-11"
    assert find_call(db, alone[:6]) == f"{alone}-1"
    with pytest.raises(InputError, match=f"could be {run_id}-1, {run_id}-2"):
        find_call(db, run_id)
    for ref in (f"{run_id}-12", "%-1", "_-1", "-1", "", "\0"):
        with pytest.raises(InputError, match="there is no call"):
            find_call(db, ref)
