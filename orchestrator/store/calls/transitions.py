"""The changes of state that the queue's operations share, and the lock that makes them race-free.

Every change to a run, its calls or its attempts first locks the row of the run's agent. That one rule
keeps the cap and the run's counts exact, and leaves no order of locks to get wrong.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, select, update

from orchestrator.spec import GateRules, version_named
from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallState,
    RunStatus,
    agents,
    attempts,
    calls,
    route_health,
    runs,
)
from scenarios.verdict import Outcome

MAX_TRIES = 3
RETRY_AFTER = timedelta(seconds=0.5)
# What made a machine late is seldom over in half a second.
BACK_OFF = timedelta(seconds=2)
ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING)
NOT_RECORDED = (CallState.PLANNED, CallState.READY, CallState.DIALLING)
AWAITING_GATE = 1
"""A run's `unfinished` while its gate chooses what to dial again, so that nobody sees it as ended."""
OUTCOME_COUNTS = {
    Outcome.PASS: runs.c.passed,
    Outcome.FAIL: runs.c.failed,
    Outcome.INCONCLUSIVE: runs.c.inconclusive,
    Outcome.ERROR: runs.c.errors,
}

AnyRow = Row[*tuple[Any, ...]]

# Every call runs these several times, and building a statement costs more than running it.
_ATTEMPTS = select(attempts).where(attempts.c.id.in_(bindparam("ids")))
_SET_ATTEMPT = update(attempts).where(attempts.c.id == bindparam("row_id"))
_SET_CALL = update(calls).where(calls.c.id == bindparam("row_id"))
_COUNT = {
    outcome: update(runs)
    .where(runs.c.id == bindparam("row_id"))
    .values({count: count + bindparam("tests"), runs.c.unfinished: runs.c.unfinished - bindparam("ended")})
    .returning(runs.c.unfinished)
    for outcome, count in OUTCOME_COUNTS.items()
}


@dataclass(frozen=True)
class Locked:
    """A write transaction that holds the lock of every agent that it touches."""

    connection: Connection
    now: datetime

    def attempts(self, attempt_ids: Sequence[str], status: AttemptStatus) -> list[AnyRow]:
        """The fence: an attempt that has moved on from `status` is no longer the caller's to change."""
        rows = self.connection.execute(_ATTEMPTS, {"ids": attempt_ids})
        return [row for row in rows if row.status == status]

    def set_attempt(self, attempt: AnyRow, **values: object) -> None:
        self.connection.execute(_SET_ATTEMPT, {"row_id": attempt.id, **values})

    def set_call(self, attempt: AnyRow, **values: object) -> None:
        self.connection.execute(_SET_CALL, {"row_id": attempt.call_id, **values})

    def end_attempts(self, *where: ColumnElement[bool], status: AttemptStatus, **values: object) -> None:
        """Their leases are left running: a cancelled attempt holds its slot until its worker has hung up."""
        live = update(attempts).where(attempts.c.status == AttemptStatus.LIVE, *where)
        self.connection.execute(live.values(status=status, ended_at=self.now, **values))

    def retry(self, attempt: AnyRow, *, counts: bool = True, backs_off: bool = False) -> bool:
        """Queues the attempt's call again, unless it has used its tries or nothing would dial it."""
        tries, status, given_up = self.connection.execute(
            select(calls.c.tries, runs.c.status, route_health.c.given_up)
            .join_from(calls, runs, runs.c.id == calls.c.run_id)
            .join(
                route_health, (route_health.c.run_id == runs.c.id) & (route_health.c.route == calls.c.route)
            )
            .where(calls.c.id == attempt.call_id)
        ).one()
        tries += counts
        if tries >= MAX_TRIES or status not in ACTIVE or given_up is not None:
            return False
        wait = BACK_OFF * tries**2 if backs_off else RETRY_AFTER
        self.set_call(attempt, state=CallState.READY, tries=tries, retry_at=self.now + wait)
        return True

    def end_calls(self, run_id: str, *where: ColumnElement[bool], outcome: Outcome, **values: object) -> None:
        """Gives calls their outcome, and if they were the run's last, finishes it or hands it to its gate."""
        ending = update(calls).where(*where).returning(calls.c.purpose)
        purposes = self.connection.scalars(
            ending, {"state": CallState.DONE, "outcome": outcome, **values}
        ).all()
        counts = {"row_id": run_id, "tests": purposes.count("test"), "ended": len(purposes)}
        if self.connection.scalar(_COUNT[outcome], counts) == 0:
            active = update(runs).where(runs.c.id == run_id, runs.c.status.in_(ACTIVE))
            if self._may_recheck(run_id):
                self.connection.execute(active.values(unfinished=AWAITING_GATE))
            else:
                self.connection.execute(active.values(status=RunStatus.FINISHED, finished_at=self.now))

    def _may_recheck(self, run_id: str) -> bool:
        own = select(*runs.c["gate", "baseline_id", "total", "failed"]).where(runs.c.id == run_id)
        run = self.connection.execute(own).one()
        rules = GateRules.model_validate(run.gate)
        has_baseline = run.baseline_id or version_named(rules.baseline)
        if not (has_baseline and run.failed and rules.recheck_budget(run.total)):
            return False
        # Recordings of real calls have no route to dial.
        given_up = select(route_health.c.given_up).where(route_health.c.run_id == run_id)
        return set(self.connection.scalars(given_up)) == {None}

    def end_in_error(self, attempt: AnyRow, reason: str) -> None:
        self.end_calls(attempt.run_id, calls.c.id == attempt.call_id, outcome=Outcome.ERROR, reason=reason)


@contextmanager
def lock_runs(db: Database, run_ids: Sequence[str] | Select[str]) -> Iterator[Locked]:
    with db.write() as connection:
        # On SQLite a write transaction already excludes every other.
        if not db.is_sqlite:
            # Otherwise a worker frozen in here would stop the rest for good.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '3s'")
            names = select(runs.c.agent).where(runs.c.id.in_(run_ids))
            rows = select(agents).where(agents.c.name.in_(names)).order_by(agents.c.name)
            connection.execute(rows.with_for_update(key_share=True))
        yield Locked(connection, clock(connection))


def runs_of_attempts(attempt_ids: Sequence[str]) -> Select[str]:
    return select(attempts.c.run_id).where(attempts.c.id.in_(attempt_ids))


def runs_of_calls(call_ids: Sequence[str]) -> Select[str]:
    return select(calls.c.run_id).where(calls.c.id.in_(call_ids))
