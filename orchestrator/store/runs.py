"""Runs: creating, finding, watching and cancelling them."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, insert, select, text, update

from orchestrator.errors import InputError, Problem
from orchestrator.plan.spec import GateRules, Plan
from orchestrator.store.columns import storable
from orchestrator.store.database import Database, clock
from orchestrator.store.specs import SpecWriter
from orchestrator.store.tables import AttemptStatus, CallState, RunStatus, attempts, calls, route_health, runs
from orchestrator.store.transitions import ACTIVE, NOT_RECORDED, OUTCOME_COUNTS, AnyRow, lock_runs
from scenarios.verdict import Outcome

__all__ = ["Progress", "Run", "RunStatus", "cancel_run", "create_run", "find_run", "get_run", "progress"]

_ID_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_ID_LENGTH = 12
_HOW_TO_NAME_A_RUN = "give a run's id (see the run_results view), latest or latest:LABEL=VALUE"
_WITHOUT_MATRIX = select(*(column for column in runs.c if column is not runs.c.matrix))


@dataclass(frozen=True)
class Run:
    id: str
    name: str
    labels: dict[str, str]
    status: RunStatus
    seed: int
    gate: GateRules
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


@dataclass(frozen=True)
class Progress:
    total: int
    """Test calls, as are `done` and `outcomes`. A cancelled call is not done."""
    done: int
    outcomes: dict[Outcome, int]
    live: int
    unfinished: int
    """Calls of any purpose that are neither done nor cancelled. At zero, no work is left."""


def create_run(db: Database, plan: Plan) -> str:
    run_id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
    with db.write() as connection:
        written = SpecWriter(connection, run_id)
        written.write(plan.calls())
        now = clock(connection)
        connection.execute(
            text("INSERT INTO agents (name) VALUES (:name) ON CONFLICT DO NOTHING"),
            {"name": storable(plan.agent_name)},
        )
        connection.execute(
            insert(runs).values(
                id=run_id,
                name=plan.name,
                labels=plan.labels,
                agent=plan.agent_name,
                max_concurrent_calls=plan.max_concurrent_calls,
                seed=plan.seed,
                gate=plan.gate.model_dump(mode="json"),
                matrix=plan.matrix,
                status=RunStatus.QUEUED if written.count else RunStatus.FINISHED,
                created_at=now,
                finished_at=None if written.count else now,
                unfinished=written.count,
                total=written.test_count,
            )
        )
        for route in written.routes:
            connection.execute(insert(route_health).values(run_id=run_id, route=route))
    return run_id


def get_run(db: Database, run_id: str) -> Run:
    with db.read() as connection:
        return read_run(connection, run_id)


def read_run(connection: Connection, run_id: str) -> Run:
    row = _row(connection, run_id)
    return Run(
        id=row.id,
        name=row.name,
        labels=row.labels,
        status=RunStatus(row.status),
        seed=row.seed,
        gate=GateRules.model_validate(row.gate),
        created_at=row.created_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
    )


def progress(db: Database, run_id: str) -> Progress:
    with db.read() as connection:
        row = _row(connection, run_id)
        live = select(func.count()).where(
            attempts.c.status == AttemptStatus.LIVE,
            attempts.c.run_id == run_id,
            attempts.c.lease_until > clock(connection),
        )
        outcomes = {outcome: getattr(row, column.name) for outcome, column in OUTCOME_COUNTS.items()}
        return Progress(
            total=row.total,
            done=sum(outcomes.values()),
            outcomes=outcomes,
            live=connection.execute(live).scalar_one(),
            unfinished=row.unfinished,
        )


def find_run(db: Database, ref: str) -> Run:
    """`ref` is an id, `latest` or `latest:LABEL=VALUE`. A run with no test calls is never the latest."""
    prefix, colon, condition = ref.partition(":")
    if prefix != "latest":
        return get_run(db, ref)
    label, equals, value = condition.partition("=")
    if colon and not (label and equals):
        raise InputError(Problem("run", f"{ref!r} names no label and value", "write latest:LABEL=VALUE"))
    with db.read() as connection:
        newest_first = select(runs.c.id, runs.c.labels).where(runs.c.total > 0).order_by(runs.c.number.desc())
        for run_id, labels in connection.execute(newest_first).all():
            if not colon or labels.get(label) == value:
                return read_run(connection, run_id)
    if colon:
        raise InputError(Problem("run", f"no run has the label {condition!r}", _HOW_TO_NAME_A_RUN))
    raise InputError(Problem("run", "this database has no runs", "start one with talkover run, or pass --db"))


def cancel_run(db: Database, run_id: str) -> None:
    """Calls already recorded are still scored. A run that has ended is left as it is."""
    with lock_runs(db, [run_id]) as locked:
        if _row(locked.connection, run_id).status not in ACTIVE:
            return
        locked.end_attempts(attempts.c.run_id == run_id, status=AttemptStatus.CANCELLED)
        waiting = update(calls).where(calls.c.run_id == run_id, calls.c.state.in_(NOT_RECORDED))
        cancelled = locked.connection.execute(waiting.values(state=CallState.CANCELLED)).rowcount
        locked.connection.execute(
            update(runs)
            .where(runs.c.id == run_id)
            .values(
                status=RunStatus.CANCELLED, finished_at=locked.now, unfinished=runs.c.unfinished - cancelled
            )
        )


def _row(connection: Connection, run_id: str) -> AnyRow:
    row = connection.execute(_WITHOUT_MATRIX.where(runs.c.id == run_id)).first()
    if row is None:
        raise InputError(Problem("run", f"there is no run {run_id!r}", _HOW_TO_NAME_A_RUN))
    return row
