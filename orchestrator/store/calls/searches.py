"""A search's run, which gains calls round by round. It has no test calls, so no say in any gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from sqlalchemy import Connection, delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from orchestrator.spec import CallSpec, Plan
from orchestrator.store.calls.runs import cancel_run, insert_run, run_for_key
from orchestrator.store.calls.specs import append_specs
from orchestrator.store.calls.transitions import ACTIVE, lock_runs
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import RunStatus, calls, margins, route_health, runs, searches

HOLD = 1
"""Counted among the run's unfinished calls, so that it does not finish between rounds."""
Kind = Literal["isolate", "tune", "margin"]
_RESULT = ("outcome", "failure_kind", "reason", "stop_ms", "reply_ms")


@dataclass(frozen=True)
class Probe:
    call_id: str
    choice: Any
    """What its strategy chose to try, in that strategy's own terms."""
    outcome: str | None
    failure_kind: str | None
    reason: str | None
    stop_ms: float | None
    reply_ms: float | None


@dataclass(frozen=True)
class Budget:
    kind: Kind
    most_calls: int
    """That the search may place, control calls included."""
    calls: int
    """Those dialled so far."""


@dataclass(frozen=True)
class StoredSearch:
    """All that a search needs to go on, or to say what it has found."""

    run_id: str
    status: RunStatus
    budget: Budget
    question: dict[str, Any]
    matrix: dict[str, Any] | None
    """With the run's seed. None once retention has removed its words."""
    probes: list[Probe]
    stopped: str | None
    """Why the service could not go on with it."""


def open_search(
    db: Database,
    plan: Plan,
    kind: Kind,
    question: Mapping[str, object],
    most_calls: int,
    *,
    source_id: str | None,
    local: bool,
    idempotency: tuple[str, str] | None = None,
) -> str:
    """Stores a run with the plan's control calls. `idempotency` is as for `create_run`."""
    key, request_hash = idempotency or (None, None)
    try:
        with db.write() as connection:
            run_id = insert_run(connection, replace(plan, webhook=None))
            held = update(runs).where(runs.c.id == run_id).values(unfinished=runs.c.unfinished + HOLD)
            connection.execute(held.values(local=local, idempotency_key=key, request_hash=request_hash))
            new = insert(searches).values(run_id=run_id, kind=kind, question=question, probes=[])
            connection.execute(new.values(most_calls=most_calls, source_id=source_id))
            return run_id
    except IntegrityError:
        if idempotency and (first_id := run_for_key(db, *idempotency)):
            return first_id
        raise


def read_budget(connection: Connection, run_id: str) -> Budget | None:
    """None for a run that is no search."""
    dialled = select(func.count()).where(calls.c.run_id == run_id, calls.c.attempts > 0).scalar_subquery()
    query = select(searches.c.kind, searches.c.most_calls, dialled).where(searches.c.run_id == run_id)
    row = connection.execute(query).first()
    return Budget(*row) if row else None


def read_search(connection: Connection, run_id: str) -> StoredSearch | None:
    if (budget := read_budget(connection, run_id)) is None:
        return None
    query = select(searches, *runs.c["status", "matrix", "seed", "words_removed_at"])
    row = connection.execute(
        query.join(runs, runs.c.id == searches.c.run_id).where(runs.c.id == run_id)
    ).one()
    results = select(calls.c.id, *calls.c[_RESULT]).where(calls.c.run_id == run_id)
    by_id = {call_id: result for call_id, *result in connection.execute(results)}
    probes = [Probe(call_id, choice, *by_id[call_id]) for call_id, choice in row.probes]
    matrix = None if row.words_removed_at else row.matrix | {"seed": row.seed}
    return StoredSearch(run_id, RunStatus(row.status), budget, row.question, matrix, probes, row.stopped)


def between_rounds(db: Database) -> list[str]:
    """The service's searches whose calls have all ended."""
    idle = runs.c.unfinished == HOLD, runs.c.status.in_(ACTIVE), ~runs.c.local
    with db.read() as connection:
        query = select(runs.c.id).join(searches, searches.c.run_id == runs.c.id).where(*idle)
        return list(connection.scalars(query.order_by(runs.c.number)))


def add_round(db: Database, seen: StoredSearch, plan: Plan, chosen: Sequence[tuple[Any, CallSpec]]) -> None:
    """Queues the calls, or finishes the run if there are none on a route that still answers.

    It does nothing if the search has moved on since it was `seen`, so any number of servers may try.
    """
    run_id = seen.run_id
    this_run, this_search = runs.c.id == run_id, searches.c.run_id == run_id
    with lock_runs(db, [run_id]) as locked:
        connection = locked.connection
        is_active = connection.scalar(select(runs.c.status.in_(ACTIVE)).where(this_run))
        earlier = connection.scalar(select(searches.c.probes).where(this_search))
        if not is_active or earlier is None or len(earlier) != len(seen.probes):
            return
        of_run = select(route_health.c.route).where(route_health.c.run_id == run_id)
        answering = set(connection.scalars(of_run.where(route_health.c.given_up.is_(None))))
        if not (chosen := [(choice, spec) for choice, spec in chosen if spec.route.name in answering]):
            idle = update(runs).where(this_run, runs.c.unfinished == HOLD)
            connection.execute(idle.values(unfinished=0, status=RunStatus.FINISHED, finished_at=locked.now))
            return
        choices, specs = zip(*chosen, strict=True)
        ids = append_specs(connection, replace(plan, calls=partial(iter, specs)), run_id)
        probes = [*earlier, *zip(ids, choices, strict=True)]
        connection.execute(update(searches).where(this_search).values(probes=probes))
        connection.execute(update(runs).where(this_run).values(unfinished=runs.c.unfinished + len(ids)))


def stop_search(db: Database, run_id: str, reason: str) -> None:
    with db.write() as connection:
        connection.execute(update(searches).where(searches.c.run_id == run_id).values(stopped=reason))
    cancel_run(db, run_id)


def save_margins(db: Database, run_id: str, rows: Sequence[Mapping[str, object]]) -> None:
    """One for each cell, in place of those before."""
    with lock_runs(db, [run_id]) as locked:
        locked.connection.execute(delete(margins).where(margins.c.run_id == run_id))
        numbered = [{**row, "run_id": run_id, "number": number} for number, row in enumerate(rows)]
        locked.connection.execute(insert(margins), numbered)
