"""Whether each cell is stable, flaky or broken across an agent's runs, since when, and what changed then."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Literal, get_args

from sqlalchemy import ColumnElement, Connection, func, select

from orchestrator.analysis.axes import comparable, of_run, run_axes
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.changes import Change, changes_between, describer
from orchestrator.analysis.estimates import Rate, is_common, is_rare, rate_of
from orchestrator.spec import Scalar
from orchestrator.store.schema.tables import calls, runs
from presets.model import Conditions
from scenarios.verdict import Outcome

Status = Literal["broken", "flaky", "stable", "too-few-calls"]
RUNS_LOOKED_BACK = 50
_BROKEN_RATE, _BROKEN_AT_LEAST = 0.9, 0.5
# How many times better a change must explain the history than one steady rate does.
_EVIDENCE = 20
_NAMES = ("scenario", "persona", "preset", "route")
_PARTS = calls.c["agent_part", "route_part", "settings_part", "limits_part", "persona_part"]
_Values = dict[str, Scalar | None]


@dataclass(frozen=True)
class Onset:
    """The run in which a cell's failure rate last moved."""

    run_id: str
    at: datetime
    previous_run_id: str
    status_before: Status
    failures_before: Rate
    changes: list[Change[Scalar | None]]


@dataclass(frozen=True)
class Cell:
    """A new axis starts new cells, with no history. With few calls in a run, `began` may be dated late."""

    factors: _Values
    status: Status
    failures: Rate
    """Since `began`, or else in all its runs."""
    runs: int
    first_run_id: str
    began: Onset | None
    listen: str | None
    """A call that failed, from the latest run that has one."""


@dataclass(frozen=True)
class Stability:
    runs: int
    counts: dict[Status, int]
    cells: list[Cell]
    """Worst first."""


@dataclass
class _Visit:
    """One cell in one run."""

    run_id: str
    at: datetime
    configuration: _Values = field(repr=False)
    failed: int = 0
    judged: int = 0
    listen: str | None = None


def find_stability(connection: Connection, scope: Scope) -> Stability:
    """A run's cells are followed back through its agent's earlier runs. A span's are kept to the span."""
    judged: list[ColumnElement[bool]] = [calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))]
    judged += [calls.c.started_at >= scope.since] if scope.since else []
    judged += [calls.c.started_at < scope.until] if scope.until else []
    histories: dict[str, list[_Visit]] = defaultdict(list)
    for run_id, at in runs_read(connection, scope):
        for key, visit in _visits(connection, run_id, at, judged).items():
            histories[key].append(visit)
    shown = {key: visits for key, visits in histories.items() if scope.run_id in (None, visits[-1].run_id)}
    cells = [_cell(json.loads(key), visits) for key, visits in sorted(shown.items())]
    order = get_args(Status)
    cells.sort(key=lambda cell: (order.index(cell.status), not cell.began, -(cell.failures.rate or 0)))
    counts = Counter(cell.status for cell in cells)
    run_count = len({visit.run_id for visits in shown.values() for visit in visits})
    return Stability(run_count, {status: counts[status] for status in order}, cells)


def runs_read(connection: Connection, scope: Scope) -> list[tuple[str, datetime]]:
    """Oldest first."""
    query = select(runs.c.id, runs.c.started_at).where(runs.c.passed + runs.c.failed > 0)
    if scope.run_id:
        last = connection.execute(select(runs.c.agent, runs.c.number).where(runs.c.id == scope.run_id)).one()
        query = query.where(runs.c.agent == last.agent, runs.c.number <= last.number).limit(RUNS_LOOKED_BACK)
    if scope.agent is not None:
        query = query.where(runs.c.agent == scope.agent)
    if scope.since:
        query = query.where(runs.c.finished_at.is_(None) | (runs.c.finished_at >= scope.since))
    if scope.until:
        query = query.where(runs.c.started_at < scope.until)
    return [(id_, at) for id_, at in connection.execute(query.order_by(runs.c.number.desc()))][::-1]


def _visits(
    connection: Connection, run_id: str, at: datetime, judged: Sequence[ColumnElement[bool]]
) -> dict[str, _Visit]:
    """What the run sweeps tells its cells apart. What it holds constant is their configuration."""
    path = [axis.name for axis in run_axes(connection, run_id) if axis.name in Conditions.model_fields]
    names = (*_NAMES, *path)
    groups = *_PARTS, *map(comparable, calls.c[names])
    failed = calls.c.outcome == Outcome.FAIL
    counts = (func.count().filter(failed, *judged), func.count().filter(*judged))
    example = func.min(calls.c.id).filter(failed, *judged)
    # Each text case has a script of its own, and they differ in nothing that is described.
    script = func.min(calls.c.script_part).label("script_part")
    query = select(*counts, example, script, *groups).where(of_run(run_id)).group_by(*groups)
    rows, describe = connection.execute(query).all(), describer(connection, run_id)
    configurations = [describe(row._mapping) for row in rows]
    swept = _swept(configurations)
    visits: dict[str, _Visit] = {}
    for row, configuration in zip(rows, configurations, strict=True):
        failures, count, listen = row[:3]
        if count:
            factors = {n: getattr(row, n) for n in names} | {n: configuration.get(n) for n in swept}
            visit = visits.setdefault(json.dumps(factors), _Visit(run_id, at, configuration))
            visit.failed += failures
            visit.judged += count
            visit.listen = visit.listen or listen
    return visits


def _swept(configurations: Sequence[_Values]) -> list[str]:
    # These differ only as the cell's names do.
    implied = "limits.", "route.", "scenario.", "persona."
    names = {name for each in configurations for name in each if not name.startswith(implied)}
    return sorted(name for name in names if len({repr(each.get(name)) for each in configurations}) > 1)


def _cell(factors: _Values, visits: list[_Visit]) -> Cell:
    start = _last_change(visits)
    now, began = visits[start:], None
    if start:
        previous, first = visits[start - 1], now[0]
        before = visits[_last_change(visits[:start]) : start]
        changes = changes_between(previous.configuration, first.configuration, None)
        began = Onset(first.run_id, first.at, previous.run_id, _status(before), _failures(before), changes)
    listen = next((visit.listen for visit in reversed(now) if visit.listen), None)
    return Cell(factors, _status(now), _failures(now), len(now), now[0].run_id, began, listen)


def _failures(visits: Sequence[_Visit]) -> Rate:
    return rate_of(sum(visit.failed for visit in visits), sum(visit.judged for visit in visits))


def _status(visits: Sequence[_Visit]) -> Status:
    failures = _failures(visits)
    assert failures.interval
    if failures.count / failures.of >= _BROKEN_RATE:
        return "broken" if failures.interval[0] > _BROKEN_AT_LEAST else "too-few-calls"
    if is_common(failures):
        # Runs that all pass and then all fail may be a break that is not yet proven.
        stretches = [rate for rate, _ in groupby(visit.failed / visit.judged for visit in visits)]
        return "too-few-calls" if sorted(stretches) == [0, 1] else "flaky"
    return "stable" if is_rare(failures) else "too-few-calls"


def _last_change(visits: Sequence[_Visit]) -> int:
    """The index from which the failure rate has been steady."""
    start = 0
    while split := _best_split(visits[start:]):
        start += split
    return start


def _best_split(visits: Sequence[_Visit]) -> int:
    """By the Bayes factor of one change, at any run, against none. 0 if the evidence falls short."""
    failed, judged = sum(visit.failed for visit in visits), sum(visit.judged for visit in visits)
    if len(visits) < 2 or failed in (0, judged):
        return 0
    scores, early_failed, early = [], 0, 0
    for visit in visits[:-1]:
        early_failed, early = early_failed + visit.failed, early + visit.judged
        scores.append(
            _log_evidence(early_failed, early) + _log_evidence(failed - early_failed, judged - early)
        )
    best = max(scores)
    mean = best + math.log(sum(math.exp(score - best) for score in scores) / len(scores))
    return scores.index(best) + 1 if mean - _log_evidence(failed, judged) > math.log(_EVIDENCE) else 0


def _log_evidence(failed: int, judged: int) -> float:
    """The chance of these results at one unknown rate, under Jeffreys' prior."""
    passed = judged - failed
    return math.lgamma(failed + 0.5) + math.lgamma(passed + 0.5) - math.lgamma(judged + 1) - math.log(math.pi)
