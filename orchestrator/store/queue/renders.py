"""Calls whose audio has yet to be made."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, exists, func, select, update

from orchestrator.errors import InputError, Problem
from orchestrator.plan.spec import CallSpec
from orchestrator.store.database import Database
from orchestrator.store.queue.polling import poll
from orchestrator.store.specs import read_specs
from orchestrator.store.tables import CallState, calls, runs
from orchestrator.store.transitions import ACTIVE, lock_runs, runs_of_calls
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
_READY = select(func.count()).where(calls.c.run_id == runs.c.id, calls.c.state == CallState.READY)
_STOCK = select(runs.c.status, runs.c.max_concurrent_calls, _READY.scalar_subquery()).where(
    runs.c.id == bindparam("run_id")
)
_MAX_AHEAD = 2000


def pending_renders(db: Database, *, limit: int, run_id: str | None = None) -> list[str]:
    """Call ids, in each run's dialling order.

    A run is rendered only so far ahead of its dialling: enough to fill its cap twice, plus `limit`.
    """

    def planned(connection: Connection, run_id: str) -> Sequence[str]:
        status, cap, ready = connection.execute(_STOCK, {"run_id": run_id}).one()
        if status not in ACTIVE:
            return []
        room = min(limit, min(2 * cap, _MAX_AHEAD) + limit - ready)
        return connection.scalars(_PLANNED, {"run_id": run_id, "limit": room}).all() if room > 0 else []

    return poll(db, planned, limit, run_id)


def awaits_render(db: Database, call_id: str) -> bool:
    with db.read() as connection:
        return connection.scalar(_IS_PLANNED, {"id": call_id}) is not None


def is_local(db: Database, call_id: str) -> bool:
    """Whether the call is one of a `talkover run`, which answers to no operator."""
    with db.read() as connection:
        return bool(connection.scalar(select(runs.c.local).where(runs.c.id.in_(runs_of_calls([call_id])))))


def load_spec(db: Database, call_id: str) -> CallSpec:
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
