"""What a worker reports about the attempts that it holds, and what happens when it stops reporting."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import bindparam, func, select, update

from orchestrator.store.calls.transitions import AnyRow, Locked, lock_runs, runs_of_attempts
from orchestrator.store.db.database import Database
from orchestrator.store.queue import routes
from orchestrator.store.schema.tables import AttemptStatus, CallState, attempts
from scenarios.verdict import Outcome

# A lost lease is seldom the call's fault, but a call that kills its worker must not do so for ever.
MAX_LOST_LEASES = 8
_SET_ALL = update(attempts).where(attempts.c.id.in_(bindparam("ids")))
_OWNED = (
    _SET_ALL.where(attempts.c.status == AttemptStatus.LIVE, attempts.c.lease_until > bindparam("now"))
).returning(attempts.c.id)
_EXPIRED = select(attempts).where(
    attempts.c.status == AttemptStatus.LIVE,
    attempts.c.run_id.in_(bindparam("run_ids")),
    attempts.c.lease_until <= bindparam("now"),
)


def renew(db: Database, attempt_ids: Sequence[str], lease_s: float) -> set[str]:
    """Returns the attempts still owned. A lease that ran out is gone: its slot may have been filled."""
    if not attempt_ids:
        return set()
    with lock_runs(db, runs_of_attempts(attempt_ids)) as locked:
        lease_until = locked.now + timedelta(seconds=lease_s)
        renewal = {"ids": attempt_ids, "now": locked.now, "lease_until": lease_until}
        return set(locked.connection.scalars(_OWNED, renewal))


def mark_connected(db: Database, attempt_ids: Sequence[str]) -> None:
    if not attempt_ids:
        return
    with lock_runs(db, runs_of_attempts(attempt_ids)) as locked:
        live = locked.attempts(attempt_ids, AttemptStatus.LIVE)
        locked.connection.execute(_SET_ALL, {"ids": [attempt.id for attempt in live], "connected": True})
        for run_id, route in {(attempt.run_id, attempt.route) for attempt in live}:
            routes.note_connected(locked, run_id, route)


def release(db: Database, attempt_ids: Sequence[str]) -> None:
    """Requeues calls that a worker hung up on, at no cost to their tries."""
    if not attempt_ids:
        return
    with lock_runs(db, runs_of_attempts(attempt_ids)) as locked:
        for attempt in _hung_up(locked, attempt_ids):
            locked.set_attempt(attempt, status=AttemptStatus.RELEASED, ended_at=locked.now)
            locked.set_call(attempt, state=CallState.READY)


def finish_attempt(
    db: Database,
    attempt_id: str,
    *,
    recording: str,
    lateness_ms: float,
    residual_echo_loss_db: float | None = None,
    grace_s: float = 0,
    **factors: float | str | None,
) -> bool:
    """Frees the attempt's slot and offers it for scoring after `grace_s`. False if no longer the caller's.

    `factors` are those whose source is `Source.ATTEMPT`.
    """
    with lock_runs(db, runs_of_attempts([attempt_id])) as locked:
        for attempt in _hung_up(locked, [attempt_id]):
            kept = {"recording": recording, "lateness_ms": lateness_ms, **factors}
            locked.set_attempt(attempt, status=AttemptStatus.RECORDED, ended_at=locked.now, **kept)
            score_at = locked.now + timedelta(seconds=grace_s) if grace_s else None
            locked.set_call(
                attempt,
                state=CallState.RECORDED,
                score_at=score_at,
                residual_echo_loss_db=residual_echo_loss_db,
                **kept,
            )
            routes.note_connected(locked, attempt.run_id, attempt.route)
            return True
        return False


def fail_attempt(
    db: Database, attempt_id: str, *, reason: str, unreachable: bool = False, retry: bool = True
) -> bool:
    """Ends an attempt that left no recording. False if it is no longer the caller's."""
    status = AttemptStatus.UNREACHABLE if unreachable else AttemptStatus.FAILED
    with lock_runs(db, runs_of_attempts([attempt_id])) as locked:
        for attempt in _hung_up(locked, [attempt_id]):
            locked.set_attempt(
                attempt, status=status, ended_at=locked.now, outcome=Outcome.ERROR, reason=reason
            )
            if unreachable:
                routes.note_unreachable(locked, attempt, reason, retry=retry)
                return True
            routes.end_outage(locked, attempt.run_id, attempt.route)
            if not (retry and locked.retry(attempt)):
                locked.end_in_error(attempt, reason)
            return True
        return False


def wait_out(db: Database, attempt_id: str, *, reason: str, retry_after_s: float) -> None:
    """Ends an attempt that met a rate limit, at no cost to its call's tries."""
    with lock_runs(db, runs_of_attempts([attempt_id])) as locked:
        for attempt in _hung_up(locked, [attempt_id]):
            locked.set_attempt(attempt, status=AttemptStatus.RELEASED, ended_at=locked.now, reason=reason)
            routes.hold_back(locked, attempt, reason, retry_after_s)


def _hung_up(locked: Locked, attempt_ids: Sequence[str]) -> list[AnyRow]:
    """Gives those that are still live, and frees the slots of those that were cancelled meanwhile."""
    live = locked.attempts(attempt_ids, AttemptStatus.LIVE)
    if len(live) < len(attempt_ids):
        for attempt in locked.attempts(attempt_ids, AttemptStatus.CANCELLED):
            locked.set_attempt(attempt, lease_until=min(attempt.lease_until, locked.now))
    return live


def requeue_expired(locked: Locked, run_ids: Sequence[str]) -> None:
    for attempt in locked.connection.execute(_EXPIRED, {"run_ids": run_ids, "now": locked.now}).all():
        reason = f"worker {attempt.worker} stopped renewing its lease"
        locked.set_attempt(
            attempt, status=AttemptStatus.LOST, ended_at=locked.now, outcome=Outcome.ERROR, reason=reason
        )
        lost = select(func.count().filter(attempts.c.status == AttemptStatus.LOST))
        losses = locked.connection.execute(lost.where(attempts.c.call_id == attempt.call_id)).scalar_one()
        if losses < MAX_LOST_LEASES:
            locked.set_call(attempt, state=CallState.READY)
        else:
            locked.end_in_error(attempt, f"the call lost its worker {losses} times")
