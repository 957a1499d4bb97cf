"""What changed from a baseline to a candidate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from sqlalchemy import ColumnElement, Connection, case, func, select

from orchestrator.analysis.axes import Axis, of_run
from orchestrator.analysis.compare.regression import (
    Change,
    can_show_a_change,
    failure_rates,
    find_changes,
    find_suspects,
    find_untestable,
)
from orchestrator.analysis.estimates import (
    Latency,
    Rate,
    finite_sample,
    latency_of,
    rate_of,
    shift_of,
    with_infinity_as_text,
)
from orchestrator.analysis.measures.text_doubts import doubts_about_text
from orchestrator.analysis.sides import Key, Matching, Pair, Side, key_columns, key_of, match_cells
from orchestrator.problems import refusal, shown
from orchestrator.spec import Timing
from orchestrator.store.calls.runs import read_run
from orchestrator.store.schema.tables import calls, text_turns, verdicts
from scenarios.verdict import UNSAFE_KINDS, Outcome

Conclusion = Literal["worse", "worse-and-changed", "slower", "undecided", "changed", "no-regression"]
_TEXT_REPLY = "text_reply_ms"
"""A text call's slowest turn."""
_MEASURES = (*get_args(Timing), _TEXT_REPLY)
# A caller notices no smaller shift. One of the larger size is not waved through for want of calls.
_NOTICED_MS, _LARGE_MS = 100, 500
_MORE_UNJUDGED = 0.1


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

    @property
    def is_slower(self) -> bool:
        return bool(self.interval_ms and self.interval_ms[0] > 0 and (self.shift_ms or 0) > _NOTICED_MS)

    @property
    def may_be_slower(self) -> bool:
        return not self.is_slower and (self.shift_ms or 0) > _LARGE_MS


@dataclass(frozen=True)
class UnsafeRise:
    kind: str
    baseline: Rate
    candidate: Rate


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
    suspect: list[Change]
    """Where nothing is proven `worse`: steep rises on too few calls."""
    untestable: list[Change]
    """Where nothing is `suspect` either: any rise at a level that no test could have named."""
    unsafe: Sequence[UnsafeRise] = ()
    """One unsafe action is one too many, so these are not tested against chance."""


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
    failures_left_out: int
    """The candidate's, in those cells."""
    cells_gone_unjudged: int
    """Judged in the baseline, and planned but not judged in the candidate."""
    unjudged: tuple[Rate, Rate]
    """Each side's share of calls with no verdict."""
    doubts_about_text: Sequence[str] = ()
    """The gate's, about the candidate."""

    @property
    def dropped_most(self) -> bool:
        shared = sum(each.cells for each in (self.same_configuration, self.changed_configuration) if each)
        return 0 < shared < self.cells_only_in_baseline

    @property
    def judged_less(self) -> bool:
        old, new = (each.rate or 0 for each in self.unjudged)
        return bool(self.cells_gone_unjudged) or new - old > _MORE_UNJUDGED

    @property
    def conclusion(self) -> Conclusion:
        """`no-regression` only where one could have been seen."""
        same, changed = self.same_configuration, self.changed_configuration
        contrasts = [each for each in (same, changed) if each]
        shifts = [shift for each in contrasts for shift in each.latency]
        if same and (same.worse or same.unsafe):
            return "worse"
        if changed and (changed.worse or changed.unsafe):
            return "worse-and-changed"
        if any(shift.is_slower for shift in shifts):
            return "slower"
        if (
            not contrasts
            or (same and not same.enough_calls)
            or any(each.suspect or each.untestable for each in contrasts)
            or any(shift.may_be_slower for shift in shifts)
            or self.failures_left_out
            or self.judged_less
            or self.dropped_most
            or self.doubts_about_text
        ):
            return "undecided"
        return "changed" if changed else "no-regression"


def as_data(comparison: Comparison) -> dict[str, Any]:
    """The JSON that users see."""
    return {"conclusion": comparison.conclusion} | asdict(comparison, dict_factory=with_infinity_as_text)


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
    unsafe = [_unsafe(connection, *each) for each in zip((baseline, candidate), matching.axes, strict=True)]

    def completed(contrast: Contrast | None, *, changed: bool) -> Contrast | None:
        pairs = [pair for pair in matching.pairs if bool(pair.changes) == changed]
        shifts = _shifts([pair.key for pair in pairs], old, new)
        return contrast and replace(contrast, latency=[*shifts], unsafe=[*_unsafe_rises(pairs, unsafe)])

    rates = compare_rates(matching, baseline, candidate)
    return replace(
        rates,
        same_configuration=completed(rates.same_configuration, changed=False),
        changed_configuration=completed(rates.changed_configuration, changed=True),
        doubts_about_text=doubts_about_text(
            connection, candidate, read_run(connection, candidate.run_id).gate
        ),
    )


def compare_rates(matching: Matching, baseline: Side, candidate: Side) -> Comparison:
    """Without latency, for which every call must be read, or what the gate has other rules for."""
    differing = Counter((name, *values) for pair in matching.pairs for name, values in pair.changes.items())
    return Comparison(
        baseline,
        candidate,
        _contrast([pair for pair in matching.pairs if not pair.changes]),
        _contrast([pair for pair in matching.pairs if pair.changes]),
        [Difference(*difference, cells) for difference, cells in differing.most_common()],
        *matching.unmatched,
        matching.failures_left_out,
        matching.cells_gone_unjudged,
        matching.unjudged,
    )


def _contrast(pairs: Sequence[Pair]) -> Contrast | None:
    if not pairs:
        return None
    worse, better = find_changes(pairs, worse=True), find_changes(pairs, worse=False)
    suspect = [] if worse else find_suspects(pairs)
    untestable = [] if worse or suspect else find_untestable(pairs)
    rates, enough = failure_rates(pairs), can_show_a_change(pairs)
    return Contrast(len(pairs), *rates, enough, worse, better, [], suspect, untestable)


def _unsafe(connection: Connection, side: Side, axes: list[Axis]) -> Counter[tuple[str, Key]]:
    """The calls that have each kind of unsafe action, by cell."""
    query = (
        select(*{axis.column for axis in axes}, calls.c.id, verdicts.c.failure_kind.label("unsafe"))
        .join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
        .where(side.calls(), calls.c.outcome == Outcome.FAIL, verdicts.c.failure_kind.in_(UNSAFE_KINDS))
    )
    rows = connection.execute(query.distinct()).mappings()
    return Counter((row["unsafe"], key_of(axes, row)) for row in rows)


def _unsafe_rises(pairs: Sequence[Pair], counts: list[Counter[tuple[str, Key]]]) -> Iterator[UnsafeRise]:
    for kind in UNSAFE_KINDS:
        old, new = (
            rate_of(sum(count[kind, pair.key] for pair in pairs), sum(pair.judged[side] for pair in pairs))
            for side, count in enumerate(counts)
        )
        if (new.rate or 0) > (old.rate or 0):
            yield UnsafeRise(kind, old, new)


_Timings = dict[tuple[str, Key], list[float]]


def _timings(connection: Connection, side: Side, axes: list[Axis]) -> _Timings:
    slowest_turn = select(func.max(text_turns.c.end_ms - text_turns.c.start_ms)).where(
        text_turns.c.attempt_id == calls.c.attempt_id, text_turns.c.reply.is_not(None)
    )
    measures = (timing(name).label(name) for name in get_args(Timing))
    query = select(
        *key_columns(axes),
        *measures,
        slowest_turn.scalar_subquery().label(_TEXT_REPLY),
    )
    query = query.where(side.calls(), calls.c.outcome != Outcome.ERROR).execution_options(yield_per=10_000)
    found: _Timings = defaultdict(list)
    for row in connection.execute(query).mappings():
        key = key_of(axes, row)
        for name in _MEASURES:
            if row[name] is not None:
                found[name, key].append(row[name])
    return found


def _shifts(keys: list[Key], old: _Timings, new: _Timings) -> Iterator[LatencyShift]:
    for name in _MEASURES:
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
