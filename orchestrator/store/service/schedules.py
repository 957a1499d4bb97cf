"""Schedules as rows. Whoever moves a row's `next_at` on, and nobody else, starts that tick's run."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from orchestrator.errors import InputError, Problem
from orchestrator.problems import shown
from orchestrator.spec import Plan
from orchestrator.store.calls.runs import insert_run, write_with_plan
from orchestrator.store.calls.transitions import ACTIVE
from orchestrator.store.db.database import Database, clock
from orchestrator.store.queue.waiting import UNFINISHED
from orchestrator.store.schema.tables import runs, schedules
from orchestrator.store.service.cron import next_tick

_WITHOUT_MATRIX = select(
    *(column for column in schedules.c if column.name not in ("matrix", "idempotency_key"))
)


@dataclass(frozen=True)
class Schedule:
    id: str
    name: str
    cron: str
    timezone: str
    paused: bool
    next_at: datetime | None
    last_run_id: str | None
    last_error: str | None
    created_at: datetime


class NoSuchSchedule(InputError):
    @classmethod
    def called(cls, schedule_id: str) -> "NoSuchSchedule":
        fix = "take an id from `talkover schedule list` or GET /v1/schedules"
        return cls(Problem("id", f"there is no schedule {shown(schedule_id)}", fix))


def add_schedule(
    db: Database, *, name: str, cron: str, timezone: str, matrix: object, paused: bool, key: str | None = None
) -> Schedule:
    """The same `key` gives the first schedule again."""
    try:
        with db.write() as connection:
            now = clock(connection)
            # Ids sort by age, so that a page's last id is its cursor even once that schedule is deleted.
            schedule_id = f"{int(now.timestamp() * 1000):011x}{secrets.token_hex(3)}"
            timing = _timing(cron, timezone, paused, now)
            row = {"id": schedule_id, "name": name, "matrix": matrix, "created_at": now}
            connection.execute(insert(schedules).values(row | timing | {"idempotency_key": key}))
            return _read(connection, schedule_id)
    except IntegrityError:
        with db.read() as connection:
            first = select(schedules.c.id).where(schedules.c.idempotency_key == key)
            if key and (found := connection.scalar(first)):
                return _read(connection, found)
        raise


def get_schedule(db: Database, schedule_id: str) -> tuple[Schedule, dict[str, Any]]:
    """The schedule and its matrix."""
    with db.read() as connection:
        matrix = select(schedules.c.matrix).where(schedules.c.id == schedule_id)
        return _read(connection, schedule_id), connection.execute(matrix).scalar_one()


def list_schedules(db: Database, *, after: str | None = None, limit: int | None = None) -> list[Schedule]:
    """Oldest first."""
    query = _WITHOUT_MATRIX.where(schedules.c.id > (after or "")).order_by(schedules.c.id).limit(limit)
    with db.read() as connection:
        return [Schedule(**row) for row in connection.execute(query).mappings()]


def change_schedule(
    db: Database,
    schedule_id: str,
    *,
    paused: bool | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    name: str | None = None,
    matrix: object = None,
) -> Schedule:
    """None leaves a field alone. A change of timing counts ticks from now, and any other loses none."""
    with db.write() as connection:
        connection.execute(select(schedules.c.id).where(schedules.c.id == schedule_id).with_for_update())
        old = _read(connection, schedule_id)
        wanted = (
            old.cron if cron is None else cron,
            old.timezone if timezone is None else timezone,
            old.paused if paused is None else paused,
        )
        if wanted != (old.cron, old.timezone, old.paused):
            _set(connection, schedule_id, **_timing(*wanted, clock(connection)))
        if name is not None:
            _set(connection, schedule_id, name=name)
        if matrix is not None:
            _set(connection, schedule_id, matrix=matrix, last_error=None)
        return _read(connection, schedule_id)


def delete_schedule(db: Database, schedule_id: str) -> None:
    """Its runs stay."""
    with db.write() as connection:
        if not connection.execute(delete(schedules).where(schedules.c.id == schedule_id)).rowcount:
            raise NoSuchSchedule.called(schedule_id)


def due_schedules(db: Database) -> list[Schedule]:
    with db.read() as connection:
        due = _WITHOUT_MATRIX.where(schedules.c.next_at <= clock(connection)).order_by(schedules.c.next_at)
        return [Schedule(**row) for row in connection.execute(due).mappings()]


def run_still_going(db: Database, due: Schedule) -> str | None:
    """Needs no lock: only taking this same tick could start another."""
    going = select(runs.c.id).where(UNFINISHED, runs.c.schedule_id == due.id, runs.c.status.in_(ACTIVE))
    with db.read() as connection:
        run_id: str | None = connection.scalar(going.order_by(runs.c.number).limit(1))
    return run_id


def fire_tick(db: Database, due: Schedule, plan: Plan) -> str | None:
    """The new run's id, or None if the tick is no longer there to take."""
    with write_with_plan(db, plan) as connection:
        if not _take(db, connection, due):
            return None
        next_at = next_tick(due.cron, due.timezone, clock(connection))
        run_id = insert_run(connection, plan, schedule_id=due.id)
        _set(connection, due.id, next_at=next_at, last_run_id=run_id, last_error=None)
        return run_id


def skip_tick(db: Database, due: Schedule, error: str) -> bool:
    """False if the tick is no longer there to take."""
    with db.write() as connection:
        if not _take(db, connection, due):
            return False
        try:
            next_at = next_tick(due.cron, due.timezone, clock(connection))
        except InputError as no_next:
            _set(connection, due.id, next_at=None, paused=True, last_error=str(no_next))
        else:
            _set(connection, due.id, next_at=next_at, last_error=error)
        return True


def _take(db: Database, connection: Connection, due: Schedule) -> bool:
    """Locks the schedule's row, if its tick is still the one that was read and nobody else holds it."""
    if not db.is_sqlite:
        # Frees the row from a frozen server, and is long enough for the largest run to be written.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
    same_tick = select(schedules.c.id).where(schedules.c.id == due.id, schedules.c.next_at == due.next_at)
    return connection.scalar(same_tick.with_for_update(skip_locked=True)) is not None


def _timing(cron: str, timezone: str, paused: bool, now: datetime) -> dict[str, object]:
    next_at = next_tick(cron, timezone, now)
    return {"cron": cron, "timezone": timezone, "paused": paused, "next_at": None if paused else next_at}


def _set(connection: Connection, schedule_id: str, **values: object) -> None:
    connection.execute(update(schedules).where(schedules.c.id == schedule_id).values(values))


def _read(connection: Connection, schedule_id: str) -> Schedule:
    row = connection.execute(_WITHOUT_MATRIX.where(schedules.c.id == schedule_id)).mappings().first()
    if row is None:
        raise NoSuchSchedule.called(schedule_id)
    return Schedule(**row)
