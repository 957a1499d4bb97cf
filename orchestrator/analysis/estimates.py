"""Times, rates and shifts, each with what is needed to weigh it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

_Z = NormalDist().inv_cdf(0.975)
RARE, _OFTEN = 0.05, 0.3


@dataclass(frozen=True)
class Latency:
    count: int
    p50: float | None
    p95: float | None


@dataclass(frozen=True)
class Rate:
    count: float
    of: int
    rate: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Sample:
    """Like measurements, as the sums that a database can give."""

    count: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.count


def latency_of(values_ms: NDArray[np.float64]) -> Latency:
    measured = np.sort(values_ms[~np.isnan(values_ms)])
    if not len(measured):
        return Latency(0, None, None)
    # Nearest rank gives a value that was observed. Interpolation would make nonsense of infinite ones.
    p50, p95 = (float(measured[math.ceil(len(measured) * percent / 100) - 1]) for percent in (50, 95))
    return Latency(len(measured), p50, p95)


def finite_sample(values_ms: Iterable[float]) -> Sample:
    """Leaves out the infinite times of calls in which the agent talked on."""
    finite = [ms for ms in values_ms if ms != math.inf]
    return Sample(len(finite), sum(finite), sum(ms * ms for ms in finite))


def rate_of(count: float, of: int) -> Rate:
    return Rate(count, of, count / of, wilson_interval(count, of)) if of else Rate(0, 0, None, None)


def is_rare(rate: Rate) -> bool:
    """At most 5% as counted, from enough tries to rule out 30%."""
    return rate.interval is not None and rate.count / rate.of <= RARE and rate.interval[1] < _OFTEN


def is_common(rate: Rate) -> bool:
    """Clearly above 5%. One event never shows that, whatever its interval says."""
    return rate.interval is not None and rate.count >= 2 and rate.interval[0] > RARE


def wilson_interval(successes: float, trials: int) -> tuple[float, float]:
    """At 95%. Written out because importing scipy.stats takes longer than summarising most runs."""
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return middle - half if successes else 0.0, middle + half if successes < trials else 1.0


def shift_of(pairs: Iterable[tuple[Sample, Sample]], confidence: float) -> tuple[float, float | None]:
    """How far the second of each pair lies above the first, and the half-width of its interval.

    This is least squares with a level for each pair and one shift for all, so that single calls can be
    paired too. The half-width is None where nothing shows the scatter.
    """
    from scipy.special import stdtrit

    weights, differences, scatter, freedom = [], [], 0.0, -1
    for first, second in pairs:
        weights.append(first.count * second.count / (first.count + second.count))
        differences.append(second.mean - first.mean)
        scatter += sum(max(0.0, each.squares - each.total * each.mean) for each in (first, second))
        freedom += first.count + second.count - 1
    shift = float(np.average(differences, weights=weights))
    if not freedom:
        return shift, None
    scatter += float(np.dot(weights, (np.array(differences) - shift) ** 2))
    return shift, float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(scatter / freedom / sum(weights))


def with_infinity_as_text(fields: Iterable[tuple[str, object]]) -> dict[str, object]:
    """For `asdict`. Null would read as "not measured", and jq would rank it below any limit."""
    return {name: "Infinity" if value == math.inf else value for name, value in fields}
