"""A run's results in figures, overall and by each axis value."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, case, func, select

from orchestrator.analysis.axes import Axis, of_run, run_axes
from orchestrator.analysis.reasons import Reason, commonest_reasons
from orchestrator.plan.spec import Scalar
from orchestrator.store.database import Database
from orchestrator.store.runs import read_run
from orchestrator.store.tables import calls
from scenarios.verdict import Outcome

_Z = NormalDist().inv_cdf(0.975)
_REASONS_PER_OUTCOME = 3


@dataclass(frozen=True)
class Latency:
    count: int
    p50: float | None
    p95: float | None


@dataclass(frozen=True)
class Figures:
    calls: int
    passed: int
    failed: int
    inconclusive: int
    errors: int
    not_run: int
    pass_rate: float | None
    pass_rate_interval: tuple[float, float] | None
    failures: dict[str, int]
    """By kind, commonest first."""
    stop_ms: Latency
    reply_ms: Latency


@dataclass(frozen=True)
class Summary:
    overall: Figures
    by_axis: dict[str, list[tuple[Scalar | None, Figures]]]
    reasons: list[Reason]


@dataclass(frozen=True)
class FailedCall:
    call_id: str
    scenario: str
    persona: str
    preset: str
    failure_kind: str
    reason: str


def summarise_run(db: Database, run_id: str) -> Summary:
    with db.read() as connection:
        return summarise(connection, read_run(connection, run_id).id)


def summarise(connection: Connection, run_id: str) -> Summary:
    axes = run_axes(connection, run_id)
    results = _Results(connection, run_id, axes)
    by_axis = {axis.name: results.by_value(axis) for axis in axes}
    overall = results.figures(np.arange(len(results.stop_ms)))
    reasons = [
        reason
        for outcome, any_ in ((Outcome.INCONCLUSIVE, overall.inconclusive), (Outcome.ERROR, overall.errors))
        if any_
        for reason in commonest_reasons(
            connection, of_run(run_id), calls.c.outcome == outcome, limit=_REASONS_PER_OUTCOME
        )
    ]
    return Summary(overall, {name: values for name, values in by_axis.items() if values}, reasons)


def failed_calls(db: Database, run_id: str, *, limit: int) -> list[FailedCall]:
    """Examples to listen to, with one of every kind before a second of any."""
    turn = func.row_number().over(partition_by=calls.c.failure_kind, order_by=calls.c.position)
    shown = calls.c["id", "scenario", "persona", "preset", "failure_kind", "reason"]
    failed = select(*shown).where(of_run(run_id), calls.c.outcome == Outcome.FAIL)
    with db.read() as connection:
        return [
            FailedCall(*row)
            for row in connection.execute(failed.order_by(turn, calls.c.position).limit(limit))
        ]


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%. Written out because importing scipy.stats takes longer than summarising most runs."""
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return middle - half if successes else 0.0, middle + half if successes < trials else 1.0


class _Results:
    """A run's calls as arrays, with each column's values numbered, so that a million fit in memory."""

    def __init__(self, connection: Connection, run_id: str, axes: list[Axis]) -> None:
        names = [*dict.fromkeys(axis.column.name for axis in axes), "outcome", "failure_kind"]
        numbering: dict[str, dict[Any, int]] = {name: defaultdict(count().__next__) for name in names}
        stop_ms = case((calls.c.talked_on, math.inf), else_=calls.c.stop_ms)
        query = select(stop_ms, calls.c.reply_ms, *(calls.c[name] for name in names)).where(of_run(run_id))
        measures = [np.empty((2, 0))]
        codes = [np.empty((len(names), 0), np.int32)]
        for rows in connection.execute(query.execution_options(yield_per=10_000)).partitions():
            stops, replies, *columns = zip(*rows, strict=True)
            measures.append(np.array([stops, replies], np.float64))
            numbered = zip(numbering.values(), columns, strict=True)
            codes.append(
                np.array([[*map(known.__getitem__, column)] for known, column in numbered], np.int32)
            )
        self._values = {name: list(known) for name, known in numbering.items()}
        self._codes = dict(zip(names, np.hstack(codes), strict=True))
        measured = np.hstack(measures)
        # What we measured while we ourselves ran late says nothing about the agent.
        measured[:, self._codes["outcome"] == numbering["outcome"].get(Outcome.ERROR, -1)] = np.nan
        self.stop_ms, self.reply_ms = measured

    def by_value(self, axis: Axis) -> list[tuple[Scalar | None, Figures]]:
        """Empty unless the axis varies."""
        keys = [_sort_key(axis.value(stored)) for stored in self._values[axis.column.name]]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        if len(ranks) < 2:
            return []
        rank_of_call = np.array([ranks[key] for key in keys])[self._codes[axis.column.name]]
        groups = np.split(np.argsort(rank_of_call, kind="stable"), np.cumsum(np.bincount(rank_of_call))[:-1])
        return [(key[-1], self.figures(group)) for key, group in zip(ranks, groups, strict=True)]

    def figures(self, rows: NDArray[np.intp]) -> Figures:
        outcomes, kinds = self._counts("outcome", rows), self._counts("failure_kind", rows)
        passed, failed = outcomes[Outcome.PASS], outcomes[Outcome.FAIL]
        return Figures(
            calls=len(rows),
            passed=passed,
            failed=failed,
            inconclusive=outcomes[Outcome.INCONCLUSIVE],
            errors=outcomes[Outcome.ERROR],
            not_run=outcomes[None],
            pass_rate=passed / (passed + failed) if passed + failed else None,
            pass_rate_interval=wilson_interval(passed, passed + failed) if passed + failed else None,
            failures={kind: n for kind, n in kinds.most_common() if kind and n},
            stop_ms=_latency(self.stop_ms[rows]),
            reply_ms=_latency(self.reply_ms[rows]),
        )

    def _counts(self, name: str, rows: NDArray[np.intp]) -> Counter[str | None]:
        return Counter(
            dict(zip(self._values[name], np.bincount(self._codes[name][rows]).tolist(), strict=False))
        )


def _sort_key(value: Scalar | None) -> tuple[int, Scalar | None]:
    """Orders values of mixed types, and keeps `true` apart from 1."""
    return {type(None): 0, bool: 1, str: 3}.get(type(value), 2), value


def _latency(values_ms: NDArray[np.float64]) -> Latency:
    measured = np.sort(values_ms[~np.isnan(values_ms)])
    if not len(measured):
        return Latency(0, None, None)
    # Nearest rank gives a value that was observed. Interpolation would make nonsense of infinite ones.
    p50, p95 = (float(measured[math.ceil(len(measured) * percent / 100) - 1]) for percent in (50, 95))
    return Latency(len(measured), p50, p95)
