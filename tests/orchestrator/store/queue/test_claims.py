import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run, create_run, get_run, progress
from orchestrator.store.calls.transitions import lock_runs
from tests.support.specs import make_plan
from tests.support.stored import LEASE_S, PASS, elapse, ready_run, record, rows, take


def test_only_rendered_calls_are_claimed_in_order_up_to_the_slots_and_the_cap(db):
    create_run(db, make_plan(6, max_concurrent_calls=3))
    assert take(db) == []
    queue.mark_rendered(db, queue.pending_renders(db, limit=6)[::-1])

    first, rest = take(db, slots=1), take(db)

    assert [claim.spec.repeat for claim in first + rest] == [1, 2, 3]
    assert take(db) == []
    record(db, first[0])
    assert [claim.spec.repeat for claim in take(db)] == [4]
    loads = rows(db, "SELECT concurrent_calls FROM call_results WHERE attempts > 0 ORDER BY repeat")
    assert loads == [(3,)] * 4


def test_a_calls_load_is_the_most_calls_that_its_agent_had_during_it(db):
    local = create_run(db, make_plan(2, max_concurrent_calls=9), local=True)
    queue.mark_rendered(db, queue.pending_renders(db, limit=9, run_id=local))
    record(db, *take(db, 1, local))
    take(db, 1, local)
    ready_run(db, 1, agent_name="other")
    take(db)
    ready_run(db, 3, max_concurrent_calls=9)

    record(db, *take(db, 1))
    take(db, 1), take(db, 1)

    for view in ("call_results", "call_attempts"):
        assert rows(db, f"SELECT concurrent_calls FROM {view} ORDER BY 1") == [
            (n,) for n in (1, 1, 2, 3, 3, 3)
        ]


def test_the_smallest_cap_of_an_agents_active_runs_holds_and_other_agents_are_free(db):
    ready_run(db, 9, max_concurrent_calls=8)
    ready_run(db, 9, max_concurrent_calls=3)
    elsewhere = ready_run(db, 9, max_concurrent_calls=5, agent_name="other")

    claimed = Counter(claim.run_id == elsewhere for claim in take(db))

    assert claimed == {False: 3, True: 5}


def test_a_local_run_shares_the_cap_but_touches_no_other_run(db):
    theirs = ready_run(db, 1, max_concurrent_calls=2)
    take(db, run_id=theirs)
    ours = ready_run(db, 9, max_concurrent_calls=8)
    create_run(db, make_plan(1))

    assert [claim.run_id for claim in take(db, run_id=ours)] == [ours]
    assert queue.pending_renders(db, limit=9, run_id=ours) == []


def test_a_killed_local_run_stops_limiting_others_when_its_leases_run_out(db):
    killed = ready_run(db, 5, max_concurrent_calls=1)
    take(db, run_id=killed)
    elapse(db, LEASE_S + 1)
    ours = ready_run(db, 9, max_concurrent_calls=4)

    assert len(take(db, run_id=ours)) == 4
    assert rows(db, f"SELECT status FROM call_attempts WHERE run_id = '{killed}'") == [("live",)]


def test_a_small_run_gets_freed_slots_until_it_has_its_share(db):
    large = ready_run(db, 20, max_concurrent_calls=4)
    live = take(db)
    small = ready_run(db, 3, max_concurrent_calls=4)

    for claim in live:
        record(db, claim)

    assert Counter(claim.run_id for claim in take(db)) == {large: 2, small: 2}


def test_runs_take_turns_at_a_single_slot(db):
    first, second = (ready_run(db, 3, max_concurrent_calls=1) for _ in range(2))
    order = []
    for _ in range(4):
        [claim] = take(db)
        order.append(claim.run_id)
        record(db, claim)
        elapse(db, 1)

    assert order == [first, second, first, second]


def test_a_local_run_leaves_a_slot_for_another_only_while_that_one_asks(db, monkeypatch):
    monkeypatch.setattr("orchestrator.store.queue.claims._WAIT_NOTICE", timedelta(seconds=60))
    large = ready_run(db, 9)
    live = take(db, run_id=large)
    small = ready_run(db, 9)
    assert take(db, run_id=small) == []
    record(db, live[0])

    assert take(db, run_id=large) == []
    elapse(db, 61)
    assert len(take(db, run_id=large)) == 1


def test_renders_are_offered_from_each_run_in_turn(db):
    large, small = create_run(db, make_plan(9)), create_run(db, make_plan(1))

    offered = queue.pending_renders(db, limit=3)

    assert sorted(offered) == sorted([f"{large}-1", f"{large}-2", f"{small}-1"])


def test_a_claim_with_nothing_to_take_does_not_wait_for_a_writer(db):
    run_id = ready_run(db, 5)
    take(db)

    with ThreadPoolExecutor() as pool, lock_runs(db, [run_id]):
        assert pool.submit(take, db, 9, run_id).result(timeout=30) == []


def test_racing_workers_hold_the_cap_and_give_each_call_one_result(db):
    cap, size = 3, 20
    run_ids = [ready_run(db, size, max_concurrent_calls=cap) for _ in range(2)]
    live, loads, counting = set(), [], threading.Lock()

    def work(_):
        while any(progress(db, run_id).unfinished for run_id in run_ids):
            claims = take(db, slots=2)
            with counting:
                live.update(claim.attempt_id for claim in claims)
                loads.append(len(live))
            time.sleep(0.01)
            for claim in claims:
                with counting:
                    live.remove(claim.attempt_id)
                record(db, claim)
            for attempt_id in queue.pending_scores(db, limit=2):
                queue.save_scoring(db, attempt_id, PASS)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

    assert max(loads) <= cap
    assert rows(db, "SELECT count(*), max(attempt) FROM call_attempts") == [(2 * size, 1)]
    assert rows(db, "SELECT count(*) FROM scorings") == [(2 * size,)]
    assert [(get_run(db, r).status, progress(db, r).done) for r in run_ids] == [("finished", size)] * 2


def test_the_service_leaves_a_local_run_alone_but_counts_its_calls(db):
    local = create_run(db, make_plan(9, max_concurrent_calls=3), local=True)
    assert (queue.pending_renders(db, limit=9), queue.has_active_runs(db)) == ([], False)
    queue.mark_rendered(db, queue.pending_renders(db, limit=9, run_id=local))
    done, _, _ = take(db, run_id=local)
    record(db, done)
    ours = ready_run(db, 9, max_concurrent_calls=3)

    assert [claim.run_id for claim in take(db)] == [ours]
    assert queue.pending_scores(db, limit=9) == []


def test_a_local_run_leaves_a_slot_for_the_service(db, monkeypatch):
    monkeypatch.setattr("orchestrator.store.queue.claims._WAIT_NOTICE", timedelta(seconds=60))
    local = create_run(db, make_plan(9), local=True)
    queue.mark_rendered(db, queue.pending_renders(db, limit=9, run_id=local))
    live = take(db, run_id=local)
    ready_run(db, 9)
    assert take(db) == []
    record(db, live[0])

    assert (len(take(db, run_id=local)), len(take(db))) == (0, 1)


def test_a_cancelled_call_holds_its_slot_until_it_is_hung_up_or_its_lease_ends(db):
    cancelled = ready_run(db, 3, max_concurrent_calls=3)
    dropped, finished, _of_a_dead_worker = take(db)
    ready_run(db, 9, max_concurrent_calls=3)
    cancel_run(db, cancelled)
    assert take(db) == []

    queue.release(db, [dropped.attempt_id])
    assert not record(db, finished)

    elapse(db, LEASE_S / 2)
    assert len(take(db)) == 2
    elapse(db, LEASE_S / 2 + 1)
    assert len(take(db)) == 1


def test_rendering_stops_a_little_ahead_of_dialling_and_follows_it(db):
    create_run(db, make_plan(100, max_concurrent_calls=3))
    while offered := queue.pending_renders(db, limit=4):
        queue.mark_rendered(db, offered)
    assert rows(db, "SELECT count(*) FROM calls WHERE state = 'ready'") == [(2 * 3 + 4,)]

    assert len(take(db)) == len(queue.pending_renders(db, limit=4)) == 3


def test_the_smallest_run_is_offered_first_when_there_are_more_runs_than_room(db):
    _, small, _ = (create_run(db, make_plan(size)) for size in (9, 1, 9))

    assert queue.pending_renders(db, limit=1) == [f"{small}-1"]
