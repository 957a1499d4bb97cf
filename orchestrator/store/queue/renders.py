"""Calls whose audio has yet to be made."""

from collections.abc import Sequence

from sqlalchemy import Connection, Integer, bindparam, exists, func, or_, select, update

from orchestrator.errors import InputError, Problem
from orchestrator.spec import Spec
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.calls.transitions import ACTIVE, lock_runs, runs_of_calls
from orchestrator.store.db.database import Database
from orchestrator.store.queue.routes import AWAITS_CONTROLS
from orchestrator.store.queue.waiting import MAY_GO, poll, runs_where
from orchestrator.store.schema.tables import CallState, calls, route_health, runs
from scenarios.verdict import Outcome

# A cancelled run's calls may still be `planned`.
_AWAITS_RENDER = (calls.c.state == CallState.PLANNED) & exists().where(
    runs.c.id == calls.c.run_id, runs.c.status.in_(ACTIVE)
)
_PLANNED = (
    select(calls.c.id)
    .where(calls.c.run_id == bindparam("run_id"), calls.c.state == CallState.PLANNED)
    .order_by(calls.c.position)
    .limit(bindparam("limit"))
)
_IS_PLANNED = select(calls.c.id).where(calls.c.id == bindparam("id"), _AWAITS_RENDER)
_MARK_READY = (
    update(calls).where(calls.c.id.in_(bindparam("ids")), _AWAITS_RENDER).values(state=CallState.READY)
)
_PLANNED_CONTROLS = _PLANNED.where(calls.c.purpose == "control")
_ROUTES = (
    select(*runs.c["status", "max_concurrent_calls"], route_health.c.route, AWAITS_CONTROLS.label("waits"))
    .join_from(runs, route_health)
    .where(runs.c.id == bindparam("run_id"))
)
# Calls that the agent has refused must not keep others from being tried.
_IN_STOCK = (calls.c.state == CallState.READY) & (calls.c.attempts == 0)
_STOCK = select(func.count()).where(
    calls.c.run_id == bindparam("run_id"), calls.c.route.in_(bindparam("routes")), _IN_STOCK
)
_MAX_AHEAD = 2000
_OF_RUN = calls.c.run_id == runs.c.id
_READY = select(func.count()).where(_OF_RUN, _IN_STOCK).scalar_subquery()
_ITS_ROUTES = exists().where(route_health.c.run_id == runs.c.id)
# Spares a poll the runs that only wait for their turn.
_MAY_HAVE_ROOM = runs_where(
    MAY_GO,
    exists().where(_OF_RUN, calls.c.state == CallState.PLANNED),
    or_(
        runs.c.max_concurrent_calls > (_READY - bindparam("limit", type_=Integer)) // 2,
        exists().where(_OF_RUN, calls.c.purpose == "control", calls.c.state == CallState.PLANNED),
        _ITS_ROUTES.where(AWAITS_CONTROLS) & _ITS_ROUTES.where(~AWAITS_CONTROLS),
    ),
)


def pending_renders(db: Database, *, limit: int, run_id: str | None = None) -> list[str]:
    """Call ids, in each run's dialling order.

    A run is rendered only so far ahead of its dialling: enough to fill its cap twice, plus `limit`.
    """

    def planned(connection: Connection, run_id: str) -> Sequence[str]:
        routes = connection.execute(_ROUTES, {"run_id": run_id}).all()
        if not routes or routes[0].status not in ACTIVE:
            return []
        # Calls that wait for their control calls must not use up the room of those that could go.
        going = [each.route for each in routes if not each.waits] or [each.route for each in routes]
        ready = connection.execute(_STOCK, {"run_id": run_id, "routes": going}).scalar_one()
        room = min(limit, min(2 * routes[0].max_concurrent_calls, _MAX_AHEAD) + limit - ready)
        if room > 0:
            return connection.scalars(_PLANNED, {"run_id": run_id, "limit": room}).all()
        # Nothing makes room until the control calls are done.
        return connection.scalars(_PLANNED_CONTROLS, {"run_id": run_id, "limit": limit}).all()

    return poll(db, _MAY_HAVE_ROOM.params(limit=limit), planned, limit, run_id)


def awaits_render(db: Database, call_id: str) -> bool:
    with db.read() as connection:
        return connection.scalar(_IS_PLANNED, {"id": call_id}) is not None


def is_local(db: Database, call_id: str) -> bool:
    """Whether the call is one of a `talkover run`, which answers to no operator."""
    with db.read() as connection:
        return bool(connection.scalar(select(runs.c.local).where(runs.c.id.in_(runs_of_calls([call_id])))))


def load_spec(db: Database, call_id: str) -> Spec:
    with db.read() as connection:
        specs = read_specs(connection, [call_id])
    if not specs:
        raise InputError(Problem("call", f"there is no call {call_id!r}", "give a call_id from all_calls"))
    return specs[call_id]


def mark_rendered(db: Database, call_ids: Sequence[str]) -> None:
    if not call_ids:
        return
    with lock_runs(db, runs_of_calls(call_ids)) as locked:
        locked.connection.execute(_MARK_READY, {"ids": call_ids})


def fail_call(db: Database, call_id: str, reason: str) -> None:
    """Ends a call that could not be rendered. One that another delivery did render is left alone."""
    with lock_runs(db, runs_of_calls([call_id])) as locked:
        planned = calls.c.id == call_id, _AWAITS_RENDER
        if run_id := locked.connection.scalar(select(calls.c.run_id).where(*planned)):
            locked.end_calls(run_id, *planned, outcome=Outcome.ERROR, reason=reason)
