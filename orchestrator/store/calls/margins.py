"""A margin search's run, which gains calls round by round. It has no test calls, so no say in any gate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import insert, select, update

from orchestrator.plan.probes import Probes
from orchestrator.spec import CallSpec, Plan
from orchestrator.store.calls.runs import insert_run
from orchestrator.store.calls.specs import append_specs
from orchestrator.store.calls.transitions import ACTIVE, lock_runs
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import RunStatus, margins, route_health, runs

HOLD = 1
"""Counted among the run's unfinished calls, so that it does not finish between rounds."""


def open_search(db: Database, probes: Probes, result: Mapping[str, object]) -> str:
    """Stores a local run with its control calls, and a margin for each cell. Returns the run's id."""
    span = {"factor": probes.factor, "minimum": probes.span.minimum, "maximum": probes.span.maximum}
    with db.write() as connection:
        run_id = insert_run(connection, replace(probes.plan, webhook=None))
        held = update(runs).values(local=True, unfinished=runs.c.unfinished + HOLD)
        connection.execute(held.where(runs.c.id == run_id))
        connection.execute(
            insert(margins).values(run_id=run_id, call_ids=[], result=result, **span),
            [{"number": number, "cell": cell} for number, cell in enumerate(probes.cells)],
        )
    return run_id


def add_probes(db: Database, run_id: str, plan: Plan, by_margin: Mapping[int, Sequence[CallSpec]]) -> int:
    """Returns how many it queued: none in a run that has ended, or on a route that was given up."""
    with lock_runs(db, [run_id]) as locked:
        connection, added = locked.connection, 0
        if connection.scalar(select(runs.c.status).where(runs.c.id == run_id)) not in ACTIVE:
            return 0
        of_run = select(route_health.c.route).where(route_health.c.run_id == run_id)
        answering = set(connection.scalars(of_run.where(route_health.c.given_up.is_(None))))
        for number, specs in by_margin.items():
            if specs and specs[0].route.name in answering:
                new = append_specs(connection, replace(plan, calls=partial(iter, specs)), run_id)
                row = margins.c.run_id == run_id, margins.c.number == number
                earlier = connection.execute(select(margins.c.call_ids).where(*row)).scalar_one()
                connection.execute(update(margins).where(*row).values(call_ids=earlier + new))
                added += len(new)
        connection.execute(
            update(runs).where(runs.c.id == run_id).values(unfinished=runs.c.unfinished + added)
        )
    return added


def save_results(db: Database, run_id: str, results: Mapping[int, Mapping[str, object]]) -> None:
    with db.write() as connection:
        for number, result in results.items():
            row = update(margins).where(margins.c.run_id == run_id, margins.c.number == number)
            connection.execute(row.values(result=result))


def close_search(db: Database, run_id: str) -> None:
    """Finishes the run, unless it was cancelled or still has calls to place."""
    with lock_runs(db, [run_id]) as locked:
        idle = update(runs).where(runs.c.id == run_id, runs.c.status.in_(ACTIVE), runs.c.unfinished == HOLD)
        locked.connection.execute(
            idle.values(unfinished=0, status=RunStatus.FINISHED, finished_at=locked.now)
        )
