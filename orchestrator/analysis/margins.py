"""Stored margins with their probes, and the rounds of a search that makes them."""

import math
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from orchestrator.analysis.margin_search import Result, Search, Trial
from orchestrator.plan.probes import Probes
from orchestrator.store.database import Database
from orchestrator.store.margins import add_probes, close_search, open_search, save_results
from orchestrator.store.tables import calls, margins, runs
from orchestrator.words import counted
from scenarios.verdict import FailureKind


@dataclass(frozen=True)
class Probe:
    call_id: str
    value: float
    outcome: str | None
    failure_kind: str | None
    reason: str | None
    counts: bool
    """Whether the call says anything about the number that was searched."""


@dataclass(frozen=True)
class Margin:
    run_id: str
    agent: str
    created_at: datetime
    factor: str
    minimum: float
    maximum: float
    cell: dict[str, str]
    result: Result
    sentence: str
    probes: tuple[Probe, ...]


def read_margins(
    connection: Connection, *, run_id: str | None = None, agent: str | None = None, limit: int = 100
) -> list[Margin]:
    """The newest run's first, and a run's in the order of its cells."""
    query = select(margins, runs.c.agent, runs.c.created_at).join(runs, runs.c.id == margins.c.run_id)
    for column, wanted in ((runs.c.id, run_id), (runs.c.agent, agent)):
        query = query if wanted is None else query.where(column == wanted)
    found = []
    for row in connection.execute(query.order_by(runs.c.number.desc(), margins.c.number).limit(limit)).all():
        of_row = select(*calls.c["id", row.factor, "outcome", "failure_kind", "reason"])
        of_row = of_row.where(calls.c.id.in_(row.call_ids)).order_by(calls.c.position)
        probes = tuple(
            Probe(call_id, value, outcome, kind, reason, _counts(row.factor, outcome, kind))
            for call_id, value, outcome, kind, reason in connection.execute(of_row)
        )
        result = Result(**row.result)
        search = row.run_id, row.agent, row.created_at, row.factor, row.minimum, row.maximum
        found.append(Margin(*search, row.cell, result, _sentence(row.factor, result, probes), probes))
    return found


class Rounds:
    """A search of every cell in one run, so that the control calls are placed once."""

    def __init__(self, db: Database, probes: Probes, budget: int) -> None:
        self._db, self._probes, self._budget, self._search = db, probes, budget, Search(*probes.span)
        self._open = list(range(len(probes.cells)))
        self.run_id = open_search(db, probes, asdict(self._search.result([])))
        self.placed = 0

    def advance(self) -> None:
        """Queues the next round, or finishes the run. The round before must have ended."""
        trials, plan = self.conclude(), self._probes.plan
        share, chosen = math.ceil(plan.max_concurrent_calls / max(len(self._open), 1)), {}
        for cell in self._open:
            done = len(trials[cell])
            if values := self._search.next_values(trials[cell], min(share, self._budget - done)):
                chosen[cell] = [self._probes.call(cell, value, n) for n, value in enumerate(values, done)]
        self._open = list(chosen)
        added = add_probes(self._db, self.run_id, plan, chosen)
        self.placed += added
        if not added:
            close_search(self._db, self.run_id)

    def conclude(self) -> list[list[Trial]]:
        """Stores what the probes so far show, and gives each cell's."""
        with self._db.read() as connection:
            stored = read_margins(connection, run_id=self.run_id, limit=len(self._probes.cells))
        trials = [
            [(p.value, p.outcome == "fail" if p.counts else None) for p in margin.probes] for margin in stored
        ]
        save_results(self._db, self.run_id, {n: asdict(self._search.result(t)) for n, t in enumerate(trials)})
        return trials


def _counts(factor: str, outcome: str | None, failure_kind: str | None) -> bool:
    had_no_echo = factor == "echo_loss_db" and failure_kind == FailureKind.NEVER_SPOKE
    return outcome in ("pass", "fail") and not had_no_echo


def _sentence(factor: str, result: Result, probes: tuple[Probe, ...]) -> str:
    judged = [probe for probe in probes if probe.counts]
    unjudged = [probe for probe in probes if not probe.counts]
    reasons = Counter(probe.reason for probe in unjudged if probe.reason).most_common(1)
    why = f" Most often: {reasons[0][0].removesuffix('.')}." if reasons else ""
    if result.finding == "unjudged" or not judged:
        return f"Nothing can be said: {len(judged)} of {len(probes)} calls counted.{why}"
    values = [probe.value for probe in judged]
    tried = f"{counted(len(judged), 'call')} with {factor} from {min(values):g} to {max(values):g}"
    kinds = Counter(probe.failure_kind for probe in judged if probe.outcome == "fail")
    how = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    match result.finding:
        case "never":
            text = f"Never failed in {tried}."
        case "always":
            text = f"Always failed in {tried} ({how})."
        case "no-edge":
            text = f"No clear edge: failed {kinds.total()} of {tried} ({how})."
        case "edge":
            interval = f"95% interval {result.low:g} to {result.high:g}"
            text = (
                f"Fails with {factor} {result.fails} {result.edge:.1f} ({interval}). "
                f"Failed {kinds.total()} of {len(judged)} calls ({how})."
            )
    return text + (f" {len(unjudged)} more did not count.{why}" if unjudged else "")
