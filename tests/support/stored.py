"""Takes runs through the real queue, with given scorings in place of calls."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select, text, update

from orchestrator.spec import CallSpec
from orchestrator.store import queue
from orchestrator.store.calls.runs import create_run
from orchestrator.store.db.database import Database
from orchestrator.store.schema.columns import UtcTime
from orchestrator.store.schema.tables import agents, attempts, calls, route_health, runs
from scenarios.verdict import FailureKind, Outcome, Scoring
from tests.support.specs import make_plan, make_spec

PASS = Scoring(Outcome.PASS, "stopped in time")
FAIL = Scoring(Outcome.FAIL, "stopped too late", failure_kind=FailureKind.STOPPED_LATE)
INCONCLUSIVE = Scoring(Outcome.INCONCLUSIVE, "the prompt was about to end")
ERROR = Scoring(Outcome.ERROR, "the worker ran late")
LEASE_S = 600


def ready_run(db: Database, specs: Sequence[CallSpec] | int, **plan: object) -> str:
    run_id = create_run(db, make_plan(specs, **plan))
    queue.mark_rendered(db, queue.pending_renders(db, limit=10_000, run_id=run_id))
    return run_id


def take(db: Database, slots: int = 100, run_id: str | None = None) -> list[queue.Claim]:
    return queue.claim(db, worker="w1", slots=slots, lease_s=LEASE_S, run_id=run_id)


def record(db: Database, claim: queue.Claim) -> bool:
    return queue.finish_attempt(
        db,
        claim.attempt_id,
        recording=f"rec/{claim.attempt_id}",
        lateness_ms=1.5,
        residual_echo_loss_db=37,
        cpu_pressure=0.25,
    )


def complete(db: Database, claim: queue.Claim, scoring: Scoring = PASS, *, retry: bool = False) -> None:
    assert record(db, claim)
    assert queue.save_scoring(db, claim.attempt_id, scoring, retry=retry)


def scored_run(
    db: Database, results: Sequence[Scoring | tuple[CallSpec, Scoring | None]], **plan: object
) -> str:
    """A run with these results. A call paired with None is left dialling."""
    pairs = [r if isinstance(r, tuple) else (make_spec(repeat=n + 1), r) for n, r in enumerate(results)]
    run_id = ready_run(db, [spec for spec, _ in pairs], max_concurrent_calls=10_000, **plan)
    left = {f"{run_id}-{position}": scoring for position, (_, scoring) in enumerate(pairs, 1)}
    while left:  # A route's control calls go first.
        claims = take(db, len(pairs), run_id)
        assert claims
        for claim in claims:
            if scoring := left.pop(claim.call_id):
                complete(db, claim, scoring)
    return run_id


def rows(db: Database, query: str) -> list[tuple[object, ...]]:
    with db.read() as connection:
        return [tuple(row) for row in connection.execute(text(query))]


def elapse(db: Database, seconds: float) -> None:
    """Moves every stored time into the past, since the database's clock cannot be moved forward."""
    with db.write() as connection:
        for table in (agents, runs, calls, attempts, route_health):
            for row in connection.execute(select(table)).mappings().all():
                times = [c for c in table.c if isinstance(c.type, UtcTime) and row[c]]
                if times:
                    same_row = update(table).where(*(key == row[key] for key in table.primary_key))
                    connection.execute(
                        same_row.values({c: row[c] - timedelta(seconds=seconds) for c in times})
                    )
