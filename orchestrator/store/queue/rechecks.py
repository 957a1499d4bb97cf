"""The calls that a gate adds to its run. They are no test calls, so they count toward no rate."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, func, insert, select, update

from orchestrator.plan.calls import call_seed
from orchestrator.store.calls.specs import WRITTEN_COLUMNS
from orchestrator.store.calls.transitions import ACTIVE, AWAITING_GATE, NOT_RECORDED, lock_runs
from orchestrator.store.db.database import Database
from orchestrator.store.queue.waiting import UNFINISHED
from orchestrator.store.schema.tables import CallKind, CallState, RunStatus, calls, runs

_OPEN = exists().where(calls.c.run_id == runs.c.id, calls.c.state.in_((*NOT_RECORDED, CallState.RECORDED)))
_HELD = select(runs.c.id).where(
    UNFINISHED,
    runs.c.unfinished == AWAITING_GATE,
    runs.c.status.in_(ACTIVE),
    runs.c.total > 0,
    runs.c.baseline_id.is_not(None) | runs.c.gate["baseline"].as_string().is_not(None),
    ~_OPEN,
)


def awaiting_gate(db: Database, run_id: str | None = None) -> Sequence[str]:
    """This run, or else the service's, if every call has ended and the gate has yet to say what follows."""
    with db.read() as connection:
        return connection.scalars(_HELD.where(runs.c.id == run_id if run_id else ~runs.c.local)).all()


def count_rechecks(connection: Connection, run_id: str) -> int:
    placed = select(func.count()).where(calls.c.run_id == run_id, calls.c.purpose == "recheck")
    return connection.execute(placed).scalar_one()


def recheck_or_finish(db: Database, run_id: str, originals: Sequence[tuple[str, int]], *, after: int) -> None:
    """Queues a further repeat of each call, given as its id and the repeat's number. With none, the run ends.

    Does nothing if another process has answered already, and so the run has not `after` rechecks.
    """
    with lock_runs(db, [run_id]) as locked:
        connection, run = locked.connection, update(runs).where(runs.c.id == run_id)
        if (
            not connection.scalar(_HELD.where(runs.c.id == run_id))
            or count_rechecks(connection, run_id) != after
        ):
            return
        if not originals:
            connection.execute(run.values(unfinished=0, status=RunStatus.FINISHED, finished_at=locked.now))
            return
        seed = connection.execute(select(runs.c.seed).where(runs.c.id == run_id)).scalar_one()
        last = connection.execute(
            select(func.max(calls.c.position)).where(calls.c.run_id == run_id)
        ).scalar_one()
        planned = select(*calls.c[WRITTEN_COLUMNS[calls.name]])
        rows = []
        for position, (call_id, repeat) in enumerate(originals, last + 1):
            call = connection.execute(planned.where(calls.c.id == call_id)).one()
            own = {
                "id": f"{run_id}-{position}",
                "position": position,
                "purpose": "recheck",
                "repeat": repeat,
                "seed": call_seed(seed, call.scenario, call.persona, call.preset, repeat),
                "state": CallState.READY if call.kind == CallKind.TEXT else CallState.PLANNED,
            }
            rows.append(call._asdict() | own)
        connection.execute(insert(calls), rows)
        connection.execute(run.values(unfinished=len(rows)))
