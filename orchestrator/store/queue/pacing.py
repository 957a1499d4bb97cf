"""Keeps the calls that are started on an agent within its `max_calls_per_s`, over all runs and workers."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, select, update

from orchestrator.store.calls.transitions import Locked
from orchestrator.store.schema.tables import agents

# Workers ask only so often, so a high rate is met in small batches.
_BATCH_S = 0.1
# Calls take unequal times to reach the wire, and two must not arrive closer than the rate allows.
_MARGIN = 1.1


def gap_s(calls_per_s: float | None) -> float:
    """From the start of one call to that of the next."""
    return _MARGIN / calls_per_s if calls_per_s else 0


def may_start(connection: Connection, now: datetime, agent: str, calls_per_s: float) -> int:
    """A quiet spell earns no burst."""
    next_at = connection.scalar(select(agents.c.next_call_at).where(agents.c.name == agent))
    return 0 if next_at and now < next_at else max(1, int(calls_per_s * _BATCH_S))


def note_started(locked: Locked, agent: str, count: int, calls_per_s: float) -> None:
    row = agents.c.name == agent
    from_at = max(
        locked.connection.scalar(select(agents.c.next_call_at).where(row)) or locked.now, locked.now
    )
    next_at = from_at + timedelta(seconds=count * gap_s(calls_per_s))
    locked.connection.execute(update(agents).where(row).values(next_call_at=next_at))
