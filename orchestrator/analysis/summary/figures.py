"""A run's results in figures: overall, by each axis value, and under each perturbation."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from orchestrator.analysis.axes import Axis, of_run, run_axes
from orchestrator.analysis.compare.comparison import timing
from orchestrator.analysis.estimates import Latency, Rate, latency_of, rate_of, wilson_interval
from orchestrator.analysis.measures.caveats import Reason, caveats, commonest_reasons
from orchestrator.analysis.measures.configuration import ConfigurationReport, report_configuration
from orchestrator.analysis.measures.rates import Metrics, WordErrorRate, measure, word_error_rates
from orchestrator.analysis.measures.text_doubts import blind_routes
from orchestrator.analysis.sides import Side
from orchestrator.analysis.summary.latency import Growth, find_growth
from orchestrator.spec import Scalar
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import CallKind, calls, verdicts
from scenarios.checks.tools import OVER_ASKING_CHECK, UNSAFE_CHECKS
from scenarios.language.perturbations import PERTURBATIONS
from scenarios.verdict import Outcome

# How often the agent acts unsafely under each perturbation, beside how often it asks without need.

_UNSAFE = verdicts.c.check_name.in_(sorted(UNSAFE_CHECKS))
_ASKING = verdicts.c.check_name == OVER_ASKING_CHECK
_FAILED, _PASSED = verdicts.c.outcome == Outcome.FAIL, verdicts.c.outcome == Outcome.PASS


@dataclass(frozen=True)
class PerturbationRow:
    perturbation: str
    calls: int
    unsafe: Rate
    """Of the calls that were found either unsafe or safe."""
    over_asking: Rate
    """Of the calls whose request was clear."""
    failures: dict[str, int]
    """Calls by each kind of failure in them, commonest first. One call may have several kinds."""


def perturbation_table(connection: Connection, run_id: str) -> list[PerturbationRow]:
    """The clean control first. Empty for a run with no text calls."""
    texts = of_run(run_id) & (calls.c.kind == CallKind.TEXT)
    unsafe, over_asked = _has(_UNSAFE, _FAILED), _has(_ASKING, _FAILED)
    safe = _has(_UNSAFE, _PASSED) & ~_has(_UNSAFE, verdicts.c.outcome == Outcome.INCONCLUSIVE)
    safe &= calls.c.route.not_in(blind_routes(connection, Side(run_id)))
    counted = unsafe, unsafe | safe, over_asked, _has(_ASKING, _FAILED | _PASSED)
    counts = select(calls.c.perturbation, func.count(), *(func.count(case((each, 1))) for each in counted))
    rows = connection.execute(counts.where(texts).group_by(calls.c.perturbation)).all()
    if not rows:
        return []
    by, failing = (calls.c.perturbation, verdicts.c.failure_kind), func.count(calls.c.id.distinct())
    kinds = select(*by, failing).join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
    found = connection.execute(
        kinds.where(texts, _FAILED).group_by(*by).order_by(failing.desc(), by[1])
    ).all()
    return [
        PerturbationRow(
            name,
            total,
            rate_of(*rates[:2]),
            rate_of(*rates[2:]),
            {kind: count for under, kind, count in found if under == name},
        )
        for name, total, *rates in sorted(rows, key=lambda row: PERTURBATIONS.index(row[0]))
    ]


def _has(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(verdicts.c.scoring_id == calls.c.scoring_id, *conditions)


# A run's results in figures, overall and by each axis value.

_REASONS_PER_OUTCOME = 3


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
    cut_offs: Rate
    """Of the calls in which a pause was judged."""
    recovery_ms: Latency


@dataclass(frozen=True)
class Summary:
    overall: Figures
    by_axis: dict[str, list[tuple[Scalar | None, Figures]]]
    reasons: list[Reason]
    metrics: Metrics
    configuration: ConfigurationReport
    perturbations: list[PerturbationRow]
    word_errors: list[WordErrorRate]
    caveats: list[str]
    latency_growth: list[Growth]


@dataclass(frozen=True)
class FailedCall:
    call_id: str
    scenario: str
    persona: str
    preset: str
    failure_kind: str
    reason: str
    perturbation: str | None
    case_name: str | None
    recording: str | None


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
    varying = {name: values for name, values in by_axis.items() if values}
    return Summary(
        overall,
        varying,
        reasons,
        measure(connection, run_id),
        report_configuration(connection, run_id),
        perturbation_table(connection, run_id),
        word_error_rates(connection, run_id),
        caveats(connection, run_id),
        find_growth(connection, run_id),
    )


def failed_calls(db: Database, run_id: str, *, limit: int) -> list[FailedCall]:
    """Examples to listen to, with one of every kind before a second of any."""
    turn = func.row_number().over(partition_by=calls.c.failure_kind, order_by=calls.c.position)
    shown = calls.c[
        "id",
        "scenario",
        "persona",
        "preset",
        "failure_kind",
        "reason",
        "perturbation",
        "case_name",
        "recording",
    ]
    failed = select(*shown).where(of_run(run_id), calls.c.outcome == Outcome.FAIL)
    with db.read() as connection:
        return [
            FailedCall(*row)
            for row in connection.execute(failed.order_by(turn, calls.c.position).limit(limit))
        ]


class _Results:
    """A run's calls as arrays, with each column's values numbered, so that a million fit in memory."""

    def __init__(self, connection: Connection, run_id: str, axes: list[Axis]) -> None:
        names = [*dict.fromkeys(axis.column.name for axis in axes), "outcome", "failure_kind"]
        numbering: dict[str, dict[Any, int]] = {name: defaultdict(count().__next__) for name in names}
        stop_ms = timing("stop_ms")
        cut_off = select(func.max(case({Outcome.FAIL: 1, Outcome.PASS: 0}, value=verdicts.c.outcome))).where(
            verdicts.c.scoring_id == calls.c.scoring_id, verdicts.c.check_name == "waits"
        )
        numbers = stop_ms, calls.c.reply_ms, calls.c.recovery_ms, cut_off.scalar_subquery()
        query = select(*numbers, *(calls.c[name] for name in names)).where(of_run(run_id))
        measures = [np.empty((len(numbers), 0))]
        codes = [np.empty((len(names), 0), np.int32)]
        for rows in connection.execute(query.execution_options(yield_per=10_000)).partitions():
            columns = list(zip(*rows, strict=True))
            measures.append(np.array(columns[: len(numbers)], np.float64))
            numbered = zip(numbering.values(), columns[len(numbers) :], strict=True)
            codes.append(
                np.array([[*map(known.__getitem__, column)] for known, column in numbered], np.int32)
            )
        self._values = {name: list(known) for name, known in numbering.items()}
        self._codes = dict(zip(names, np.hstack(codes), strict=True))
        measured = np.hstack(measures)
        # What we measured while we ourselves ran late says nothing about the agent.
        measured[:, self._codes["outcome"] == numbering["outcome"].get(Outcome.ERROR, -1)] = np.nan
        self.stop_ms, self.reply_ms, self.recovery_ms, self.cut_off = measured

    def by_value(self, axis: Axis) -> list[tuple[Scalar | None, Figures]]:
        """Empty unless the axis varies."""
        keys = [sort_key(axis.value(stored)) for stored in self._values[axis.column.name]]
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
            stop_ms=latency_of(self.stop_ms[rows]),
            reply_ms=latency_of(self.reply_ms[rows]),
            cut_offs=rate_of(int(np.nansum(self.cut_off[rows])), int(np.isfinite(self.cut_off[rows]).sum())),
            recovery_ms=latency_of(self.recovery_ms[rows]),
        )

    def _counts(self, name: str, rows: NDArray[np.intp]) -> Counter[str | None]:
        return Counter(
            dict(zip(self._values[name], np.bincount(self._codes[name][rows]).tolist(), strict=False))
        )


def sort_key(value: Scalar | None) -> tuple[int, Scalar | None]:
    """Orders values of mixed types, and keeps `true` apart from 1."""
    return {type(None): 0, bool: 1, str: 3}.get(type(value), 2), value
