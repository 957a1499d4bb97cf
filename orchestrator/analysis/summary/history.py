"""An agent's runs over time, and what was configured differently from each to the next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import measured_in, of_run, value_text
from orchestrator.analysis.cache import Kept
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.changes import Change, changes_between, describer
from orchestrator.analysis.compare.comparison import timing
from orchestrator.analysis.compare.stability import RUNS_LOOKED_BACK, Stability, find_stability, runs_read
from orchestrator.analysis.estimates import Latency, Rate, latency_of, rate_of
from orchestrator.analysis.summary.figures import sort_key
from orchestrator.spec import Scalar
from orchestrator.store.calls.transitions import ACTIVE, AnyRow
from orchestrator.store.schema.tables import calls, runs

_NAMES = ("scenario", "persona", "preset", "route")
_CHOICES = 100
_Configuration = dict[str, list[str]]

_kept_runs, _kept_cells = Kept(10 * RUNS_LOOKED_BACK), Kept(4)


@dataclass(frozen=True)
class Sweep:
    run_id: str
    name: str
    at: datetime
    status: str
    passes: Rate
    stop_ms: Latency
    changes: list[Change[list[str]]]
    """From the run before it in this history. Each side holds every value that its run used."""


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
    describe = describer(connection, run_id)
    groups = calls.c[
        (*_NAMES, "kind", "agent_part", "route_part", "settings_part", "limits_part", "persona_part")
    ]
    # Each text case has a script of its own, and they differ in nothing that is described.
    query = select(*groups, func.min(calls.c.script_part).label("script_part")).where(of_run(run_id))
    for row in connection.execute(query.group_by(*groups)).mappings():
        for name, value in ({name: row[name] for name in _NAMES} | describe(row)).items():
            values[name].add(sort_key(value))
    return {name: [value_text(key[-1]) for key in sorted(keys)] for name, keys in values.items()}


def _changes(before: _Configuration, after: _Configuration) -> list[Change[list[str]]]:
    """A scenario, persona or route that came or went is one change, and not one for each of its fields."""
    moved = tuple(
        f"{part}.{name}." for part in _NAMES for name in {*before.get(part, ())} ^ {*after.get(part, ())}
    )
    return [c for c in changes_between(before, after, [value_text(None)]) if not c.name.startswith(moved)]
