from datetime import timedelta

import pytest

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run, get_run, progress
from tests.support.specs import make_route, make_spec
from tests.support.stored import LEASE_S, PASS, complete, elapse, ready_run, record, rows, take

CAUSE = "ws://agent.invalid/ws refused the connection"
STEP_S = 30


@pytest.fixture(autouse=True)
def _slow_timers(monkeypatch):
    """Stretches a second to STEP_S, so that the time a test takes changes nothing."""
    timers = {
        "routes.GIVE_UP_AFTER": 10,
        "routes.SEARCH_FOR": 4,
        "routes.RETRY_AFTER": 0.5,
        "claims.PROBE_EVERY": 1,
    }
    for name, steps in timers.items():
        monkeypatch.setattr(f"orchestrator.store.queue.{name}", timedelta(seconds=steps * STEP_S))


def refuse(db, *claims):
    for claim in claims:
        assert queue.fail_attempt(db, claim.attempt_id, reason=CAUSE, unreachable=True)


def test_a_route_that_never_connected_is_given_up_when_it_refuses_a_later_attempt_too(db):
    dead, alive = make_spec(route=make_route("dead")), make_spec(route=make_route("alive"))
    run_id = ready_run(db, [alive, *[dead] * 20], max_concurrent_calls=4)
    good, first, second, connecting = take(db)
    refuse(db, first, second)
    assert progress(db, run_id).done == 0
    elapse(db, STEP_S)

    refuse(db, *take(db))

    assert queue.renew(db, [good.attempt_id, connecting.attempt_id], LEASE_S) == {good.attempt_id}
    complete(db, good)
    found = rows(db, "SELECT outcome, reason, count(*) FROM call_results WHERE route = 'dead' GROUP BY 1, 2")
    assert found == [("error", CAUSE, 20)]
    gate = judge_run(db, run_id)
    assert gate.exit_code == 3
    assert " ".join(gate.reasons).count(CAUSE) == 1


def test_refusals_are_not_in_a_row_when_another_failure_comes_between(db):
    run_id = ready_run(db, 3, max_concurrent_calls=3)
    first, second, third = take(db)
    refuse(db, first)
    queue.fail_attempt(db, second.attempt_id, reason="a stem is missing")
    refuse(db, third)

    assert progress(db, run_id).done == 0


def test_a_route_is_kept_while_a_call_on_it_is_connected(db):
    run_id = ready_run(db, 9, max_concurrent_calls=3)
    talking, *refused = take(db)
    queue.mark_connected(db, [talking.attempt_id])
    refuse(db, *refused)
    elapse(db, 11 * STEP_S)
    refuse(db, *take(db))

    assert progress(db, run_id).done == 0


def test_an_outage_is_probed_one_call_at_a_time_and_costs_no_call(db):
    run_id = ready_run(db, 4, max_concurrent_calls=4)
    complete(db, take(db, slots=1)[0])
    refuse(db, *take(db))
    for _ in range(8):
        assert take(db) == []
        elapse(db, STEP_S)
        [probe] = take(db)
        refuse(db, probe)
    elapse(db, STEP_S)
    [probe] = take(db)

    queue.mark_connected(db, [probe.attempt_id])

    for claim in [probe, *take(db)]:
        complete(db, claim)
    assert judge_run(db, run_id).status == "passed"


def test_probes_prefer_untried_calls_so_a_few_refused_settings_do_not_sink_the_route(db):
    ready_run(db, 4)
    complete(db, take(db, slots=1)[0])
    refuse(db, *take(db))
    elapse(db, STEP_S)

    assert [claim.spec.repeat for claim in take(db)] == [4]


def test_a_route_that_had_connected_is_given_up_after_a_long_outage(db):
    run_id = ready_run(db, 9)
    complete(db, take(db, slots=1)[0])
    refuse(db, *take(db))
    elapse(db, 10 * STEP_S)

    refuse(db, *take(db))

    assert get_run(db, run_id).status == "finished"
    assert rows(db, "SELECT passed, errors FROM run_results") == [(1, 8)]


def asking(value, **changes):
    return make_spec(route=make_route(parameters={"mode": str(value)}), **changes)


def work_through(db, run_id, takes):
    """Dials until the run ends, and gives the steps that it took."""
    for step in range(100):
        for claim in take(db):
            if takes(claim.spec):
                queue.mark_connected(db, [claim.attempt_id])
                record(db, claim)
            else:
                refuse(db, claim)
        for attempt_id in queue.pending_scores(db, limit=9):
            queue.save_scoring(db, attempt_id, PASS)
        if get_run(db, run_id).status == "finished":
            return step
        elapse(db, STEP_S)
    raise AssertionError("the run never ended")


def test_an_agent_that_refuses_only_the_settings_of_its_control_calls_has_its_other_calls_judged(db):
    run_id = ready_run(db, [*[asking(0, purpose="control")] * 2, *[asking(0)] * 9, *[asking(1)] * 9])

    work_through(db, run_id, lambda spec: spec.route.parameters["mode"] == "1")

    assert rows(db, "SELECT passed, errors FROM run_results") == [(9, 9)]


def test_a_route_that_refuses_every_setting_is_searched_only_for_a_while(db):
    run_id = ready_run(db, [*[asking(0, purpose="control")] * 2, *map(asking, range(50))])

    assert work_through(db, run_id, lambda _: False) == 4
    assert rows(db, "SELECT errors FROM run_results") == [(50,)]


@pytest.mark.parametrize("end", ["judged", "cancelled"])
def test_a_call_that_went_ahead_of_a_control_call_is_scored_after_it(db, end):
    run_id = ready_run(db, [asking(0, purpose="control"), asking(1), asking(1)])
    refuse(db, *take(db))
    elapse(db, STEP_S)
    (ahead,) = take(db)
    record(db, ahead)
    (control,) = take(db)
    assert (control.spec.purpose, queue.pending_scores(db, limit=9)) == ("control", [])

    complete(db, control) if end == "judged" else cancel_run(db, run_id)

    assert queue.pending_scores(db, limit=9) == [ahead.attempt_id]
