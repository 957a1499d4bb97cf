"""Finds the attempt that a span means when it gives only its call's id."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from orchestrator.store.database import Database, clock
from orchestrator.store.tables import AttemptStatus, attempts, traces

# How far the agent's clock may be from the database's.
_CLOCK_MS = 500


class Dialled(NamedTuple):
    attempt_id: str
    start_ms: float
    end_ms: float
    is_open: bool
    """Whether it still takes spans."""


def dialled_attempts(db: Database, call_id: str) -> list[Dialled]:
    """Those that may have reached the agent, in order."""
    query = (
        select(attempts.c.id, attempts.c.started_at, attempts.c.ended_at, traces.c.expires_at)
        .join_from(attempts, traces, traces.c.attempt_id == attempts.c.id)
        .where(attempts.c.call_id == call_id, attempts.c.status != AttemptStatus.UNREACHABLE)
        .order_by(attempts.c.number)
    )
    with db.read() as connection:
        now = clock(connection)
        return [
            Dialled(
                id_, 1000 * start.timestamp(), 1000 * end.timestamp() if end else math.inf, expires_at > now
            )
            for id_, start, end, expires_at in connection.execute(query)
        ]


def attempt_during(dialled: Sequence[Dialled], unix_ms: float) -> str | None:
    """An only attempt needs no clock. Of several, none is guessed at if the time fits none."""
    if len(dialled) > 1:
        dialled = [
            each for each in dialled if each.start_ms - _CLOCK_MS <= unix_ms <= each.end_ms + _CLOCK_MS
        ]
    return dialled[-1].attempt_id if dialled and dialled[-1].is_open else None
