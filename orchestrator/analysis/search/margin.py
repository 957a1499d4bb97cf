"""Finds where calls start to fail along one number, by a Bayesian fit that also chooses the next probes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cache
from itertools import product
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit
from sqlalchemy import Connection, select

from orchestrator.analysis.search.rounds import Chosen, Strategy, commonest_reason
from orchestrator.phrasing import counted
from orchestrator.plan.probes import Probes
from orchestrator.store.calls import searches
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import calls, margins, runs
from scenarios.verdict import FailureKind

# The chance of failing is a logistic step from a background rate to a top rate. The step's place, width and
# side and both rates are unknown, and so is whether there is a step at all.

MAX_AT_ONCE = 4
"""Calls placed together cannot learn from each other, so more would waste the budget."""

_STEPS = 120
_SCALES = {0.1: 0.25, 0.5: 0.2, 1.5: 0.2, 3: 0.15, 6: 0.12, 12: 0.08}
"""Of the logistic, in steps, each with its prior."""
_BACKGROUNDS = {0.01: 0.7, 0.08: 0.3}
_TOPS = {0.99: 0.6, 0.88: 0.28, 0.6: 0.12}
_USUAL_SIDE, _OTHER_SIDE, _NO_STEP = 0.63, 0.07, 0.3
_TAIL, _SURE = 0.025, 0.95
_NARROW_STEPS, _NEAR_STEPS = 2, 8
_LEAST_JUDGED, _ENOUGH_ALIKE, _HOPELESS = 5, 12, 8

_Array = NDArray[np.float32]
Finding = Literal["edge", "never", "always", "no-edge", "unjudged"]
Side = Literal["below", "above"]
Trial = tuple[float, bool | None]
"""A value, and whether its call failed. None is an error or an inconclusive call."""


@dataclass(frozen=True)
class Result:
    finding: Finding
    edge: float | None = None
    """Where the failure rate is halfway between its rates on the two sides."""
    low: float | None = None
    high: float | None = None
    """With `low`, the edge's 95% credible interval."""
    fails: Side | None = None


@dataclass(frozen=True)
class Search:
    minimum: float
    maximum: float
    usually_fails: Side

    def result(self, trials: Sequence[Trial]) -> Result:
        judged = [failed for _, failed in trials if failed is not None]
        if len(judged) < _LEAST_JUDGED:
            return Result("unjudged")
        if len(set(judged)) == 1:
            return Result("always" if judged[0] else "never")
        usual, other = self._posterior(trials).sum(axis=1)[:-1].reshape(2, _STEPS)
        places = max(usual, other, key=np.sum)
        if places.sum() < _SURE:
            return Result("no-edge")
        below = np.concatenate([[0], np.cumsum(places) / places.sum()])
        first, middle, last = np.interp([_TAIL, 0.5, 1 - _TAIL], below, np.arange(_STEPS + 1))
        low, high = sorted((self._value(np.floor(first)), self._value(np.ceil(last))))
        is_usual = usual.sum() > other.sum()
        fails: Side = "below" if is_usual == (self.usually_fails == "below") else "above"
        return Result("edge", self._value(middle), low, high, fails)

    def next_values(self, trials: Sequence[Trial], count: int) -> list[float]:
        """Up to `count` values that together say most about the edge. None once more would not help."""
        if self.is_settled(trials):
            return []
        chances, worth, steps = _model()[1], self._worth(trials), list[int]()
        # One posterior, not normalised, for each way that the calls chosen so far may end.
        futures = self._posterior(trials)[:, None, :]
        for number in range(len(trials), len(trials) + min(count, MAX_AT_ONCE)):
            # The ends go first, so that "never" and "always" speak for the whole range.
            steps.append((0, _STEPS)[number] if number < 2 else int(np.argmax(_gains(futures) * worth)))
            failing = futures * chances[:, None, :, steps[-1]]
            futures = np.concatenate([failing, futures - failing], axis=1)
        return [self._value(step) for step in steps]

    def is_settled(self, trials: Sequence[Trial]) -> bool:
        judged, found = sum(failed is not None for _, failed in trials), self.result(trials)
        if found.low is not None and found.high is not None:
            return abs(self._step(found.high) - self._step(found.low)) <= _NARROW_STEPS
        if found.finding in ("never", "always"):
            return judged >= _ENOUGH_ALIKE
        return not judged and len(trials) >= _HOPELESS

    def _posterior(self, trials: Sequence[Trial]) -> _Array:
        prior, chances = _model()
        weights = prior.astype(np.float64)
        for value, failed in trials:
            if failed is not None:
                chance = chances[:, :, self._step(value)]
                weights *= chance if failed else 1 - chance
                weights /= weights.sum()
        weights[weights < 1e-20] = 0  # Subnormal numbers are slow.
        return weights.astype(np.float32)

    def _worth(self, trials: Sequence[Trial]) -> NDArray[np.float64]:
        """Steers away from where calls get no verdict, which would otherwise be tried for ever."""
        wasted = np.zeros(_STEPS + 1)
        for value, failed in trials:
            near = np.exp(-(((np.arange(_STEPS + 1) - self._step(value)) / _NEAR_STEPS) ** 2) / 2)
            wasted += near if failed is None else -near
        return np.power(0.2, np.maximum(wasted, 0))

    def _ends(self) -> tuple[float, float]:
        """The harsh one, which is step 0, and the mild one."""
        return (self.minimum, self.maximum) if self.usually_fails == "below" else (self.maximum, self.minimum)

    def _value(self, step: float) -> float:
        harsh, mild = self._ends()
        value = round(float(harsh + (mild - harsh) * step / _STEPS), 3)
        return min(max(value, self.minimum), self.maximum)

    def _step(self, value: float) -> int:
        harsh, mild = self._ends()
        return round((value - harsh) / (mild - harsh) * _STEPS)


def _gains(futures: _Array) -> _Array:
    """For each step, what one more call there would tell of the edge's place, in nats."""
    whole = futures.sum(axis=2, keepdims=True)
    failing = futures @ _model()[1]

    def doubt(failed: _Array, of: _Array) -> _Array:
        each = entr(failed) + entr(np.maximum(of - failed, 0)) - entr(of)
        return np.asarray(each.reshape(-1, _STEPS + 1).sum(axis=0))

    gains = doubt(failing.sum(axis=0), whole.sum(axis=0)) - doubt(failing, whole)
    return gains.clip(min=1e-9)


@cache
def _model() -> tuple[_Array, _Array]:
    """The prior by place and shape, and the chance of failing by place, shape and step.

    The places are between the steps: all for the usual side, all for the other, then one for no step.
    """
    shapes = np.array(list(product(_SCALES.items(), _BACKGROUNDS.items(), _TOPS.items())))
    scale, background, top = shapes[:, :, 0].T[:, :, None]
    weights = shapes[:, :, 1].prod(axis=1)
    past = (np.arange(_STEPS)[:, None, None] + 0.5 - np.arange(_STEPS + 1)) / scale
    stepped = background + (top - background) * expit(np.concatenate([past, -past]))
    rates = expit(np.linspace(-5, 5, len(shapes)))
    flat = np.broadcast_to(rates[None, :, None], (1, len(shapes), _STEPS + 1))
    sides = np.repeat([_USUAL_SIDE, _OTHER_SIDE], _STEPS) / _STEPS
    prior = np.vstack([np.outer(sides, weights), np.full(len(shapes), _NO_STEP / len(shapes))])
    return prior.astype(np.float32), np.concatenate([stepped, flat]).astype(np.float32)


# Stored margins with their probes, and the rounds of a search that makes them.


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


@dataclass
class MarginSearch(Strategy):
    """A search of every cell in one run, so that the control calls are placed once."""

    kind = "margin"
    probes: Probes
    budget: int
    """The most probes for each cell."""

    @classmethod
    def of(cls, probes: Probes, budget: int) -> Self:
        return cls(probes.plan, probes.plan.control_count + budget * len(probes.cells), probes, budget)

    @property
    def question(self) -> dict[str, Any]:
        probes = self.probes
        return {
            "factor": probes.factor,
            "span": [*probes.span],
            "cells": [*probes.cells],
            "calls": self.budget,
        }

    def next_calls(self, probes: Sequence[searches.Probe], left: int) -> Chosen:
        search, chosen = Search(*self.probes.span), Chosen()
        going = {
            cell: own
            for cell, own in enumerate(self._trials(probes))
            if len(own) < self.budget and not search.is_settled(own)
        }
        for cell, trials in going.items():
            count = min(math.ceil(self.plan.max_concurrent_calls / len(going)), self.budget - len(trials))
            for repeat, value in enumerate(search.next_values(trials, count), len(trials)):
                chosen.append(([cell, value], self.probes.call(cell, value, repeat)))
        return chosen

    def record(self, db: Database, search: searches.StoredSearch) -> None:
        factor, span = self.probes.factor, self.probes.span
        rows = [
            {
                "factor": factor,
                "minimum": span.minimum,
                "maximum": span.maximum,
                "cell": self.probes.cells[cell],
            }
            | {"call_ids": [probe.call_id for probe in search.probes if probe.choice[0] == cell]}
            | {"result": asdict(Search(*span).result(trials))}
            for cell, trials in enumerate(self._trials(search.probes))
        ]
        searches.save_margins(db, search.run_id, rows)

    def _trials(self, probes: Sequence[searches.Probe]) -> list[list[Trial]]:
        trials: list[list[Trial]] = [[] for _ in self.probes.cells]
        for probe in probes:
            (cell, value), counts = (
                probe.choice,
                _counts(self.probes.factor, probe.outcome, probe.failure_kind),
            )
            trials[cell].append((value, probe.outcome == "fail" if counts else None))
        return trials


def describe_margins(connection: Connection, run_id: str) -> dict[str, Any]:
    found, lines = read_margins(connection, run_id=run_id), []
    for each in found:
        varied = [name for name in each.cell if name == "scenario" or len({m.cell[name] for m in found}) > 1]
        lines += [", ".join(f"{name} {each.cell[name]}" for name in varied), f"  {each.sentence}"]
        if (edge := each.result.edge) is not None:
            nearest_first = sorted((p for p in each.probes if p.counts), key=lambda p: abs(p.value - edge))
            for outcome in ("fail", "pass"):
                if probe := next((probe for probe in nearest_first if probe.outcome == outcome), None):
                    lines.append(f"  Nearest {outcome}: {probe.call_id}, at {probe.value:g}")
    return {
        "is_decided": all(each.result.finding != "unjudged" for each in found),
        "summary": lines,
        "margins": [asdict(each) | {"created_at": each.created_at.isoformat()} for each in found],
    }


def _counts(factor: str, outcome: str | None, failure_kind: str | None) -> bool:
    had_no_echo = factor == "echo_loss_db" and failure_kind == FailureKind.NEVER_SPOKE
    return outcome in ("pass", "fail") and not had_no_echo


def _sentence(factor: str, result: Result, probes: tuple[Probe, ...]) -> str:
    judged = [probe for probe in probes if probe.counts]
    unjudged = [probe for probe in probes if not probe.counts]
    why = commonest_reason([probe.reason for probe in unjudged])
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
