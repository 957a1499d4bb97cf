"""Searches that someone other than the service's operator asks for, and their rounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orchestrator.analysis.search.isolate import Isolate
from orchestrator.analysis.search.kinds import strategy_of
from orchestrator.analysis.search.margin import MarginSearch
from orchestrator.analysis.search.rounds import Strategy, advance, begin
from orchestrator.analysis.search.suspects import line_up, stored_matrix
from orchestrator.analysis.search.tune import Tune
from orchestrator.errors import InputError
from orchestrator.plan.mixes import matrix_at
from orchestrator.plan.probes import Planner, for_a_search, opened, probes_of, span_of
from orchestrator.problems import refusal
from orchestrator.service.submit import most_calls_per_run, plan_served_cells
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import run_for_key
from orchestrator.store.calls.searches import read_search
from orchestrator.store.db.database import Database

_FIELDS = {"--calls": "calls", "--cause": "cause", "--vary": "vary", "--min": "min", "--max": "max"}


@dataclass(frozen=True)
class Searches:
    """Each way to start one returns its run's id, and raises InputError or KeyReused."""

    db: Database
    settings: Settings
    idempotency: tuple[str, str] | None = None

    def isolate(self, run_id: str, cause: int, calls: int) -> str:
        def strategy() -> Strategy:
            with self.db.read() as connection:
                lineup = line_up(connection, run_id, cause, self._planner)
                return Isolate.of(lineup, stored_matrix(connection, run_id), self._planner, calls)

        return self._start(strategy, run_id)

    def tune(self, matrix: object, calls: int, source_id: str | None = None) -> str:
        return self._start(lambda: Tune.of(self._planner(for_a_search(matrix)), calls), source_id)

    def margin(
        self,
        matrix: object,
        factor: str,
        low: float | None,
        high: float | None,
        calls: int,
        source_id: str | None = None,
    ) -> str:
        def strategy() -> Strategy:
            span = span_of(factor, low, high)
            return MarginSearch.of(
                probes_of(self._planner(opened(matrix, factor, span)), factor, span), calls
            )

        return self._start(strategy, source_id)

    def matrix_of(self, run_id: str, cause: int | None = None) -> dict[str, Any]:
        """The run's, or with a cause just the cell in which that fails most."""
        with self.db.read() as connection:
            matrix = stored_matrix(connection, run_id)
            return (
                matrix_at(matrix, line_up(connection, run_id, cause, self._planner).point)
                if cause
                else matrix
            )

    def advance(self, run_id: str) -> None:
        """Each round is planned afresh, and so held to the hosts that are allowed by then."""
        with self.db.read() as connection:
            search = read_search(connection, run_id)
        if search:
            advance(self.db, run_id, strategy_of(search, self._planner))

    @property
    def _planner(self) -> Planner:
        return partial(plan_served_cells, self.db, self.settings)

    def _start(self, make: Callable[[], Strategy], source_id: str | None) -> str:
        if self.idempotency and (run_id := run_for_key(self.db, *self.idempotency)):
            return run_id
        try:
            strategy = make()
        except InputError as error:
            raise InputError(
                *(replace(p, field=_FIELDS.get(p.field, p.field)) for p in error.problems)
            ) from None
        if strategy.most_calls > (most := most_calls_per_run()):
            cause = f"the search may place {strategy.most_calls:,} calls, and a run may have {most:,}"
            raise refusal("calls", cause, "ask for fewer")
        return begin(self.db, strategy, local=False, source_id=source_id, idempotency=self.idempotency)
