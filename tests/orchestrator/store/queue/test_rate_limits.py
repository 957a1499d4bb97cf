from orchestrator.analysis.gate.rules import judge_run
from orchestrator.store import queue
from orchestrator.store.calls.runs import get_run
from orchestrator.store.queue.attempts import wait_out
from tests.support.specs import make_route, make_spec
from tests.support.stored import complete, elapse, ready_run, rows, take

REASON = "it answered HTTP 429"


def limit(db, claim, wait_s=60):
    wait_out(db, claim.attempt_id, reason=REASON, retry_after_s=wait_s)


def test_a_call_outlasts_more_limits_than_it_has_tries(db):
    run_id = ready_run(db, 1)
    for _ in range(6):
        limit(db, *take(db))
        elapse(db, 30)
        assert take(db) == []
        elapse(db, 31)
    complete(db, *take(db))

    assert judge_run(db, run_id).exit_code == 0
    assert rows(db, "SELECT count(*) FROM call_attempts WHERE status = 'released' AND outcome IS NULL") == [
        (6,)
    ]


def test_the_whole_route_waits_though_an_earlier_call_ends_and_other_routes_go_on(db):
    busy, free = make_spec(route=make_route("busy")), make_spec(route=make_route("free"))
    ready_run(db, [busy] * 5 + [free], max_concurrent_calls=10)
    talking, limited = take(db, 2)
    limit(db, limited)
    complete(db, talking)

    assert [claim.spec.route.name for claim in take(db)] == ["free"]
    elapse(db, 61)
    (probe,) = take(db)
    queue.mark_connected(db, [probe.attempt_id])
    assert len(take(db)) == 3


def test_a_limit_that_lasts_ten_minutes_leaves_the_run_undecided(db):
    run_id, waited_s = ready_run(db, 5, max_concurrent_calls=1), 0
    while claims := take(db):
        limit(db, *claims, wait_s=100)
        elapse(db, 101)
        waited_s += 101

    assert 500 < waited_s <= 707
    ((outcome, reason, count),) = rows(db, "SELECT outcome, reason, count(*) FROM call_results GROUP BY 1, 2")
    assert (outcome, count) == ("error", 5)
    assert REASON in reason
    assert judge_run(db, run_id).exit_code == 3


def test_patience_starts_anew_with_each_call_that_gets_through(db):
    run_id = ready_run(db, 3, max_concurrent_calls=1)
    for _ in range(3):
        limit(db, *take(db), wait_s=400)
        elapse(db, 401)
        complete(db, *take(db))
        elapse(db, 1)

    assert judge_run(db, run_id).exit_code == 0


def test_a_wait_longer_than_our_patience_is_not_begun(db):
    ready_run(db, 2, max_concurrent_calls=1)
    limit(db, *take(db), wait_s=float("inf"))

    assert rows(db, "SELECT outcome FROM call_results") == [("error",)] * 2


def refusals_of_a_full_agent(db, run_id):
    """When each came, until the route is given up. The agent names no wait."""
    times_s, now_s = [], 0
    while get_run(db, run_id).status != "finished":
        for claim in take(db):
            limit(db, claim, wait_s=0)
            times_s.append(now_s)
        elapse(db, step_s := 1 + now_s // 10)
        now_s += step_s
    return times_s


def test_an_agent_that_is_always_full_is_asked_less_and_less_often_for_two_minutes(lite_db):
    times_s = refusals_of_a_full_agent(lite_db, ready_run(lite_db, 20))

    assert 90 < times_s[-1] < 135
    assert len(times_s) < 25
    assert times_s[-1] - times_s[-2] > 15


def test_one_that_has_taken_a_call_is_waited_for_longer(lite_db):
    run_id = ready_run(lite_db, 20)
    complete(lite_db, *take(lite_db, 1))

    assert refusals_of_a_full_agent(lite_db, run_id)[-1] > 550
