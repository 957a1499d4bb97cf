"""The loop that every search shares: learn from the stored calls, choose the next, and queue them.

Nothing is remembered between rounds but what is stored, so another process can take up any search.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from orchestrator.problems import refusal
from orchestrator.spec import CallSpec, Plan
from orchestrator.store.calls.searches import Kind, Probe, StoredSearch, add_round, open_search, read_search
from orchestrator.store.db.database import Database

Chosen = list[tuple[Any, CallSpec]]
"""Calls to place, each with the choice that it stands for, which JSON must be able to hold."""
_LEAST_PROBES = 4


@dataclass
class Strategy(ABC):
    kind: ClassVar[Kind]
    plan: Plan
    """Its calls are the control calls alone."""
    most_calls: int
    """Control calls included."""

    def __post_init__(self) -> None:
        if self.most_calls < (least := self.plan.control_count + _LEAST_PROBES):
            cause = f"{self.plan.control_count} of the {self.most_calls} would be control calls"
            raise refusal("--calls", cause, f"give at least {least}")

    @property
    @abstractmethod
    def question(self) -> dict[str, Any]:
        """What must be stored, beside the plan's matrix, to make this again. It holds nobody's words."""

    @abstractmethod
    def next_calls(self, probes: Sequence[Probe], left: int) -> Chosen:
        """At most `left`, and none once more would not help."""

    def record(self, db: Database, search: StoredSearch) -> None:  # noqa: B027
        """Stores what was found, where that is not worked out from the calls as it is read."""


def begin(
    db: Database,
    strategy: Strategy,
    *,
    local: bool,
    source_id: str | None = None,
    idempotency: tuple[str, str] | None = None,
) -> str:
    """Stores the search with its first round, and returns its run's id. It is deleted with `source_id`."""
    asked = strategy.plan, strategy.kind, strategy.question, strategy.most_calls
    run_id = open_search(db, *asked, source_id=source_id, local=local, idempotency=idempotency)
    advance(db, run_id, strategy)
    return run_id


def advance(db: Database, run_id: str, strategy: Strategy) -> None:
    """Queues the next round, or finishes the run. It does nothing while a round is under way."""
    search = conclude(db, run_id, strategy)
    if all(probe.outcome for probe in search.probes):
        left = strategy.most_calls - strategy.plan.control_count - len(search.probes)
        add_round(db, search, strategy.plan, strategy.next_calls(search.probes, left))
        conclude(db, run_id, strategy)


def conclude(db: Database, run_id: str, strategy: Strategy) -> StoredSearch:
    with db.read() as connection:
        search = read_search(connection, run_id)
    assert search
    strategy.record(db, search)
    return search


def commonest_reason(reasons: Sequence[str | None]) -> str:
    """As a sentence to follow another, for calls that did not count."""
    commonest = Counter(filter(None, reasons)).most_common(1)
    return f" Most often: {commonest[0][0].removesuffix('.')}." if commonest else ""
