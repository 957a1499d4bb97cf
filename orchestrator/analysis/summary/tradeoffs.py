"""What each value of a swept setting costs in mistakes and in latency, and which value to use."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np
from sqlalchemy import ColumnElement, Connection, RowMapping, Select, distinct, func, select

from orchestrator.analysis.axes import Axis, measured_in, of_run, run_axes, value_text
from orchestrator.analysis.choice import Counts, choose
from orchestrator.analysis.compare.comparison import timing
from orchestrator.analysis.estimates import (
    RARE,
    Latency,
    Rate,
    finite_sample,
    is_common,
    is_rare,
    latency_of,
    rate_of,
    shift_of,
    wilson_interval,
)
from orchestrator.analysis.measures.rates import CHECKED, JUDGED, false_stop_counts
from orchestrator.analysis.summary.figures import sort_key
from orchestrator.phrasing import counted, percent
from orchestrator.spec import Scalar, version_named
from orchestrator.store.calls.runs import read_run
from orchestrator.store.schema.tables import calls, verdicts
from presets.model import FRAME_MS
from scenarios.verdict import FailureKind, Outcome

_CONFIDENCE = 0.99
# In a best guess, 100 ms of latency weighs as much as one mistake in 100.
_MISTAKES_PER_MS = 0.0001
_SLICES = calls.c.persona, calls.c.route, calls.c.agent_version


@dataclass(frozen=True)
class Point:
    value: Scalar
    mistakes: Rate
    latency_ms: Latency


@dataclass(frozen=True)
class Guess:
    best: Scalar
    confidence: float
    """The chance that no other value is better by over 3 points."""
    runner_up: Scalar
    more_calls: int | None
    """That would settle it. None if thousands would not."""


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    recommended: Scalar | None
    reason: str
    """Why that value, or why none."""
    guess: Guess | None
    """None only if no call could have told the values apart."""


@dataclass(frozen=True)
class Tradeoff:
    setting: str
    mistake: Literal["cut_offs", "false_stops"]
    latency: Literal["reply_ms", "stop_ms"]
    overall: Curve
    by_persona: dict[str, Curve]


@dataclass(frozen=True)
class _Kind:
    mistake: Literal["cut_offs", "false_stops"]
    latency: Literal["reply_ms", "stop_ms"]
    mistakes: str
    times: str
    scenario: str
    counts: Select[int, int]
    latencies: Select[Any]


@dataclass
class _Tally:
    mistakes: int = 0
    chances: int = 0
    failed: int = 0
    """Calls, in any way."""
    judged: int = 0
    latencies_ms: list[float] = field(default_factory=list)


_CALLS = func.count(distinct(calls.c.id))
_STOP_MS = timing("stop_ms")
_ENDPOINTING = _Kind(
    *("cut_offs", "reply_ms", "cut-offs", "replies", "hesitation"),
    select(_CALLS.filter(verdicts.c.outcome == Outcome.FAIL), _CALLS).where(verdicts.c.check_name == "waits"),
    # A reply that began in the caller's pause is no measure of the wait.
    select(calls.c.reply_ms).where(
        calls.c.reply_ms.is_not(None), calls.c.failure_kind.is_distinct_from(FailureKind.CUT_OFF_CALLER)
    ),
)
_STOPPING = _Kind(
    *("false_stops", "stop_ms", "false stops", "stops", "backchannel"),
    select(*false_stop_counts()),
    select(_STOP_MS).where(_STOP_MS.is_not(None)),
)


def find_tradeoffs(connection: Connection, run_id: str) -> list[Tradeoff]:
    """One for `endpointing_ms` and for each `settings.NAME`, if the run sweeps it."""
    axes = [
        axis
        for axis in run_axes(connection, run_id)
        if axis.name == "endpointing_ms" or axis.name.startswith("settings.")
    ]
    scope = measured_in(run_id)
    # A baseline that is dialled alongside is not the build that the setting is for.
    if (baseline := version_named(read_run(connection, run_id).gate.baseline)) is not None:
        scope &= calls.c.agent_version.is_distinct_from(baseline)
    groups = *_SLICES, calls.c.endpointing_ms, calls.c.settings_part, calls.c.outcome
    by_outcome = (
        select(*groups, func.count().label("calls"))
        .where(of_run(run_id), calls.c.kind != "text")
        .group_by(*groups)
    )
    rows = connection.execute(by_outcome).mappings().all()
    rows = [row for row in rows if baseline is None or row["agent_version"] != baseline]
    found = []
    for axis in axes:
        values = {sort_key(value) for row in rows if (value := axis.value(row[axis.column.name])) is not None}
        if len(values) > 1:
            found.append(_tradeoff(connection, scope, axis, [key[-1] for key in sorted(values)], rows))
    return found


def _tradeoff(
    connection: Connection,
    scope: ColumnElement[bool],
    axis: Axis,
    values: Sequence[Any],
    outcomes: Sequence[RowMapping],
) -> Tradeoff:
    kind = _ENDPOINTING if axis.name == "endpointing_ms" else _STOPPING
    groups = *_SLICES, axis.column
    tallies: dict[tuple[Any, ...], dict[object, _Tally]] = defaultdict(lambda: defaultdict(_Tally))

    @cache
    def tally_of(*group: Any) -> _Tally:
        return tallies[group[:-1]][sort_key(axis.value(group[-1]))]

    for row in outcomes:
        if row["outcome"] in (Outcome.PASS, Outcome.FAIL):
            tally = tally_of(*(row[column.name] for column in groups))
            tally.failed += row["calls"] * (row["outcome"] == Outcome.FAIL)
            tally.judged += row["calls"]
    counts = kind.counts.add_columns(*groups).select_from(CHECKED).where(scope, JUDGED)
    for mistakes, chances, *group in connection.execute(counts.group_by(*groups)):
        tally_of(*group).mistakes += mistakes
        tally_of(*group).chances += chances
    latencies = kind.latencies.add_columns(*groups).where(scope)
    for ms, *group in connection.execute(latencies.execution_options(yield_per=10_000)):
        tally_of(*group).latencies_ms.append(ms)
    slices = {key: [by_value[sort_key(value)] for value in values] for key, by_value in tallies.items()}
    by_persona = {
        persona: _curve(kind, values, {key: row for key, row in slices.items() if key[0] == persona})
        for persona in sorted({key[0] for key in slices})
    }
    return Tradeoff(axis.name, kind.mistake, kind.latency, _curve(kind, values, slices), by_persona)


def _pooled(rows: Collection[Sequence[_Tally]], size: int) -> list[_Tally]:
    pooled = [_Tally() for _ in range(size)]
    for row in rows:
        for total, tally in zip(pooled, row, strict=True):
            total.mistakes += tally.mistakes
            total.chances += tally.chances
            total.failed += tally.failed
            total.judged += tally.judged
            total.latencies_ms += tally.latencies_ms
    return pooled


def _points(values: Sequence[Scalar], tallies: Sequence[_Tally]) -> list[Point]:
    return [
        Point(value, rate_of(t.mistakes, t.chances), latency_of(np.array(t.latencies_ms, np.float64)))
        for value, t in zip(values, tallies, strict=True)
    ]


def _curve(kind: _Kind, values: Sequence[Scalar], slices: Mapping[tuple[Any, ...], list[_Tally]]) -> Curve:
    # A value that suits most calls may still fail one persona, route or version every time.
    parts = [
        _pooled([row for key, row in slices.items() if key[n] == level], len(values))
        for n in range(len(_SLICES))
        for level in {key[n] for key in slices}
    ]
    tallies = _pooled(slices.values(), len(values))
    bad = {
        n
        for row in (tallies, *parts)
        for n, point in enumerate(_points(values, row))
        if is_common(point.mistakes) or point.latency_ms.p95 == math.inf
    }
    points = _points(values, tallies)
    recommended, reason = _recommend(kind, points, tallies, bad)
    return Curve(points, recommended, reason, _guess(points, tallies, parts, bad, recommended))


def _guess(
    points: list[Point],
    tallies: list[_Tally],
    parts: list[list[_Tally]],
    bad: set[int],
    recommended: Scalar | None,
) -> Guess | None:
    tested = any(tally.chances for tally in tallies)
    if not tested and not any(tally.failed for tally in tallies):
        return None
    harmful = _failing_more(tallies, range(len(points)))
    medians = [point.latency_ms.p50 for point in points]
    slowest_ms = max((ms for ms in medians if ms is not None and ms < math.inf), default=0.0)
    options = []
    for n, (tally, ms) in enumerate(zip(tallies, medians, strict=True)):
        showings = [(tally.mistakes, tally.chances)] if tested else []
        if not tested or n in harmful or points[n].latency_ms.p95 == math.inf:
            showings.append((tally.failed, tally.judged))
        # A value that is bad only for some callers is held to its worst showing.
        elif n in bad and len(bad) < len(points) and not is_common(points[n].mistakes):
            own = [part[n] for part in parts]
            showings += [(t.mistakes, t.chances) for t in own if is_common(rate_of(t.mistakes, t.chances))]
            showings += [(t.failed, t.judged) for t in own if math.inf in t.latencies_ms]
        mistakes, tries = max(showings, key=lambda each: each[0] / max(each[1], 1))
        # Speed alone must not choose: it is what the untested mistake is traded for.
        handicap = tested * _MISTAKES_PER_MS * (slowest_ms if ms is None else min(ms, slowest_ms))
        options.append(Counts(mistakes, tries, handicap, tally.judged / tries if tries else 1))
    best = next((n for n, point in enumerate(points) if point.value is recommended), None)
    choice = choose(options, floor=RARE, best=best)
    assert choice.runner_up is not None
    return Guess(
        points[choice.best].value, choice.confidence, points[choice.runner_up].value, choice.more_calls
    )


def advice(curve: Curve) -> tuple[str, str]:
    """What to do, and why."""
    if (guess := curve.guess) is None:
        return "No recommendation.", curve.reason
    best, more = value_text(guess.best), guess.more_calls
    sure = f"It is {percent(min(guess.confidence, 0.999))} sure to be as good as any."
    sure += f" The runner-up is {value_text(guess.runner_up)}."
    if more != 0:
        sure += (
            f" About {counted(more, 'more call')} would settle it."
            if more
            else " They are too close to settle."
        )
    if curve.recommended is None:
        return f"Best guess: {best}.", f"{sure} {curve.reason}"
    return f"Use {best}.", f"{curve.reason} {sure}"


def _failing_more(tallies: Sequence[_Tally], among: Iterable[int]) -> set[int]:
    """A setting can do harm that its own kind of mistake does not count."""
    intervals = {n: wilson_interval(tallies[n].failed, tallies[n].judged) for n in among if tallies[n].judged}
    least = min((high for _, high in intervals.values()), default=1.0)
    return {n for n, (low, _) in intervals.items() if low > least + RARE}


def _recommend(
    kind: _Kind, points: list[Point], tallies: list[_Tally], bad: set[int]
) -> tuple[Scalar | None, str]:
    if not any(point.mistakes.of for point in points):
        return None, f"No call tested for {kind.mistakes}. Add a scenario such as {kind.scenario}."
    if len(bad) == len(points):
        talked_on = any(point.latency_ms.p95 == math.inf for point in points)
        also = " or misses stops" if talked_on else ""
        where = "for some persona, route or version"
        return None, f"Every value has too many {kind.mistakes}{also} {where}. Try other values."
    safe = [n for n, point in enumerate(points) if n not in bad and is_rare(point.mistakes)]
    if not safe:
        return None, f"Too few calls to show that any value keeps {kind.mistakes} rare. Add repeats."
    harmful = _failing_more(tallies, safe)
    timed = sorted((p50, n) for n in set(safe) - harmful if (p50 := points[n].latency_ms.p50) is not None)
    if not timed:
        return None, f"No {kind.times} were timed at the values that keep {kind.mistakes} rare."
    best = timed[0][1]
    if not bad and not harmful and not any(_is_slower(tally, tallies[best]) for tally in tallies):
        return None, f"No other value is clearly worse, in {kind.mistakes} or in the speed of {kind.times}."
    point = points[best]
    left_out = ", ".join(value_text(points[n].value) for n in sorted(harmful))
    return point.value, (
        f"It has the quickest {kind.times} of the values with at most {RARE:.0%} "
        f"{kind.mistakes}: it had {point.mistakes.count:.0f} in {point.mistakes.of}."
        + (f" Left out, as clearly more calls failed in other ways: {left_out}." if harmful else "")
    )


def _is_slower(tally: _Tally, than: _Tally) -> bool:
    quick, slow = finite_sample(than.latencies_ms), finite_sample(tally.latencies_ms)
    if not (quick.count and slow.count):
        return False
    shift_ms, half_ms = shift_of([(quick, slow)], _CONFIDENCE)
    return half_ms is not None and shift_ms > max(half_ms, FRAME_MS)
