"""Waits out a route's rate limit, which is neither the agent's failure nor one of a call's tries."""

from datetime import datetime, timedelta

from sqlalchemy import exists, func, select

from orchestrator.store.queue import routes
from orchestrator.store.tables import AttemptStatus, attempts
from orchestrator.store.transitions import AnyRow, Locked

PATIENCE = timedelta(minutes=10)
"""How long a route may go on refusing, with no call recorded on it."""
BLIND_PATIENCE = timedelta(minutes=2)
"""The same, if it names no wait and has taken no call of the run: it may be down, and not full."""
SHORTEST_WAIT, LONGEST_OWN_WAIT = timedelta(seconds=1), timedelta(seconds=30)


def hold_back(locked: Locked, attempt: AnyRow, reason: str, retry_after_s: float) -> None:
    """Holds the whole route back, since the limit is not the one call's. Then one call tries it."""
    waited = locked.now - _limited_since(locked, attempt)
    asked = timedelta(seconds=min(retry_after_s, 2 * PATIENCE.total_seconds()) if retry_after_s > 0 else 0)
    # A limit that outlasts what it asks for is tried less and less often.
    wait = max(asked, SHORTEST_WAIT, min(waited / 4, LONGEST_OWN_WAIT))
    patience = PATIENCE if asked or _has_taken_a_call(locked, attempt) else BLIND_PATIENCE
    if waited + wait > patience:
        minutes = patience.total_seconds() / 60
        routes.give_up(locked, attempt, f"a limit would hold the route for over {minutes:g} min: {reason}")
    elif locked.retry(attempt, counts=False):
        locked.set_call(attempt, retry_at=locked.now + wait)
        routes.hold_until(locked, attempt.run_id, attempt.route, locked.now + wait)
    else:
        locked.end_in_error(attempt, reason)


def _has_taken_a_call(locked: Locked, attempt: AnyRow) -> bool:
    # Attempts are indexed by status first.
    of_run = attempts.c.status.in_(list(AttemptStatus)), attempts.c.run_id == attempt.run_id
    taken = attempts.c.connected | attempts.c.recording.is_not(None)
    return bool(
        locked.connection.scalar(select(exists().where(*of_run, attempts.c.route == attempt.route, taken)))
    )


def _limited_since(locked: Locked, attempt: AnyRow) -> datetime:
    on_route = attempts.c.run_id == attempt.run_id, attempts.c.route == attempt.route
    recorded = select(func.max(attempts.c.ended_at)).where(*on_route, attempts.c.recording.is_not(None))
    # Of the released attempts, only those that met a limit have a reason.
    limited = select(func.min(attempts.c.ended_at)).where(
        *on_route, attempts.c.status == AttemptStatus.RELEASED, attempts.c.reason.is_not(None)
    )
    if last_recorded := locked.connection.scalar(recorded):
        limited = limited.where(attempts.c.ended_at > last_recorded)
    return locked.connection.scalar(limited) or locked.now
