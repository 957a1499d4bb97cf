"""Which runs a claim or a poll must look at. The rest of a long queue of runs is never read."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from itertools import islice, zip_longest

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, func, literal_column, or_, select

from orchestrator.store.calls.transitions import ACTIVE, AnyRow
from orchestrator.store.db.database import Database
from orchestrator.store.queue.routes import AWAITS_CONTROLS, inline
from orchestrator.store.schema.tables import CallKind, CallState, calls, route_health, runs

# Which runs a claim must look at. The rest of a long line of runs is never read.

PAGE_RUNS = 4

_older = runs.alias("older")
# Spelt just as in the indexes of unfinished runs. With `> 0`, SQLite would sort the whole line.
_NONE = literal_column("0", runs.c.unfinished.type)
_OLDEST_OF_SCHEDULES = (
    select(func.min(_older.c.number))
    .where(_older.c.unfinished != _NONE, _older.c.schedule_id.is_not(None))
    .group_by(_older.c.schedule_id)
)
UNFINISHED = runs.c.unfinished != _NONE
MAY_GO = runs.c.schedule_id.is_(None) | runs.c.number.in_(_OLDEST_OF_SCHEDULES)
"""A schedule's runs go one at a time, oldest first."""


def _ready(*where: ColumnElement[bool]) -> ColumnElement[bool]:
    """Of a row of `route_health`. PostgreSQL may answer an EXISTS by reading the calls of every run."""
    on_route = calls.c.run_id == route_health.c.run_id, calls.c.route == route_health.c.route
    ready = select(calls.c.position).where(*on_route, calls.c.state == inline(CallState.READY), *where)
    return ready.limit(literal_column("1")).scalar_subquery().is_not(None)


_OPEN_ROUTE = select(route_health.c.route).where(
    route_health.c.run_id == runs.c.id,
    or_(route_health.c.probe_at.is_(None), route_health.c.probe_at <= bindparam("now")),
    _ready(calls.c.kind.in_(bindparam("kinds", literal_execute=True))),
    case((AWAITS_CONTROLS, _ready(calls.c.purpose == inline("control"))), else_=True),
)
_RUNS = select(
    *runs.c["id", "number", "agent", "max_concurrent_calls", "claimed_at", "waiting_until", "local"],
    *runs.c["status", "schedule_id", "max_calls_per_s"],
)
_ENGAGED = _RUNS.where(runs.c.id.in_(bindparam("ids")) | (runs.c.waiting_until > bindparam("now")))
_NEXT = (
    _RUNS.where(UNFINISHED, ~runs.c.local, runs.c.agent.not_in(bindparam("full")), MAY_GO)
    .where(runs.c.id.not_in(bindparam("seen")))
    .where(_OPEN_ROUTE.limit(literal_column("1")).scalar_subquery().is_not(None))
    .order_by(runs.c.claimed_at, runs.c.number)
    .limit(literal_column(str(PAGE_RUNS)))
)
_NEXT_OF_AGENT = _NEXT.where(runs.c.agent == bindparam("agent"))
_ROUTES = select(
    *route_health.c["route", "probe_at", "unreachable_since"], AWAITS_CONTROLS.label("awaits_controls")
).where(route_health.c.run_id == bindparam("run_id"))
_OLDEST = select(func.min(runs.c.number)).where(UNFINISHED, runs.c.schedule_id == bindparam("schedule_id"))


def engaged(connection: Connection, now: datetime, run_ids: Collection[str]) -> Sequence[AnyRow]:
    """These runs, and those whose process has asked for room."""
    return connection.execute(_ENGAGED, {"now": now, "ids": [*run_ids]}).all()


def next_in_line(
    connection: Connection,
    now: datetime,
    *,
    seen: Collection[str],
    full: Collection[str] = (),
    agent: str | None = None,
    kinds: Collection[CallKind] = tuple(CallKind),
) -> Sequence[AnyRow]:
    """A page of the service's runs that have calls to dial, and have waited longest."""
    asked = {"now": now, "seen": [*seen], "full": [*full], "kinds": [*kinds]}
    return connection.execute(_NEXT if agent is None else _NEXT_OF_AGENT, asked | {"agent": agent}).all()


def routes_to_dial(connection: Connection, run: AnyRow) -> Sequence[AnyRow]:
    """None for a run that has ended, or waits for an older one of its schedule."""
    if run.status not in ACTIVE:
        return ()
    if run.schedule_id and connection.scalar(_OLDEST, {"schedule_id": run.schedule_id}) != run.number:
        return ()
    return connection.execute(_ROUTES, {"run_id": run.id}).all()


# Shares a poll for work between the runs that have some.

# Smallest first, for when there are more runs than a poll takes items.
_UNFINISHED = select(runs.c.id).where(runs.c.unfinished > 0, ~runs.c.local).order_by(runs.c.unfinished)


def has_active_runs(db: Database) -> bool:
    """Whether the service has calls that it may yet have to dial."""
    with db.read() as connection:
        return connection.scalar(_UNFINISHED.where(runs.c.status.in_(ACTIVE)).limit(1)) is not None


def runs_where(*conditions: ColumnElement[bool]) -> Select[str]:
    return _UNFINISHED.where(*conditions)


def poll(
    db: Database,
    likely: Select[str],
    pending: Callable[[Connection, str], Sequence[str]],
    limit: int,
    run_id: str | None,
) -> list[str]:
    """Takes from each `likely` run in turn, so that a small one does not wait behind a large one."""
    if limit <= 0:
        return []
    with db.read() as connection:
        run_ids = connection.scalars(likely).all() if run_id is None else [run_id]
        queues = [*islice(filter(None, (pending(connection, each) for each in run_ids)), limit)]
    return [item for turn in zip_longest(*queues) for item in turn if item is not None][:limit]
