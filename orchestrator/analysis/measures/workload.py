"""How much the service has done and has yet to do, across all runs."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from sqlalchemy import func, select

from orchestrator.store.calls.transitions import ACTIVE, OUTCOME_COUNTS
from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import AttemptStatus, CallState, attempts, calls, runs

_RECENT = timedelta(minutes=5)
_PERCENTILES = (50, 99, 100)
_QUEUES = {"render": CallState.PLANNED, "call": CallState.READY, "score": CallState.RECORDED}


@dataclass(frozen=True)
class Workload:
    outcomes: dict[str, int]
    queues: dict[str, int]
    """Local runs are left out, since no worker of the service would take them."""
    live: int
    attempts: dict[str, int]
    lateness_ms: dict[int, float]
    """By percentile, over the attempts that ended recently. Empty if none did."""


def read_workload(db: Database) -> Workload:
    with db.read() as connection:
        now = clock(connection)
        sums = connection.execute(select(*map(func.sum, OUTCOME_COUNTS.values()))).one()
        served = select(runs.c.id).where(runs.c.unfinished > 0, ~runs.c.local)
        # A cancelled run's recordings are still scored, and nothing else of it is done.
        active = calls.c.run_id.in_(served.where(runs.c.status.in_(ACTIVE)))
        waiting = select(calls.c.state, func.count()).where(
            calls.c.run_id.in_(served),
            calls.c.state.in_(_QUEUES.values()),
            active | (calls.c.state == CallState.RECORDED),
        )
        states = dict(connection.execute(waiting.group_by(calls.c.state)).all())
        by_status = select(attempts.c.status, func.count()).group_by(attempts.c.status)
        statuses = dict(connection.execute(by_status).all())
        live = select(func.count()).where(
            attempts.c.status == AttemptStatus.LIVE, attempts.c.lease_until > now
        )
        # Naming statuses and runs lets the index skip all older attempts.
        recent_runs = select(runs.c.id).where((runs.c.unfinished > 0) | (runs.c.finished_at > now - _RECENT))
        recent = select(attempts.c.lateness_ms).where(
            attempts.c.status.in_((AttemptStatus.RECORDED, AttemptStatus.SCORED)),
            attempts.c.run_id.in_(recent_runs),
            attempts.c.ended_at > now - _RECENT,
            attempts.c.lateness_ms.is_not(None),
        )
        late_ms = np.array(connection.scalars(recent).all())
        return Workload(
            outcomes={outcome: total or 0 for outcome, total in zip(OUTCOME_COUNTS, sums, strict=True)},
            queues={queue: states.get(state, 0) for queue, state in _QUEUES.items()},
            live=connection.execute(live).scalar_one(),
            attempts={status: statuses.get(status, 0) for status in AttemptStatus},
            lateness_ms={
                p: float(np.percentile(late_ms, p, method="inverted_cdf"))
                for p in _PERCENTILES
                if late_ms.size
            },
        )
