"""The searches that a page offers beside each of a run's causes."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.analysis.causes import Explanation
from orchestrator.analysis.search.suspects import Lead, leads_of, stored_matrix
from orchestrator.budgets import BUDGETS
from orchestrator.errors import InputError
from orchestrator.plan.calls import MIN_CONTROLS_PER_ROUTE
from orchestrator.plan.matrix.axes import AGENT_SETTINGS, CUSTOM
from orchestrator.plan.probes import SPANS
from orchestrator.store.schema.tables import CallKind


@dataclass(frozen=True)
class Offer:
    kind: str
    query: dict[str, object]
    text: str
    most_calls: int


def offers_for(connection: Connection, run_id: str, explanation: Explanation) -> list[list[Offer]]:
    """For each cause, and then for each kind of failure that has none."""
    leads = leads_of(explanation)
    try:
        axes = stored_matrix(connection, run_id)["matrix"] if leads else {}
    except InputError:
        return [[] for _ in leads]
    settings = {name for name in axes if name in AGENT_SETTINGS or name.startswith(CUSTOM)}
    varied = {name for name in settings if isinstance(axes[name], list) and len(axes[name]) > 1}
    return [list(_offers(lead, number, varied)) for number, lead in enumerate(leads, 1)]


def _offers(lead: Lead, number: int, varied: set[str]) -> Iterator[Offer]:
    if lead.call_kind != CallKind.AUDIO:
        return
    yield Offer("isolate", {"cause": number}, "Isolate the cause", BUDGETS["isolate"].usual)
    factors = lead.cause.factors if lead.cause else {}
    for name in factors:
        if name in SPANS and factors[name] != [None]:
            most_calls = BUDGETS["margin"].usual + MIN_CONTROLS_PER_ROUTE
            yield Offer("margin", {"cause": number, "vary": name}, f"Find the edge of {name}", most_calls)
    if varied & factors.keys() or (varied and not lead.cause):
        yield Offer("tune", {}, "Tune the settings", BUDGETS["tune"].usual)
