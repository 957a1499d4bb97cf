"""Runs: creating, finding, watching and cancelling them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, insert, literal, select, text, update
from sqlalchemy.exc import IntegrityError

from orchestrator.errors import InputError, Problem
from orchestrator.spec import GateRules, Plan
from orchestrator.store.calls.specs import WRITTEN_COLUMNS, Written, write_specs
from orchestrator.store.calls.transitions import ACTIVE, OUTCOME_COUNTS, AnyRow, lock_runs
from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.columns import storable
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallState,
    RunStatus,
    attempts,
    calls,
    route_health,
    runs,
    webhooks,
)
from scenarios.verdict import Outcome

# Keeps SQLite's one write lock free while a run's rows are made, so that live calls keep their leases.

_STAGED = "staged plan"


@contextmanager
def write_with_plan(db: Database, plan: Plan) -> Iterator[Connection]:
    """`db.write()`, for a transaction that may insert this plan's run."""
    if not db.is_sqlite:
        with db.write() as connection:
            yield connection
        return
    with db.read() as connection:
        # Temporary tables lock nothing and spill to disk. They go when this connection closes.
        connection.detach()
        for table, columns in WRITTEN_COLUMNS.items():
            connection.exec_driver_sql(f"CREATE TEMP TABLE staged_{table} ({', '.join(columns)})")
        connection.info[_STAGED] = plan, write_specs(connection, plan, table_prefix="staged_")
        connection.exec_driver_sql("COMMIT")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


def insert_calls(connection: Connection, plan: Plan) -> Written:
    """Copies the plan's rows into place if `write_with_plan` has made them, and otherwise makes them now."""
    staged: tuple[Plan, Written] | None = connection.info.pop(_STAGED, None)
    if staged is None or staged[0] is not plan:
        return write_specs(connection, plan)
    for table, columns in WRITTEN_COLUMNS.items():
        connection.exec_driver_sql(f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM staged_{table}")
    return staged[1]


__all__ = [
    "KeyReused",
    "Progress",
    "Run",
    "RunStatus",
    "cancel_run",
    "create_run",
    "find_run",
    "finished_runs",
    "get_run",
    "insert_run",
    "progress",
    "read_matrix",
    "read_run",
    "run_exists",
    "run_for_key",
    "write_with_plan",
]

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
    agent: str
    schedule_id: str | None
    baseline_id: str | None


@dataclass(frozen=True)
class Progress:
    total: int
    """Test calls, as are `done` and `outcomes`. A cancelled call is not done."""
    done: int
    outcomes: dict[Outcome, int]
    live: int
    unfinished: int
    """Calls of any purpose that are neither done nor cancelled. At zero, no work is left."""
    waiting_for: str | None = None


class KeyReused(Exception):
    """An idempotency key came again with a different request."""


def create_run(
    db: Database, plan: Plan, *, local: bool = False, idempotency: tuple[str, str] | None = None
) -> str:
    """`idempotency` is a key and the request's hash: the same pair gives the first run's id again."""
    if idempotency and (run_id := run_for_key(db, *idempotency)):
        return run_id
    key, request_hash = idempotency or (None, None)
    try:
        with write_with_plan(db, plan) as connection:
            return _insert(connection, plan, local=local, idempotency_key=key, request_hash=request_hash)
    except IntegrityError:
        if idempotency and (run_id := run_for_key(db, *idempotency)):
            return run_id
        raise


def run_for_key(db: Database, key: str, request_hash: str) -> str | None:
    """Raises KeyReused if the key's run came from another request."""
    with db.read() as connection:
        row = connection.execute(
            select(runs.c.id, runs.c.request_hash).where(runs.c.idempotency_key == key)
        ).first()
    if row and row.request_hash != request_hash:
        raise KeyReused(key)
    return str(row.id) if row else None


def insert_run(connection: Connection, plan: Plan, *, schedule_id: str | None = None) -> str:
    """Within the caller's transaction, which `write_with_plan` should open if the plan may be large."""
    return _insert(connection, plan, local=False, schedule_id=schedule_id)


def _insert(connection: Connection, plan: Plan, *, local: bool, **origin: str | None) -> str:
    # The calls go first: what follows touches the agent's row, and must not wait for them holding it.
    written = insert_calls(connection, plan)
    run_id, now = written.run_id, clock(connection)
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
            max_calls_per_s=plan.max_calls_per_s,
            seed=plan.seed,
            gate=plan.gate.model_dump(mode="json"),
            matrix=plan.matrix,
            status=RunStatus.QUEUED if written.count else RunStatus.FINISHED,
            created_at=now,
            claimed_at=now,
            finished_at=None if written.count else now,
            unfinished=written.count,
            total=written.test_count,
            local=local,
            baseline_id=plan.baseline_id,
            **origin,
        )
    )
    if plan.replay_of:
        replays = update(calls).where(calls.c.run_id == run_id, calls.c.purpose == "replay")
        connection.execute(replays.values(replay_of=plan.replay_of))
    for route in written.routes:
        connection.execute(insert(route_health).values(run_id=run_id, route=route))
    if plan.webhook and not local:
        connection.execute(insert(webhooks).values(run_id=run_id, next_at=now, **asdict(plan.webhook)))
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
        agent=row.agent,
        schedule_id=row.schedule_id,
        baseline_id=row.baseline_id,
    )


def read_matrix(connection: Connection, run_id: str) -> dict[str, Any] | None:
    """As it was submitted. None for a replay or real calls, and once retention has removed its words."""
    matrix: dict[str, Any] = connection.execute(select(runs.c.matrix).where(runs.c.id == run_id)).scalar_one()
    return matrix if "agent" in matrix else None


def run_exists(connection: Connection, run_id: str) -> bool:
    return connection.execute(select(runs.c.id).where(runs.c.id == run_id)).first() is not None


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
            waiting_for=waiting_for(connection, run_id) if row.unfinished else None,
        )


def waiting_for(connection: Connection, run_id: str) -> str | None:
    """Why no test call of an active run is on the line. None if one is."""

    def has(state: CallState, *where: ColumnElement[bool]) -> bool:
        found = exists().where(calls.c.run_id == run_id, calls.c.state == state, *where)
        return bool(connection.scalar(select(found)))

    counts = select(runs.c.total, sum(OUTCOME_COUNTS.values(), literal(0))).where(runs.c.id == run_id)
    total, done = connection.execute(counts).one()
    if total and done == total and read_run(connection, run_id).gate.baseline:
        return "the gate to recheck its doubtful cells"
    if has(CallState.DIALLING):
        return None if has(CallState.DIALLING, calls.c.purpose != "control") else "control calls"
    if has(CallState.READY, calls.c.retry_at > clock(connection)):
        return "a redial"
    if has(CallState.RECORDED):
        return "scoring"
    if has(CallState.PLANNED, calls.c.purpose == "control") or not has(CallState.READY):
        return "the caller's audio to be rendered"
    return "a free worker or a slot under the cap"


def find_run(db: Database, ref: str, *, agent: str | None = None) -> Run:
    """`ref` is an id, `latest` or `latest:LABEL=VALUE`. The latest has test calls, and is of `agent`."""
    prefix, colon, condition = ref.partition(":")
    if prefix != "latest":
        return get_run(db, ref)
    label, equals, value = condition.partition("=")
    if colon and not (label and equals):
        raise InputError(Problem("run", f"{ref!r} names no label and value", "write latest:LABEL=VALUE"))
    with db.read() as connection:
        newest_first = select(runs.c.id, runs.c.labels).where(runs.c.total > 0).order_by(runs.c.number.desc())
        newest_first = newest_first if agent is None else newest_first.where(runs.c.agent == agent)
        for run_id, labels in connection.execute(newest_first).all():
            if not colon or labels.get(label) == value:
                return read_run(connection, run_id)
    if colon:
        whose = "" if agent is None else f" of agent {agent!r}"
        raise InputError(Problem("run", f"no run{whose} has the label {condition!r}", _HOW_TO_NAME_A_RUN))
    raise InputError(Problem("run", "this database has no runs", "start one with talkover run, or pass --db"))


def finished_runs(connection: Connection, agent: str) -> dict[str, dict[str, str]]:
    """The labels of each finished run of the agent in which a call was judged, by id and newest first."""
    found = select(runs.c.id, runs.c.labels).where(
        runs.c.agent == agent, runs.c.status == RunStatus.FINISHED, runs.c.passed + runs.c.failed > 0
    )
    return {row.id: row.labels for row in connection.execute(found.order_by(runs.c.number.desc()))}


def cancel_run(db: Database, run_id: str) -> None:
    """Calls already recorded are still scored. A run that has ended is left as it is."""
    with lock_runs(db, [run_id]) as locked:
        if _row(locked.connection, run_id).status not in ACTIVE:
            return
        locked.end_attempts(attempts.c.run_id == run_id, status=AttemptStatus.CANCELLED)
        # Other calls stay `planned`, and the run's status stops them. Rewriting a large run's rows would
        # take seconds, for which nobody could hang up, or renew a lease on this agent.
        cancel = update(calls).where(calls.c.run_id == run_id).values(state=CallState.CANCELLED)
        locked.connection.execute(cancel.where(calls.c.state.in_((CallState.READY, CallState.DIALLING))))
        to_score = select(func.count()).where(calls.c.run_id == run_id, calls.c.state == CallState.RECORDED)
        locked.connection.execute(
            update(runs)
            .where(runs.c.id == run_id)
            .values(status=RunStatus.CANCELLED, finished_at=locked.now, unfinished=to_score.scalar_subquery())
        )


def _row(connection: Connection, run_id: str) -> AnyRow:
    row = connection.execute(_WITHOUT_MATRIX.where(runs.c.id == run_id)).first()
    if row is None:
        raise InputError(Problem("run", f"there is no run {run_id!r}", _HOW_TO_NAME_A_RUN))
    return row
