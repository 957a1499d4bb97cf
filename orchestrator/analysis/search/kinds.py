"""From a stored search of any kind, to the strategy that goes on with it and to what it has found."""

from typing import Any

from sqlalchemy import Connection

from orchestrator.analysis.search.isolate import Isolate, describe_isolation
from orchestrator.analysis.search.margin import MarginSearch, describe_margins
from orchestrator.analysis.search.rounds import Strategy
from orchestrator.analysis.search.suspects import Lineup
from orchestrator.analysis.search.tune import Tune, describe_tuning
from orchestrator.plan.probes import Planner, Span, probes_of
from orchestrator.problems import refusal
from orchestrator.store.calls.searches import StoredSearch, read_search
from orchestrator.store.schema.tables import RunStatus


def strategy_of(search: StoredSearch, planner: Planner) -> Strategy:
    """Raises InputError if its matrix can no longer be planned as it was."""
    question, matrix, most_calls = search.question, search.matrix or {}, search.budget.most_calls
    strategy: Strategy
    match search.budget.kind:
        case "isolate":
            strategy = Isolate.of(Lineup.model_validate(question), matrix, planner, most_calls)
        case "tune":
            strategy = Tune.of(planner(matrix), most_calls)
        case "margin":
            probes = probes_of(planner(matrix), question["factor"], Span(*question["span"]))
            strategy = MarginSearch.of(probes, question["calls"])
    if strategy.question != question:
        raise refusal("matrix", "it no longer gives the cells that it gave at first", "search again")
    return strategy


def describe_search(connection: Connection, run_id: str) -> dict[str, Any] | None:
    """What `--json` writes. None for a run that is no search."""
    if (search := read_search(connection, run_id)) is None:
        return None
    if search.budget.kind == "margin":
        found = describe_margins(connection, run_id)
    else:
        found = (
            describe_tuning(connection, search)
            if search.budget.kind == "tune"
            else describe_isolation(search)
        )
        found["probes"] = [
            {name: getattr(probe, name) for name in ("call_id", "outcome", "failure_kind", "reason")} | own
            for probe, own in zip(search.probes, found["probes"], strict=True)
        ]
    if search.status is RunStatus.CANCELLED:
        found["summary"].append(f"The search was cut short{f': {search.stopped}' if search.stopped else ''}.")
    return {"run_id": run_id, "status": search.status.value, **vars(search.budget), **found}
