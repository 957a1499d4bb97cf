"""The parts of a run's page that read every call. Those of a large run are kept until a verdict changes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.call_list import first_failures
from orchestrator.analysis.causes import Explanation, Scope, explain
from orchestrator.analysis.configuration import ConfigurationReport, report_configuration
from orchestrator.analysis.distributions import Distribution, read_distributions
from orchestrator.analysis.metrics import Metrics, measure
from orchestrator.analysis.reasons import Reason, commonest_reasons
from orchestrator.analysis.tradeoffs import Tradeoff, find_tradeoffs
from orchestrator.store.tables import AttemptStatus, attempts, calls, runs, scorings
from scenarios.verdict import Outcome

T = TypeVar("T")
LARGE_RUN_CALLS = 5000
_PARTS_KEPT, _TO_LISTEN, _REASONS = 32, 3, 5

_kept: dict[Hashable, Any] = {}
_lock = Lock()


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


def read_diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    return _keeping(_diagnosis, connection, run_id)


def read_measures(connection: Connection, run_id: str) -> Measures:
    return _keeping(_measures, connection, run_id)


def _diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    explanation = explain(connection, Scope(run_id))
    unexplained = [kind.failure_kind for kind in explanation.kinds if kind.finding != "explained"]
    unjudged = calls.c.outcome.in_((Outcome.INCONCLUSIVE, Outcome.ERROR))
    return Diagnosis(
        explanation,
        {kind: first_failures(connection, run_id, kind, _TO_LISTEN) for kind in unexplained},
        commonest_reasons(connection, of_run(run_id), unjudged, limit=_REASONS),
        report_configuration(connection, run_id),
    )


def _measures(connection: Connection, run_id: str) -> Measures:
    distributions = read_distributions(connection, run_id)
    return Measures(distributions, measure(connection, run_id), find_tradeoffs(connection, run_id))


def _keeping(read: Callable[[Connection, str], T], connection: Connection, run_id: str) -> T:
    run = connection.execute(select(runs.c.total, runs.c.unfinished).where(runs.c.id == run_id)).one()
    if run.total <= LARGE_RUN_CALLS or run.unfinished:
        return read(connection, run_id)
    # Once a run has ended, a verdict changes only by a further scoring, and all scorings are kept.
    scored = select(func.count()).join_from(attempts, scorings, scorings.c.attempt_id == attempts.c.id)
    scored = scored.where(attempts.c.status == AttemptStatus.SCORED, attempts.c.run_id == run_id)
    key = read, run_id, connection.scalar(scored)
    found: T | None = _kept.get(key)
    if found is None:
        found = read(connection, run_id)
        with _lock:
            _kept[key] = found
            if len(_kept) > _PARTS_KEPT:
                del _kept[next(iter(_kept))]
    return found
