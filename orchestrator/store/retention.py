"""Which runs have kept their audio long enough."""

from datetime import timedelta

from sqlalchemy import select, update

from orchestrator.store.database import Database, clock
from orchestrator.store.tables import AttemptStatus, attempts, calls, runs
from orchestrator.store.timelines import forget_words
from orchestrator.store.traces import forget_traces
from orchestrator.store.webhooks import RUN_HAS_ENDED


def runs_with_old_audio(db: Database, keep_days: float) -> list[str]:
    with db.read() as connection:
        old = runs.c.finished_at < clock(connection) - timedelta(days=keep_days)
        query = select(runs.c.id).where(RUN_HAS_ENDED, old, runs.c.audio_removed_at.is_(None))
        return list(connection.scalars(query.order_by(runs.c.number)))


def forget_audio(db: Database, run_id: str) -> None:
    # No worker writes to a run that has ended, so its agent's lock is left to the runs that are live.
    with db.write() as connection:
        first = update(runs).where(runs.c.id == run_id, runs.c.audio_removed_at.is_(None))
        if not connection.execute(first.values(audio_removed_at=clock(connection))).rowcount:
            return
        connection.execute(update(calls).where(calls.c.run_id == run_id).values(recording=None))
        # Attempts are indexed by status first.
        of_run = attempts.c.status.in_(list(AttemptStatus)) & (attempts.c.run_id == run_id)
        connection.execute(update(attempts).where(of_run).values(recording=None))
        forget_traces(connection, run_id)
        forget_words(connection, run_id)
