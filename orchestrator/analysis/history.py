"""An agent's runs over time, and what was configured differently from each to the next."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import measured_in, of_run, value_text
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.compare import timing
from orchestrator.analysis.estimates import Latency, Rate, latency_of, rate_of
from orchestrator.analysis.kept import Kept
from orchestrator.analysis.stability import RUNS_LOOKED_BACK, Stability, find_stability, runs_read
from orchestrator.analysis.summary import sort_key
from orchestrator.plan.spec import Scalar
from orchestrator.store.tables import calls, runs, spec_parts
from orchestrator.store.transitions import ACTIVE, AnyRow

_NAMES = ("scenario", "persona", "preset", "route")
_CHOICES = 100
_Configuration = dict[str, list[str]]

_kept_runs, _kept_cells = Kept(10 * RUNS_LOOKED_BACK), Kept(4)


@dataclass(frozen=True)
class Changed:
    """Each side holds every value that its run used."""

    name: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True)
class Sweep:
    run_id: str
    name: str
    at: datetime
    status: str
    passes: Rate
    stop_ms: Latency
    changes: list[Changed]
    """From the run before it in this history."""


@dataclass(frozen=True)
class History:
    sweeps: list[Sweep]
    """The latest runs that have ended, oldest first."""
    stability: Stability | None
    """For a schedule, the cells of its latest judged run, followed back through all its agent's runs."""


def agents_with_runs(connection: Connection) -> dict[str, int]:
    """With the number of runs of each, the most recently tested first."""
    query = select(runs.c.agent, func.count()).where(runs.c.total > 0).group_by(runs.c.agent)
    return dict(connection.execute(query.order_by(func.max(runs.c.number).desc())).all())


def runs_to_compare(connection: Connection, including: Sequence[str]) -> Sequence[AnyRow]:
    """The latest with judged calls, newest first."""
    judged = select(runs.c.id).where(runs.c.passed + runs.c.failed > 0).order_by(runs.c.number.desc())
    wanted = [*connection.scalars(judged.limit(_CHOICES)), *including]
    query = select(*runs.c["id", "name", "agent", "created_at"]).where(runs.c.id.in_(wanted))
    return connection.execute(query.order_by(runs.c.number.desc())).all()


def read_history(connection: Connection, *, agent: str | None, schedule_id: str | None) -> History:
    query = select(*runs.c["id", "name", "created_at", "status", "passed", "failed"])
    query = query.where(runs.c.total > 0, runs.c.status.not_in(ACTIVE))
    for column, wanted in ((runs.c.agent, agent), (runs.c.schedule_id, schedule_id)):
        query = query if wanted is None else query.where(column == wanted)
    sweeps: list[Sweep] = []
    before = None
    for run in connection.execute(query.order_by(runs.c.number.desc()).limit(RUNS_LOOKED_BACK)).all()[::-1]:
        stop_ms, now = _kept_runs.get(connection, [run.id], None, partial(_of_one_run, connection, run.id))
        passes = rate_of(run.passed, run.passed + run.failed)
        changes = _changes(before or now, now)
        sweeps.append(Sweep(run.id, run.name, run.created_at, run.status, passes, stop_ms, changes))
        before = now
    if not (judged := [sweep for sweep in sweeps if sweep.passes.of]):
        return History(sweeps, None)
    scope = Scope(judged[-1].run_id) if schedule_id else Scope(agent=agent, since=sweeps[0].at)
    run_ids = [run_id for run_id, _ in runs_read(connection, scope)]
    cells = _kept_cells.get(connection, run_ids, scope, partial(find_stability, connection, scope))
    return History(sweeps, cells)


def _of_one_run(connection: Connection, run_id: str) -> tuple[Latency, _Configuration]:
    stops = connection.scalars(select(timing("stop_ms")).where(measured_in(run_id))).all()
    return latency_of(np.array(stops, np.float64)), _configuration(connection, run_id)


def _configuration(connection: Connection, run_id: str) -> _Configuration:
    values: dict[str, set[tuple[int, Scalar | None]]] = defaultdict(set)
    for row in connection.execute(select(*(calls.c[n] for n in _NAMES)).where(of_run(run_id)).distinct()):
        for name, value in zip(_NAMES, row, strict=True):
            values[name].add(sort_key(value))
    for part in ("agent", "settings", "limits"):
        used = select(calls.c[f"{part}_part"]).where(of_run(run_id))
        bodies = select(spec_parts.c.body).where(spec_parts.c.run_id == run_id, spec_parts.c.number.in_(used))
        for body in map(json.loads, connection.scalars(bodies)):
            if part == "agent":
                flat = {"agent_version": body["version"], **_under("metadata", body["metadata"])}
            elif part == "settings":
                flat = _under("settings", body.pop("custom")) | body
            else:
                flat = _under("limits", body)
            for name, value in flat.items():
                values[name].add(sort_key(value))
    return {name: [value_text(key[-1]) for key in sorted(keys)] for name, keys in values.items()}


def _under(prefix: str, values: dict[str, Scalar | None]) -> dict[str, Scalar | None]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _changes(before: _Configuration, after: _Configuration) -> list[Changed]:
    unset = [value_text(None)]
    every = (Changed(n, before.get(n, unset), after.get(n, unset)) for n in sorted({*before, *after}))
    return [each for each in every if each.before != each.after]
