"""What changed from a baseline to a candidate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np
from sqlalchemy import ColumnElement, Connection, case, select

from orchestrator.analysis.axes import Axis, of_run
from orchestrator.analysis.compare_cells import Matching, Pair, key_of, match_cells
from orchestrator.analysis.compare_sides import Key, Side
from orchestrator.analysis.estimates import (
    Latency,
    Rate,
    finite_sample,
    latency_of,
    shift_of,
    with_infinity_as_text,
)
from orchestrator.analysis.regression import Change, can_show_a_change, failure_rates, find_changes
from orchestrator.plan.problems import refusal, shown
from orchestrator.plan.spec import Timing
from orchestrator.store.tables import calls
from scenarios.verdict import Outcome


@dataclass(frozen=True)
class Difference:
    name: str
    baseline: str
    candidate: str
    cells: int


@dataclass(frozen=True)
class LatencyShift:
    measure: str
    baseline: Latency
    candidate: Latency
    shift_ms: float | None
    """Of the mean, within cells, and without the calls that talked on."""
    interval_ms: tuple[float, float] | None


@dataclass(frozen=True)
class Contrast:
    """Some cells that both sides have. Rates are of failure."""

    cells: int
    baseline: Rate
    candidate: Rate
    enough_calls: bool
    """Whether any change, however large, could have been told from chance."""
    worse: list[Change]
    better: list[Change]
    latency: list[LatencyShift]


@dataclass(frozen=True)
class Comparison:
    baseline: Side
    candidate: Side
    same_configuration: Contrast | None
    """What is worse here is a regression."""
    changed_configuration: Contrast | None
    """What is worse here is not, as `differences` may account for it."""
    differences: list[Difference]
    cells_only_in_baseline: int
    cells_only_in_candidate: int


def as_data(comparison: Comparison) -> dict[str, Any]:
    """The JSON that users see."""
    return asdict(comparison, dict_factory=with_infinity_as_text)


def timing(name: str) -> ColumnElement[float]:
    """A call's value. An agent that talked on never stopped."""
    column = calls.c[name]
    return case((calls.c.talked_on, math.inf), else_=column) if name == "stop_ms" else column


def version_sides(connection: Connection, run_id: str, baseline_version: str) -> tuple[Side, Side]:
    """Raises InputError unless the run dialled this version and one other."""
    dialled = connection.scalars(select(calls.c.agent_version).where(of_run(run_id)).distinct())
    other = other_version(set(dialled), baseline_version, "baseline")
    return Side(run_id, baseline_version), Side(run_id, other)


def other_version(versions: set[str | None], baseline_version: str, field: str) -> str:
    others = versions - {baseline_version}
    if baseline_version in versions and len(others) == 1 and (other := others.pop()) is not None:
        return other
    dialled = ", ".join(sorted("one with no name" if v is None else shown(v) for v in versions)) or "none"
    raise refusal(
        field,
        f"the run must dial version {shown(baseline_version)} and one other, and its versions are {dialled}",
        "give each of two builds a route with its own `version`, and name one of them",
    )


def compare(connection: Connection, baseline: Side, candidate: Side) -> Comparison:
    matching = match_cells(connection, baseline, candidate)
    old, new = (
        _timings(connection, baseline, matching.axes[0]),
        _timings(connection, candidate, matching.axes[1]),
    )

    def timed(contrast: Contrast | None, *, changed: bool) -> Contrast | None:
        keys = [pair.key for pair in matching.pairs if bool(pair.changes) == changed]
        return contrast and replace(contrast, latency=[*_shifts(keys, old, new)])

    rates = compare_rates(matching, baseline, candidate)
    return replace(
        rates,
        same_configuration=timed(rates.same_configuration, changed=False),
        changed_configuration=timed(rates.changed_configuration, changed=True),
    )


def compare_rates(matching: Matching, baseline: Side, candidate: Side) -> Comparison:
    """Without latency, for which every call must be read."""
    differing = Counter((name, *values) for pair in matching.pairs for name, values in pair.changes.items())
    return Comparison(
        baseline,
        candidate,
        _contrast([pair for pair in matching.pairs if not pair.changes]),
        _contrast([pair for pair in matching.pairs if pair.changes]),
        [Difference(*difference, cells) for difference, cells in differing.most_common()],
        *matching.unmatched,
    )


def _contrast(pairs: Sequence[Pair]) -> Contrast | None:
    if not pairs:
        return None
    worse, better = find_changes(pairs, worse=True), find_changes(pairs, worse=False)
    return Contrast(len(pairs), *failure_rates(pairs), can_show_a_change(pairs), worse, better, latency=[])


_Timings = dict[tuple[str, Key], list[float]]


def _timings(connection: Connection, side: Side, axes: list[Axis]) -> _Timings:
    measures = get_args(Timing)
    query = select(*{axis.column for axis in axes}, *(timing(name).label(name) for name in measures))
    query = query.where(side.calls(), calls.c.outcome != Outcome.ERROR).execution_options(yield_per=10_000)
    found: _Timings = defaultdict(list)
    for row in connection.execute(query).mappings():
        key = key_of(axes, row)
        for name in measures:
            if row[name] is not None:
                found[name, key].append(row[name])
    return found


def _shifts(keys: list[Key], old: _Timings, new: _Timings) -> Iterator[LatencyShift]:
    for name in get_args(Timing):
        cells = [
            (old[name, key], new[name, key]) for key in keys if (name, key) in old and (name, key) in new
        ]
        if not cells:
            continue
        was, now = (latency_of(np.concatenate(side)) for side in zip(*cells, strict=True))
        samples = [(finite_sample(a), finite_sample(b)) for a, b in cells]
        finite = [(a, b) for a, b in samples if a.count and b.count]
        shift, half = shift_of(finite, 0.95) if finite else (None, None)
        interval = None if shift is None or half is None else (shift - half, shift + half)
        yield LatencyShift(name, was, now, shift, interval)
