"""Tests whether one side fails more often than the other: overall, at one level, or in one cell.

Each test is the exact form of Mantel-Haenszel's. It takes each cell's number of failures as given, and asks
how unlikely it is that chance dealt so many of them to one side. A cell that is flaky on both sides is
therefore no evidence.

A cell that the gate dialled again has a sequential test too, which holds whenever the dialling stops.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.analysis.sides import Pair

Extent = Literal["overall", "level", "cell"]

# The chance of a false alarm is at most their sum.
ALPHA = {"overall": 0.01, "level": 0.0125, "cell": 0.005, "recheck": 0.0025}
# Beta priors of the rates at which a cell that broke used to fail, and fails now. Any would keep ALPHA.
_PRIORS = (0.5, 1.5), (1, 0.15)
_DOUBTFUL_RATE, _WEIGHT_POWER = 0.5, 4
_SUSPECT_EVIDENCE, _CLEARING_CALLS = 20, 3
_MOST_NAMED = 5
# Uncorrected. With it, a rise this steep leaves a comparison open.
_SUSPECT_P, _SUSPECT_RISE = 0.05 + 1e-9, 0.5
_FURTHER_Z = 2.5
_LEAST_P = 1e-12  # Below this, the convolution's rounding shows.


@dataclass(frozen=True)
class Change:
    """A difference in the rate of failure that chance does not explain."""

    extent: Extent
    where: dict[str, str]
    baseline: Rate
    candidate: Rate
    p_value: float
    """Corrected for the number of levels, or of cells, that were tested."""
    rechecked: bool = False
    """If so, the candidate's rate is that of its rechecks alone."""


def failure_rates(pairs: Sequence[Pair]) -> tuple[Rate, Rate]:
    old, new = (rate_of(sum(p.failed[s] for p in pairs), sum(p.judged[s] for p in pairs)) for s in (0, 1))
    return old, new


def find_changes(pairs: Sequence[Pair], *, worse: bool) -> list[Change]:
    side = int(worse)
    parts = [*_levels(pairs, side), *_cells(pairs, side)]
    if worse and not parts:
        parts = [*_confirmed(pairs)][:_MOST_NAMED]
    if (p_value := _p_value(pairs, side)) > ALPHA["overall"]:
        return parts
    # A rise everywhere is a rise at every level too, and naming one would point at a bystander.
    overall = Change("overall", {}, *failure_rates(pairs), p_value)
    return [overall, *(part for part in parts if _stands_out(part, overall, side))]


def find_suspects(pairs: Sequence[Pair]) -> list[Change]:
    """Steep rises that the tests could not prove, as from 0 of 4 to 4 of 4. P-values are uncorrected."""
    named: set[int] = set()
    found = []
    for extent, where, cells in _parts(pairs):
        part = [pairs[index] for index in cells if index not in named]
        if not any(pair.failed[1] and not _is_cleared(pair) for pair in part):
            continue
        old, new = failure_rates(part)
        # Among many flaky cells, some cell always rises by half.
        steep = new.count / new.of - old.count / old.of >= (1 if extent == "cell" else _SUSPECT_RISE)
        if steep and (p_value := _p_value(part, 1)) <= _SUSPECT_P:
            found.append(Change(extent, where, *failure_rates([pairs[index] for index in cells]), p_value))
            named.update(cells)
    for index, pair in enumerate(pairs):
        if pair.rechecks.placed and index not in named:
            evidence = log_evidence(*pair.evidence)
            if evidence >= math.log(_SUSPECT_EVIDENCE):
                found.append(_rechecked(pair, -evidence))
    return found[:_MOST_NAMED]


def bars_of_proof(pairs: Sequence[Pair]) -> list[tuple[Pair, float]]:
    """The cells that may be rechecked, each with the `log_evidence` that would prove a regression in it.

    They share ALPHA by how often the candidate's first calls failed. The test leaves those calls out, and the
    shares ignore the baseline, so that no call both picks a cell and counts against it.
    """
    rates = ((pair, pair.failed[1] / pair.judged[1]) for pair in pairs if pair.can_recheck)
    weights = [(pair, rate**_WEIGHT_POWER) for pair, rate in rates if rate >= _DOUBTFUL_RATE]
    total = sum(weight for _, weight in weights)
    return [(pair, math.log(total / weight / ALPHA["recheck"])) for pair, weight in weights]


def log_evidence(failed: tuple[float, float], judged: tuple[float, float]) -> float:
    """The log of an e-value: how much likelier the calls are if the cell broke than under any one rate.

    Where it did not, the chance that the e-value ever reaches 1 / p is at most p (Ville's inequality).
    """
    if failed[1] * judged[0] <= failed[0] * judged[1]:
        return -math.inf
    broke = sum(
        _log_beta(a + count, b + of - count) - _log_beta(a, b)
        for (a, b), count, of in zip(_PRIORS, failed, judged, strict=True)
    )
    counts = sum(failed), sum(judged) - sum(failed)
    return broke - sum(count * math.log(count / sum(judged)) for count in counts if count > 0)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _confirmed(pairs: Sequence[Pair]) -> Iterator[Change]:
    for pair, bar in bars_of_proof(pairs):
        if (spare := log_evidence(*pair.evidence) - bar) >= 0:
            yield _rechecked(pair, math.log(ALPHA["recheck"]) - spare)


def _rechecked(pair: Pair, log_p: float) -> Change:
    old, new = map(rate_of, *pair.evidence)
    return Change("cell", pair.axes, old, new, max(_LEAST_P, math.exp(log_p)), rechecked=True)


def _is_cleared(pair: Pair) -> bool:
    """The baseline's rechecks have no say: an outage that fails both sides clears nothing."""
    failed, judged = pair.rechecks.failed[1], pair.rechecks.judged[1]
    return judged >= _CLEARING_CALLS and failed / judged - pair.failed[0] / pair.judged[0] < _SUSPECT_RISE


def find_untestable(pairs: Sequence[Pair]) -> list[Change]:
    """Rises where there are so few calls that not even a total break would have counted."""
    found, levels = [], len(_distinct_levels(pairs))
    for extent, where, cells in _parts(pairs):
        part = [pairs[index] for index in cells]
        if extent != "level" or _least_log_p(part) <= math.log(ALPHA["level"] / levels):
            continue
        old, new = failure_rates(part)
        if new.count / new.of > old.count / old.of:
            found.append(Change(extent, where, old, new, _p_value(part, 1)))
    return sorted(found, key=lambda change: change.p_value)[:_MOST_NAMED]


def _parts(pairs: Sequence[Pair]) -> Iterator[tuple[Extent, dict[str, str], Sequence[int]]]:
    yield "overall", {}, range(len(pairs))
    yield from (("level", dict([level]), cells) for cells, level in _distinct_levels(pairs).items())
    yield from (("cell", pair.axes, [index]) for index, pair in enumerate(pairs))


def _stands_out(part: Change, overall: Change, side: int) -> bool:
    """Whether the rate moved clearly further there than in the other cells."""
    further = variance = 0.0
    for sign, own, every in ((-1, part.baseline, overall.baseline), (1, part.candidate, overall.candidate)):
        rest = every.count - own.count, every.of - own.of
        for weight, (failed, judged) in ((1, (own.count, own.of)), (-1, rest)):
            further += sign * weight * failed / judged
            smoothed = (failed + 1) / (judged + 2)
            variance += smoothed * (1 - smoothed) / (judged + 2)
    return (further if side else -further) > _FURTHER_Z * math.sqrt(variance)


def can_show_a_change(pairs: Sequence[Pair]) -> bool:
    """Whether it would count if every call passed on the baseline and failed on the candidate."""
    return _least_log_p(pairs) <= math.log(ALPHA["overall"])


def _least_log_p(pairs: Sequence[Pair]) -> float:
    return -sum(_log_choose(sum(pair.judged), pair.judged[1]) for pair in pairs)


def _distinct_levels(pairs: Sequence[Pair]) -> dict[tuple[int, ...], tuple[str, str]]:
    members = defaultdict[tuple[str, str], list[int]](list)
    for index, pair in enumerate(pairs):
        for level in pair.levels.items():
            members[level].append(index)
    # Levels with the same cells, such as a preset and its codec, are one test under the first one's name.
    return {tuple(cells): level for level, cells in reversed(members.items()) if len(cells) < len(pairs)}


def _levels(pairs: Sequence[Pair], side: int) -> Iterator[Change]:
    levels = _distinct_levels(pairs)
    named: set[int] = set()
    for _ in range(_MOST_NAMED if levels else 0):
        p_values = {cells: _p_value([pairs[i] for i in cells if i not in named], side) for cells in levels}
        best = min(levels, key=lambda cells: (p_values[cells], _z([pairs[i] for i in cells], 1 - side)))
        if (p_value := p_values[best] * len(levels)) > ALPHA["level"]:
            return
        yield Change("level", dict([levels[best]]), *failure_rates([pairs[i] for i in best]), p_value)
        # Otherwise every level that shares calls with this one would be named too.
        named.update(best)


def _cells(pairs: Sequence[Pair], side: int) -> Iterator[Change]:
    if len(pairs) < 2:
        return
    # Tarone's correction: a cell with too few failures ever to stand out does not count as a test.
    least = np.array([_chances(*_margins(pair, side))[-1] for pair in pairs])
    counts = np.arange(1, len(pairs) + 1)
    suffice = np.searchsorted(np.sort(least), ALPHA["cell"] / counts, side="right") <= counts
    tests = int(counts[suffice][0])
    able = [pair for pair, chance in zip(pairs, least, strict=True) if chance <= ALPHA["cell"] / tests]
    ranked = sorted(((_p_value([pair], side) * tests, pair) for pair in able), key=lambda each: each[0])
    for p_value, pair in ranked[:_MOST_NAMED]:
        if p_value <= ALPHA["cell"]:
            yield Change("cell", pair.axes, *failure_rates([pair]), p_value)


def _p_value(pairs: Sequence[Pair], side: int) -> float:
    """The chance of at least so many failures on `side`, or 1 where that is plainly not small."""
    if _z(pairs, side) < 1:
        return 1
    tables = Counter(_margins(pair, side) for pair in pairs)
    beyond_least = sum(p.failed[side] - max(0, sum(p.failed) - p.judged[1 - side]) for p in pairs)
    size = 1 + sum((len(_chances(*margins)) - 1) * count for margins, count in tables.items())
    spectrum = np.ones(size // 2 + 1, np.complex128)
    for margins, count in tables.items():
        spectrum *= np.fft.rfft(_chances(*margins), size) ** count
    return max(_LEAST_P, float(np.fft.irfft(spectrum, size)[beyond_least:].sum()))


def _z(pairs: Sequence[Pair], side: int) -> float:
    excess = variance = 0.0
    for pair in pairs:
        own, other, failed = _margins(pair, side)
        total = own + other
        excess += pair.failed[side] - own * failed / total
        variance += own * other * failed * (total - failed) / (total**2 * (total - 1))
    return excess / math.sqrt(variance) if variance else 0


def _margins(pair: Pair, side: int) -> tuple[int, int, int]:
    return pair.judged[side], pair.judged[1 - side], sum(pair.failed)


@lru_cache(10_000)
def _chances(own: int, other: int, failed: int) -> NDArray[np.float64]:
    """Of each number of failures that one side could have had, from the least to the most."""
    ways = _log_choose(own + other, failed)
    possible = range(max(0, failed - other), min(own, failed) + 1)
    return np.exp([_log_choose(own, n) + _log_choose(other, failed - n) - ways for n in possible])


def _log_choose(n: int, k: int) -> float:
    # Not scipy.stats, whose import takes longer than judging most runs.
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
