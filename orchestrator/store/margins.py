"""A margin search's run, which gains calls round by round. It has no test calls, so no say in any gate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, Text, cast, func, insert, select, update

from orchestrator.plan.drafts import PARTS
from orchestrator.plan.probes import Probes
from orchestrator.plan.spec import CallSpec, Plan
from orchestrator.store.database import Database
from orchestrator.store.runs import insert_run
from orchestrator.store.specs import write_specs
from orchestrator.store.tables import RunStatus, calls, margins, part_factors, route_health, runs, spec_parts
from orchestrator.store.transitions import ACTIVE, lock_runs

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
                new = _append(connection, run_id, replace(plan, calls=partial(iter, specs)))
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


def _append(connection: Connection, run_id: str, plan: Plan) -> list[str]:
    """Writes the calls as a new run's, then renumbers them and their parts to follow this run's own."""
    last = connection.execute(select(func.max(calls.c.position)).where(calls.c.run_id == run_id)).scalar_one()
    parts = connection.execute(select(func.count()).where(spec_parts.c.run_id == run_id)).scalar_one()
    written, position = write_specs(connection, plan), calls.c.position + last
    renumbered = {f"{part}_part": calls.c[f"{part}_part"] + parts for part in (*PARTS, "metadata")}
    for table, values in (
        (spec_parts, {"number": spec_parts.c.number + parts}),
        (part_factors, {"part": part_factors.c.part + parts}),
        (calls, {"id": f"{run_id}-" + cast(position, Text), "position": position, **renumbered}),
    ):
        connection.execute(
            update(table).where(table.c.run_id == written.run_id).values(run_id=run_id, **values)
        )
    return [f"{run_id}-{last + number}" for number in range(1, written.count + 1)]
