from datetime import timedelta

from orchestrator.store import queue
from orchestrator.store.calls.runs import get_run
from orchestrator.store.queue.attempts import MAX_LOST_LEASES
from tests.support.stored import LEASE_S, elapse, ready_run, record, rows, take


def test_a_renewed_lease_lasts_and_an_expired_one_is_redialled_and_fenced(db):
    ready_run(db, 2)
    kept, frozen = take(db)
    elapse(db, LEASE_S / 2)
    assert queue.renew(db, [kept.attempt_id], LEASE_S) == {kept.attempt_id}
    elapse(db, LEASE_S / 2 + 1)
    assert queue.renew(db, [kept.attempt_id, frozen.attempt_id], LEASE_S) == {kept.attempt_id}

    [again] = take(db)

    assert (again.call_id, again.number) == (frozen.call_id, 2)
    assert not record(db, frozen)
    assert not queue.fail_attempt(db, frozen.attempt_id, reason="stale")
    queue.release(db, [frozen.attempt_id])
    assert record(db, again)
    assert not record(db, again)
    assert queue.pending_scores(db, limit=9) == [again.attempt_id]


def test_a_failing_call_backs_off_and_is_an_error_after_three_tries(db, monkeypatch):
    monkeypatch.setattr("orchestrator.store.calls.transitions.RETRY_AFTER", timedelta(seconds=60))
    run_id = ready_run(db, 1)
    for number in (1, 2, 3):
        assert rows(db, "SELECT outcome FROM call_results") == [(None,)]
        assert queue.fail_attempt(db, take(db)[0].attempt_id, reason=f"broke {number}")
        assert take(db) == []
        elapse(db, 61)

    assert rows(db, "SELECT outcome, reason, attempts FROM call_results") == [("error", "broke 3", 3)]
    assert get_run(db, run_id).status == "finished"


def test_a_failure_that_a_retry_cannot_cure_ends_the_call_at_once(db):
    ready_run(db, 2)
    for claim, unreachable in zip(take(db), (False, True), strict=True):
        queue.fail_attempt(db, claim.attempt_id, reason="no", unreachable=unreachable, retry=False)

    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("error", 1)] * 2


def test_releases_and_lost_leases_do_not_use_up_a_calls_tries(db):
    ready_run(db, 1)
    for _ in range(3):
        queue.release(db, [take(db)[0].attempt_id])
        take(db)
        elapse(db, LEASE_S + 1)
    for _ in range(2):
        queue.fail_attempt(db, take(db)[0].attempt_id, reason="broke")
        elapse(db, 5)

    assert [claim.number for claim in take(db)] == [9]


def test_a_call_that_keeps_losing_its_worker_ends_as_an_error(db):
    run_id = ready_run(db, 1)
    for _ in range(MAX_LOST_LEASES):
        assert take(db)
        elapse(db, LEASE_S + 1)

    assert take(db) == []
    assert rows(db, "SELECT outcome FROM call_results") == [("error",)]
    assert get_run(db, run_id).status == "finished"
