from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import Engine, event

from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run, create_run, get_run, insert_run
from orchestrator.store.queue import claims as claiming
from orchestrator.store.schema.tables import CallKind
from tests.support.specs import make_plan, make_spec
from tests.support.stored import LEASE_S, complete, ready_run, record, take


def scheduled_run(db, calls, schedule_id="nightly"):
    with db.write() as connection:
        run_id = insert_run(connection, make_plan(calls, max_concurrent_calls=4), schedule_id=schedule_id)
    queue.mark_rendered(db, queue.pending_renders(db, limit=calls, run_id=run_id))
    return run_id


@contextmanager
def statements():
    seen = []

    def note(*_):
        seen.append(None)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def test_the_runs_of_one_schedule_go_oldest_first_beside_other_runs(db):
    backlog = [scheduled_run(db, calls) for calls in (6, 1, 2)]
    other = scheduled_run(db, 1, "hourly")
    rounds = []

    while claims := take(db):
        rounds.append(Counter(claim.run_id for claim in claims))
        for claim in claims:
            complete(db, claim)

    assert rounds == [{backlog[0]: 3, other: 1}, {backlog[0]: 3}, {backlog[1]: 1}, {backlog[2]: 2}]
    assert {get_run(db, run_id).status for run_id in backlog} == {"finished"}


@pytest.mark.parametrize("agents", [1, 40])
def test_a_claim_and_a_poll_read_no_more_for_a_longer_line(db, agents):
    def cost():
        with statements() as seen:
            claims = take(db, 2)
            queue.pending_renders(db, limit=2), queue.pending_scores(db, limit=2)
        assert len(claims) == 2
        for claim in claims:
            complete(db, claim)
        return len(seen)

    def add(numbers):
        for n in numbers:
            ready_run(db, 9, agent_name=f"bot-{n % agents}")

    add([0])
    alone = cost()
    add(range(1, 40))

    assert cost() <= 1.2 * alone


def test_every_run_of_a_long_line_has_its_turn_in_order(db):
    run_ids = [ready_run(db, 4) for _ in range(10)]
    turns = []

    for _ in run_ids:
        claims = take(db)
        turns += {claim.run_id for claim in claims}
        for claim in claims:
            record(db, claim)

    assert turns == run_ids


def test_a_run_behind_many_that_cannot_go_is_dialled_and_rendered(db):
    for _ in range(6):
        ready_run(db, 3, agent_name="full")
    for n in range(6):
        ready_run(db, [make_spec(purpose="control"), make_spec()], agent_name=f"learning-{n}")
    for claim in take(db):
        if claim.spec.purpose == "control":
            record(db, claim)
    for n in range(6):
        create_run(db, make_plan(1, agent_name=f"unrendered-{n}"))
    last = create_run(db, make_plan(2, agent_name="last"))

    queue.mark_rendered(db, [each for each in queue.pending_renders(db, limit=20) if each.startswith(last)])

    assert queue.claim(db, worker="w", slots=9, lease_s=LEASE_S, kind=CallKind.TEXT) == []
    assert [claim.run_id for claim in take(db)] == [last] * 2


def test_a_small_cap_far_down_the_line_holds_once_its_turn_comes(db):
    for _ in range(6):
        ready_run(db, 1, max_concurrent_calls=8)
    careful = ready_run(db, 2, max_concurrent_calls=1)
    ready_run(db, 9, max_concurrent_calls=8)

    ahead = take(db)
    assert (len(ahead), take(db)) == (6, [])
    for claim in ahead:
        record(db, claim)

    assert [claim.run_id for claim in take(db)] == [careful]


def test_the_service_asks_a_local_run_for_room_from_behind_a_long_line(db, monkeypatch):
    monkeypatch.setattr("orchestrator.store.queue.claims._WAIT_NOTICE", timedelta(seconds=60))
    for _ in range(6):
        ready_run(db, 3, agent_name="full")
    local = create_run(db, make_plan(9), local=True)
    queue.mark_rendered(db, queue.pending_renders(db, limit=9, run_id=local))
    live = take(db, run_id=local)
    waiting = ready_run(db, 9)
    assert waiting not in {claim.run_id for claim in take(db)}
    record(db, live[0])

    assert take(db, run_id=local) == []
    assert [claim.run_id for claim in take(db)] == [waiting]


def test_the_service_renders_a_run_only_while_it_has_room(db):
    stocked, fresh = (create_run(db, make_plan(30, max_concurrent_calls=3)) for _ in range(2))
    for _ in range(3):
        queue.mark_rendered(db, queue.pending_renders(db, limit=4, run_id=stocked))
    assert {each.split("-")[0] for each in queue.pending_renders(db, limit=4)} == {fresh}

    [refused] = take(db, 1)
    queue.release(db, [refused.attempt_id])

    assert {each.split("-")[0] for each in queue.pending_renders(db, limit=4)} == {fresh, stocked}


@pytest.mark.parametrize("meanwhile", ["cancelled", "filled by a new run"])
def test_what_changes_before_a_claim_has_its_lock_is_heeded(db, monkeypatch, meanwhile):
    run_id, lock_runs = ready_run(db, 2), claiming.lock_runs

    def late(*args):
        monkeypatch.undo()
        if meanwhile == "cancelled":
            cancel_run(db, run_id)
        else:
            assert take(db, run_id=ready_run(db, 1, max_concurrent_calls=1))
        return lock_runs(*args)

    monkeypatch.setattr(claiming, "lock_runs", late)

    assert take(db) == []
