"""How a run's latencies are spread, and whether replies come later with each turn."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import sqrt
from statistics import NormalDist, median

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import measured_in
from orchestrator.analysis.compare.comparison import timing
from orchestrator.analysis.estimates import Latency, latency_of
from orchestrator.analysis.measures.rates import CHECKED, JUDGED
from orchestrator.phrasing import counted
from orchestrator.store.schema.tables import calls, verdicts
from presets.model import FRAME_MS

# How a run's latencies are spread.

_MEASURES = ("stop_ms", "reply_ms", "recovery_ms")
_MOST_BINS = 30


@dataclass(frozen=True)
class Distribution:
    measure: str
    latency: Latency
    start_ms: int
    bin_ms: int
    counts: list[int]
    """Each bin holds its lower edge, and not its upper."""
    talked_on: int
    """Calls that never stopped. They are in no bin, but count in `latency`."""


def read_distributions(connection: Connection, run_id: str) -> list[Distribution]:
    """One for each measure that some call has."""
    query = select(*map(timing, _MEASURES)).where(measured_in(run_id)).execution_options(yield_per=10_000)
    parts = [np.array([*map(tuple, rows)], np.float64) for rows in connection.execute(query).partitions()]
    columns = np.vstack([np.empty((0, len(_MEASURES))), *parts]).T
    found = map(_distribution, _MEASURES, columns)
    return [each for each in found if each.latency.count]


def _distribution(measure: str, values_ms: NDArray[np.float64]) -> Distribution:
    finite = values_ms[np.isfinite(values_ms)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    bin_ms = FRAME_MS * max(1, math.ceil((high - low) / _MOST_BINS / FRAME_MS))
    first = math.floor(low / bin_ms)
    counts = np.bincount(np.floor(finite / bin_ms).astype(np.intp) - first).tolist()
    talked_on = int(np.isinf(values_ms).sum())
    return Distribution(measure, latency_of(values_ms), first * bin_ms, bin_ms, counts, talked_on)


# Whether replies come later with each turn of a call, as when a prompt grows with its history.
#
# Replies are compared only within a call, so a slow call or a busy minute is no trend.

Replies = Sequence[tuple[int, float]]
"""One call's: the number of each reply, and its latency in ms."""

# Two replies answer two different questions, so their difference is no trend.
_LEAST_REPLIES = 3
# Less than this would take twenty turns to add a second.
_LEAST_MS_PER_TURN = 50
_CHANCE, _CHANCE_IN_A_HALF = 0.001, 0.05
_CALLS_PER_ROUTE = 1000


@dataclass(frozen=True)
class Growth:
    """It takes five calls of three replies, or one of eight. Questions that get harder look the same."""

    route: str
    agent_version: str | None
    ms_per_turn: float
    first_ms: float
    last_ms: float
    """Medians of each call's first and last reply."""
    calls: int


def find_growth(connection: Connection, run_id: str) -> list[Growth]:
    timed = (verdicts.c.check_name == "replies") & JUDGED & verdicts.c.value.is_not(None)
    group = calls.c.route, calls.c.agent_version
    place = func.row_number().over(partition_by=group, order_by=calls.c.position).label("place")
    long_calls = (
        select(calls.c.scoring_id, *group, place)
        .select_from(CHECKED)
        .where(measured_in(run_id), timed)
        .group_by(calls.c.scoring_id, calls.c.position, *group)
        .having(func.count() >= _LEAST_REPLIES)
        .subquery()
    )
    query = (
        select(*long_calls.c["route", "agent_version", "scoring_id"], *verdicts.c["occurrence", "value"])
        .join_from(long_calls, verdicts, verdicts.c.scoring_id == long_calls.c.scoring_id)
        .where(timed, long_calls.c.place <= _CALLS_PER_ROUTE)
    )
    by_route: dict[tuple[str, str | None], dict[str, list[tuple[int, float]]]] = defaultdict(dict)
    for route, version, scoring_id, occurrence, took_ms in connection.execute(query):
        by_route[route, version].setdefault(scoring_id, []).append((occurrence, took_ms))
    found = []
    for route, version in sorted(by_route, key=lambda key: (key[0], key[1] or "")):
        each_call = [sorted(replies) for replies in by_route[route, version].values()]
        if (slope := growth_ms_per_turn(each_call)) is not None:
            first_ms, last_ms = (median(replies[at][1] for replies in each_call) for at in (0, -1))
            found.append(Growth(route, version, slope, first_ms, last_ms, len(each_call)))
    return found


def growth_ms_per_turn(each_call: Sequence[Replies]) -> float | None:
    """The Theil-Sen slope, if beyond chance. Both halves of the calls must rise, so one slow turn is none."""
    early = [replies[: len(replies) // 2 + 1] for replies in each_call]
    late = [replies[len(replies) // 2 :] for replies in each_call]
    if not (_rises(each_call, _CHANCE) and all(_rises(half, _CHANCE_IN_A_HALF) for half in (early, late))):
        return None
    slope = median(_slopes(each_call))
    return slope if slope >= _LEAST_MS_PER_TURN else None


def describe_growth(growth: Growth) -> str:
    version = "" if growth.agent_version is None else f", version {growth.agent_version}"
    return (
        f"{growth.route}{version}: each reply comes about {growth.ms_per_turn:.0f} ms later than the one "
        f"before, from {growth.first_ms:.0f} ms for a call's first to {growth.last_ms:.0f} ms for its last "
        f"({counted(growth.calls, 'call')})"
    )


def _slopes(each_call: Sequence[Replies]) -> list[float]:
    pairs = (pair for replies in each_call for pair in combinations(replies, 2))
    return [(later_ms - earlier_ms) / (later - earlier) for (earlier, earlier_ms), (later, later_ms) in pairs]


def _rises(each_call: Sequence[Replies], chance: float) -> bool:
    """The Mann-Kendall test, summed over calls. It assumes nothing of how latency is distributed."""
    score = sum((slope > 0) - (slope < 0) for slope in _slopes(each_call))
    variance = sum(n * (n - 1) * (2 * n + 5) / 18 for n in map(len, each_call))
    return score - 1 > NormalDist().inv_cdf(1 - chance) * sqrt(variance)
