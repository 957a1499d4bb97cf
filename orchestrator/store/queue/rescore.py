"""A further scoring of calls that are done. Earlier scorings are kept, and the newest counts."""

from dataclasses import dataclass

from sqlalchemy import select, update

from orchestrator.store.calls.transitions import OUTCOME_COUNTS, lock_runs, runs_of_attempts
from orchestrator.store.db.database import Database
from orchestrator.store.queue import Learnt, add_scoring, keep_profile
from orchestrator.store.schema.tables import AttemptStatus, CallState, attempts, calls, runs
from scenarios.verdict import Outcome, Scoring


@dataclass(frozen=True)
class ScoredCall:
    call_id: str
    attempt_id: str
    purpose: str
    scenario: str
    outcome: str
    failure_kind: str | None


def scored_calls(db: Database, run_id: str) -> list[ScoredCall]:
    """Those whose last attempt was judged, in dialling order: control calls come before those they serve."""
    query = (
        select(*calls.c["id", "attempt_id", "purpose", "scenario", "outcome", "failure_kind"])
        .join_from(calls, attempts, attempts.c.id == calls.c.attempt_id)
        .where(calls.c.run_id == run_id, calls.c.state == CallState.DONE)
        .where(attempts.c.status == AttemptStatus.SCORED, calls.c.kind != "recording")
        .order_by(calls.c.position)
    )
    with db.read() as connection:
        return [ScoredCall(*row) for row in connection.execute(query)]


def save_rescoring(db: Database, attempt_id: str, scoring: Scoring, learnt: Learnt | None = None) -> None:
    """Takes an attempt of `scored_calls`. An error dials nothing. Raises ProfileOutdated."""
    with lock_runs(db, runs_of_attempts([attempt_id])) as locked:
        (attempt,) = locked.attempts([attempt_id], AttemptStatus.SCORED)
        if learnt:
            keep_profile(locked, attempt, scoring.outcome, learnt)
        # Read under the lock, as another rescore may have changed it.
        purpose, before = locked.connection.execute(
            select(calls.c.purpose, calls.c.outcome).where(calls.c.id == attempt.call_id)
        ).one()
        locked.set_call(attempt, outcome=scoring.outcome, **add_scoring(locked, attempt_id, scoring))
        locked.set_attempt(attempt, outcome=scoring.outcome, reason=scoring.reason)
        if purpose == "test" and before != scoring.outcome:
            old, new = OUTCOME_COUNTS[Outcome(before)], OUTCOME_COUNTS[scoring.outcome]
            counts = update(runs).where(runs.c.id == attempt.run_id).values({old: old - 1, new: new + 1})
            locked.connection.execute(counts)
