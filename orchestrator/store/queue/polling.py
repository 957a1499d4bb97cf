"""Shares a poll for work between the runs that have some."""

from collections.abc import Callable, Sequence
from itertools import islice, zip_longest

from sqlalchemy import ColumnElement, Connection, Select, select

from orchestrator.store.database import Database
from orchestrator.store.tables import runs
from orchestrator.store.transitions import ACTIVE

# Smallest first, for when there are more runs than a poll takes items.
_UNFINISHED = select(runs.c.id).where(runs.c.unfinished > 0, ~runs.c.local).order_by(runs.c.unfinished)


def has_active_runs(db: Database) -> bool:
    """Whether the service has calls that it may yet have to dial."""
    with db.read() as connection:
        return connection.scalar(_UNFINISHED.where(runs.c.status.in_(ACTIVE)).limit(1)) is not None


def runs_where(*conditions: ColumnElement[bool]) -> Select[str]:
    return _UNFINISHED.where(*conditions)


def poll(
    db: Database,
    likely: Select[str],
    pending: Callable[[Connection, str], Sequence[str]],
    limit: int,
    run_id: str | None,
) -> list[str]:
    """Takes from each `likely` run in turn, so that a small one does not wait behind a large one."""
    if limit <= 0:
        return []
    with db.read() as connection:
        run_ids = connection.scalars(likely).all() if run_id is None else [run_id]
        queues = [*islice(filter(None, (pending(connection, each) for each in run_ids)), limit)]
    return [item for turn in zip_longest(*queues) for item in turn if item is not None][:limit]
