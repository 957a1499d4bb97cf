"""What pages and reports read from every call. That of a large run is kept until a verdict changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.call_list import first_failures
from orchestrator.analysis.causes import Explanation, Scope, explain
from orchestrator.analysis.caveats import caveats
from orchestrator.analysis.configuration import ConfigurationReport, report_configuration
from orchestrator.analysis.distributions import Distribution, read_distributions
from orchestrator.analysis.heatmap import Swept, read_axes
from orchestrator.analysis.kept import Kept
from orchestrator.analysis.latency_growth import Growth, find_growth
from orchestrator.analysis.metrics import Metrics, measure
from orchestrator.analysis.perturbations import PerturbationRow, perturbation_table
from orchestrator.analysis.reasons import Reason, commonest_reasons
from orchestrator.analysis.tradeoffs import Tradeoff, find_tradeoffs
from orchestrator.analysis.word_errors import WordErrorRate, word_error_rates
from orchestrator.store.tables import calls, runs
from scenarios.verdict import Outcome

T = TypeVar("T")
LARGE_RUN_CALLS = 5000
_PARTS_KEPT, _TO_LISTEN, _REASONS = 64, 3, 5

_kept, _kept_axes = Kept(_PARTS_KEPT), Kept(_PARTS_KEPT)


@dataclass(frozen=True)
class Diagnosis:
    explanation: Explanation
    listen: dict[str, list[str]]
    """Calls for each kind of failure that has no cause."""
    unjudged: list[Reason]
    configuration: ConfigurationReport


@dataclass(frozen=True)
class Measures:
    distributions: list[Distribution]
    metrics: Metrics
    tradeoffs: list[Tradeoff]
    perturbations: list[PerturbationRow]
    word_errors: list[WordErrorRate]
    caveats: list[str]
    latency_growth: list[Growth]


def read_explanation(connection: Connection, run_id: str) -> Explanation:
    return _keeping(_explanation, connection, run_id)


def read_tradeoffs(connection: Connection, run_id: str) -> list[Tradeoff]:
    return _keeping(find_tradeoffs, connection, run_id)


def read_diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    return _keeping(_diagnosis, connection, run_id)


def read_measures(connection: Connection, run_id: str) -> Measures:
    return _keeping(_measures, connection, run_id)


def read_swept(connection: Connection, run_id: str) -> dict[str, Swept]:
    """They come from the plan, which no scoring changes."""
    return _kept_axes.get(connection, [], run_id, lambda: read_axes(connection, run_id))


def _explanation(connection: Connection, run_id: str) -> Explanation:
    return explain(connection, Scope(run_id))


def _diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    explanation = read_explanation(connection, run_id)
    unexplained = [kind.failure_kind for kind in explanation.kinds if kind.finding != "explained"]
    unjudged = calls.c.outcome.in_((Outcome.INCONCLUSIVE, Outcome.ERROR))
    return Diagnosis(
        explanation,
        {k: first_failures(connection, run_id, _TO_LISTEN, calls.c.failure_kind == k) for k in unexplained},
        commonest_reasons(connection, of_run(run_id), unjudged, limit=_REASONS),
        report_configuration(connection, run_id),
    )


def _measures(connection: Connection, run_id: str) -> Measures:
    return Measures(
        read_distributions(connection, run_id),
        measure(connection, run_id),
        read_tradeoffs(connection, run_id),
        perturbation_table(connection, run_id),
        word_error_rates(connection, run_id),
        caveats(connection, run_id),
        find_growth(connection, run_id),
    )


def _keeping(read: Callable[[Connection, str], T], connection: Connection, run_id: str) -> T:
    run = connection.execute(select(runs.c.total, runs.c.unfinished).where(runs.c.id == run_id)).one()
    if run.total <= LARGE_RUN_CALLS or run.unfinished:
        return read(connection, run_id)
    return _kept.get(connection, [run_id], read, lambda: read(connection, run_id))
