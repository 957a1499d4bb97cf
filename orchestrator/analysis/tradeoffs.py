"""What each value of a swept setting costs in mistakes and in latency, and which value to use."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from sqlalchemy import Connection, Select, case, distinct, func, select

from orchestrator.analysis.axes import Axis, measured_in, of_run, run_axes
from orchestrator.analysis.estimates import (
    RARE,
    Latency,
    Rate,
    Sample,
    is_common,
    is_rare,
    latency_of,
    rate_of,
    shift_of,
)
from orchestrator.analysis.metrics import CHECKED, JUDGED, false_stop_counts
from orchestrator.analysis.summary import sort_key
from orchestrator.plan.spec import Scalar
from orchestrator.store.tables import calls, verdicts
from scenarios.verdict import FailureKind, Outcome

_CONFIDENCE = 0.99
_FRAME_MS = 20


@dataclass(frozen=True)
class Point:
    value: Scalar
    mistakes: Rate
    latency_ms: Latency


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    recommended: Scalar | None
    reason: str
    """Why that value, or why none."""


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
    latencies_ms: list[float] = field(default_factory=list)


_CALLS = func.count(distinct(calls.c.id))
_STOP_MS = case((calls.c.talked_on, math.inf), else_=calls.c.stop_ms)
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
    found = []
    for axis in run_axes(connection, run_id):
        if axis.name == "endpointing_ms" or axis.name.startswith("settings."):
            stored = connection.scalars(select(axis.column).where(of_run(run_id)).distinct())
            keys = sorted({sort_key(value) for value in map(axis.value, stored) if value is not None})
            if len(keys) > 1:
                found.append(_tradeoff(connection, run_id, axis, [key[-1] for key in keys]))
    return found


def _tradeoff(connection: Connection, run_id: str, axis: Axis, values: Sequence[Any]) -> Tradeoff:
    kind = _ENDPOINTING if axis.name == "endpointing_ms" else _STOPPING
    groups = calls.c.persona, axis.column
    tallies: dict[str, dict[object, _Tally]] = defaultdict(lambda: defaultdict(_Tally))
    counts = kind.counts.add_columns(*groups).select_from(CHECKED).where(measured_in(run_id), JUDGED)
    for mistakes, chances, persona, stored in connection.execute(counts.group_by(*groups)):
        tally = tallies[persona][sort_key(axis.value(stored))]
        tally.mistakes += mistakes
        tally.chances += chances
    latencies = kind.latencies.add_columns(*groups).where(measured_in(run_id))
    for ms, persona, stored in connection.execute(latencies.execution_options(yield_per=10_000)):
        tallies[persona][sort_key(axis.value(stored))].latencies_ms.append(ms)
    rows = {persona: [tallies[persona][sort_key(v)] for v in values] for persona in sorted(tallies)}
    by_persona = {persona: _curve(kind, values, row, []) for persona, row in rows.items()}
    pooled = [_pooled([row[n] for row in rows.values()]) for n in range(len(values))]
    overall = _curve(kind, values, pooled, by_persona.values())
    return Tradeoff(axis.name, kind.mistake, kind.latency, overall, by_persona)


def _pooled(tallies: Sequence[_Tally]) -> _Tally:
    latencies_ms = [ms for tally in tallies for ms in tally.latencies_ms]
    return _Tally(sum(t.mistakes for t in tallies), sum(t.chances for t in tallies), latencies_ms)


def _curve(kind: _Kind, values: Sequence[Scalar], tallies: list[_Tally], personas: Iterable[Curve]) -> Curve:
    points = [
        Point(value, rate_of(t.mistakes, t.chances), latency_of(np.array(t.latencies_ms, np.float64)))
        for value, t in zip(values, tallies, strict=True)
    ]
    # A value that suits most callers may still fail one kind of caller every time.
    bad = {
        n
        for row in (points, *(curve.points for curve in personas))
        for n, point in enumerate(row)
        if is_common(point.mistakes) or point.latency_ms.p95 == math.inf
    }
    return Curve(points, *_recommend(kind, points, tallies, bad))


def _recommend(
    kind: _Kind, points: list[Point], tallies: list[_Tally], bad: set[int]
) -> tuple[Scalar | None, str]:
    if not any(point.mistakes.of for point in points):
        return None, f"No call tested for {kind.mistakes}. Add a scenario such as {kind.scenario}."
    if len(bad) == len(points):
        talked_on = any(point.latency_ms.p95 == math.inf for point in points)
        also = " or misses stops" if talked_on else ""
        return None, f"Every value has too many {kind.mistakes}{also} for some callers. Try other values."
    safe = [n for n, point in enumerate(points) if n not in bad and is_rare(point.mistakes)]
    if not safe:
        return None, f"Too few calls to show that any value keeps {kind.mistakes} rare. Add repeats."
    timed = sorted((p50, n) for n in safe if (p50 := points[n].latency_ms.p50) is not None)
    if not timed:
        return None, f"No {kind.times} were timed at the values that keep {kind.mistakes} rare."
    best = timed[0][1]
    if not bad and not any(_is_slower(tally, tallies[best]) for tally in tallies):
        return None, f"No other value is clearly worse, in {kind.mistakes} or in the speed of {kind.times}."
    point = points[best]
    return point.value, (
        f"It has the quickest {kind.times} of the values with at most {RARE:.0%} "
        f"{kind.mistakes}: it had {point.mistakes.count:.0f} in {point.mistakes.of}."
    )


def _is_slower(tally: _Tally, than: _Tally) -> bool:
    quick, slow = _sample(than), _sample(tally)
    if not (quick.count and slow.count):
        return False
    shift_ms, half_ms = shift_of([(quick, slow)], _CONFIDENCE)
    return half_ms is not None and shift_ms > max(half_ms, _FRAME_MS)


def _sample(tally: _Tally) -> Sample:
    finite = [ms for ms in tally.latencies_ms if ms != math.inf]
    return Sample(len(finite), sum(finite), sum(ms * ms for ms in finite))
