"""Whether a run's routes answer: when to wait out an outage or a rate limit, and when to give up."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, bindparam, case, exists, func, literal_column, select, update

from orchestrator.store.calls.transitions import NOT_RECORDED, RETRY_AFTER, AnyRow, Locked
from orchestrator.store.schema.tables import AttemptStatus, CallState, attempts, calls, route_health
from scenarios.verdict import Outcome

# Whether a run's routes answer: when to hold back from one, and when to give it up.

GIVE_UP_AFTER = timedelta(seconds=10)
PROBE_EVERY = timedelta(seconds=1)
SEARCH_FOR = timedelta(seconds=4)
"""How long a route that has never connected is tried with other settings, in case it refuses only some."""


def inline(word: str) -> ColumnElement[str]:
    """A constant of ours. Given one as a bound value, PostgreSQL may plan a query anew each time."""
    return literal_column(f"'{word}'")


AWAITS_CONTROLS = exists().where(
    calls.c.run_id == route_health.c.run_id,
    calls.c.purpose == inline("control"),
    calls.c.route == route_health.c.route,
    calls.c.state != inline(CallState.DONE),
)
"""Of a row of `route_health`. Until then the route's other calls wait, as their caller needs its profile."""

_SET_HEALTH = update(route_health).where(
    route_health.c.run_id == bindparam("of_run"), route_health.c.route == bindparam("of_route")
)
# A call that was let in earlier does not end the wait for a rate limit.
_HELD = route_health.c.unreachable_since.is_(None) & (route_health.c.probe_at > bindparam("next_probe_at"))
_END_OUTAGE = _SET_HEALTH.values(unreachable_since=None, probe_at=case((_HELD, route_health.c.probe_at)))


def set_health(locked: Locked, run_id: str, route: str, **values: object) -> None:
    locked.connection.execute(_SET_HEALTH, {"of_run": run_id, "of_route": route, **values})


def note_connected(locked: Locked, run_id: str, route: str) -> None:
    end_outage(locked, run_id, route, connected=True)


def end_outage(locked: Locked, run_id: str, route: str, **values: object) -> None:
    which = {"of_run": run_id, "of_route": route, "next_probe_at": locked.now + PROBE_EVERY}
    locked.connection.execute(_END_OUTAGE, which | values)


def hold_until(locked: Locked, run_id: str, route: str, until: datetime) -> None:
    """For a rate limit. The route answered, so any outage is over."""
    row = route_health.c.run_id == run_id, route_health.c.route == route
    held_until = locked.connection.scalar(select(route_health.c.probe_at).where(*row)) or until
    set_health(locked, run_id, route, connected=True, unreachable_since=None, probe_at=max(until, held_until))


def give_up(locked: Locked, attempt: AnyRow, reason: str) -> None:
    """Ends every call on the attempt's route that has not been recorded."""
    run_id, route = attempt.run_id, attempt.route
    set_health(locked, run_id, route, given_up=reason)
    on_route = attempts.c.run_id == run_id, attempts.c.route == route
    locked.end_attempts(*on_route, status=AttemptStatus.CANCELLED, outcome=Outcome.ERROR, reason=reason)
    remaining = calls.c.run_id == run_id, calls.c.state.in_(NOT_RECORDED), calls.c.route == route
    locked.end_calls(run_id, *remaining, outcome=Outcome.ERROR, reason=reason)


def has_untried_settings(run_id: str, route: str) -> ColumnElement[bool]:
    """Of a call: no call that asks the same of the agent in its URL, headers and parameters was refused."""
    refused = calls.alias("refused")
    tried = (
        select(refused.c.route_part)
        .join_from(attempts, refused, refused.c.id == attempts.c.call_id)
        .where(attempts.c.status == AttemptStatus.UNREACHABLE, attempts.c.run_id == run_id)
        .where(attempts.c.route == route)
    )
    return calls.c.route_part.not_in(tried)


def note_unreachable(locked: Locked, attempt: AnyRow, reason: str, *, retry: bool) -> None:
    """Settles the attempt's call, and every other call on the route if it is time to give up."""
    run_id, route = attempt.run_id, attempt.route
    health = locked.connection.execute(
        select(route_health).where(route_health.c.run_id == run_id, route_health.c.route == route)
    ).one()
    since = health.unreachable_since
    is_own = health.connected and _is_refused_for_its_settings(locked, attempt)
    # Calls that were under way together met one refusal, and not several.
    is_repeated = not is_own and since is not None and attempt.started_at > since
    if is_repeated and _is_hopeless(locked, attempt, health):
        give_up(locked, attempt, reason)
        return
    if since is None and not is_own:
        set_health(locked, run_id, route, unreachable_since=locked.now, probe_at=locked.now + RETRY_AFTER)
    elif is_repeated and not health.connected:
        set_health(locked, run_id, route, probe_at=locked.now)
    # Once the route is known to be down, a refusal says nothing about the call that met it.
    if not (retry and locked.retry(attempt, counts=is_own or since is None)):
        locked.end_in_error(attempt, reason)


def _is_hopeless(locked: Locked, attempt: AnyRow, health: AnyRow) -> bool:
    run_id, route, down_for = attempt.run_id, attempt.route, locked.now - health.unreachable_since
    if health.connected:
        on_route = attempts.c.run_id == run_id, attempts.c.route == route
        talking = exists().where(attempts.c.status == AttemptStatus.LIVE, attempts.c.connected, *on_route)
        return bool(down_for >= GIVE_UP_AFTER) and not locked.connection.scalar(select(talking))
    remaining = calls.c.run_id == run_id, calls.c.state.in_(NOT_RECORDED), calls.c.route == route
    untried = exists().where(*remaining, has_untried_settings(run_id, route))
    return bool(down_for >= SEARCH_FOR) or not locked.connection.scalar(select(untried))


def _is_refused_for_its_settings(locked: Locked, attempt: AnyRow) -> bool:
    """For a control call, once a call that went ahead of it with other settings has been taken."""
    if locked.connection.scalar(select(calls.c.purpose).where(calls.c.id == attempt.call_id)) != "control":
        return False
    taken = (
        select(attempts.c.id)
        .join_from(attempts, calls, calls.c.id == attempts.c.call_id)
        .where(attempts.c.status.in_(list(AttemptStatus)), attempts.c.run_id == attempt.run_id)
        .where(attempts.c.route == attempt.route, calls.c.purpose != "control")
        .where(attempts.c.connected | attempts.c.recording.is_not(None))
    )
    return locked.connection.scalar(taken.limit(1)) is not None


# Waits out a route's rate limit, which is neither the agent's failure nor one of a call's tries.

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
        give_up(locked, attempt, f"a limit would hold the route for over {minutes:g} min: {reason}")
    elif locked.retry(attempt, counts=False):
        locked.set_call(attempt, retry_at=locked.now + wait)
        hold_until(locked, attempt.run_id, attempt.route, locked.now + wait)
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
