"""How strongly failures gather in a set of calls, allowing for calls that are not independent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.analysis.causes.factors import Codes, Mask, Numbers

_TAIL_TERMS = 5_000
# In so small a matrix, a cell that differs from the others is itself the finding.
_FEW_GROUPS = 16
# The best of many conditions has gathered flaky groups by luck, so what it leaves understates their likeness.
_CAUTION = 1.4


@dataclass(frozen=True)
class Split:
    """Failures and calls, inside a condition and outside it."""

    failed: float
    calls: float
    failed_outside: float
    calls_outside: float

    @classmethod
    def of(cls, inside: Mask, failed: Mask, among: Mask) -> "Split":
        inside, failed = inside & among, failed & among
        both, calls, failures, total = (
            int(np.count_nonzero(m)) for m in (inside & failed, inside, failed, among)
        )
        return cls(both, calls, failures - both, total - calls)

    @property
    def gain(self) -> float:
        failures, total = self.failed + self.failed_outside, self.calls + self.calls_outside
        return float(gain(self.failed, self.calls, failures, total))

    @property
    def log_p(self) -> float:
        """Of Fisher's one-sided exact test, extended to counts that are not whole."""
        from scipy.special import gammaln

        if self.failed * self.calls_outside <= self.failed_outside * self.calls:
            return 0.0
        passed, passed_outside = self.calls - self.failed, self.calls_outside - self.failed_outside
        moved = np.arange(min(int(min(passed, self.failed_outside) + 1e-9) + 1, _TAIL_TERMS))
        cells = self.failed + moved, passed - moved, self.failed_outside - moved, passed_outside + moved
        margins = self.calls, self.calls_outside, self.failed + self.failed_outside, passed + passed_outside
        constant = sum(math.lgamma(n + 1) for n in margins) - math.lgamma(self.calls + self.calls_outside + 1)
        return min(0.0, constant + float(np.logaddexp.reduce(-gammaln(np.array(cells) + 1).sum(axis=0))))

    def deflated(self, inside: float, outside: float) -> "Split":
        return Split(
            self.failed / inside,
            self.calls / inside,
            self.failed_outside / outside,
            self.calls_outside / outside,
        )


def gain(failed: ArrayLike, calls: ArrayLike, failures: float, total: float) -> Numbers:
    """The log-likelihood gained by giving these calls a higher rate of their own; 0 if theirs is lower."""
    hits, size = np.asarray(failed, np.float64), np.asarray(calls, np.float64)
    gained = _fit(hits, size) + _fit(failures - hits, total - size) - _fit(failures, total)
    return np.where(hits * total > failures * size, gained, 0.0)


def _fit(failed: Any, calls: Any) -> Any:
    return _x_log_x(failed) + _x_log_x(calls - failed) - _x_log_x(calls)


def _x_log_x(x: Any) -> Any:
    return x * np.log(np.maximum(x, 1e-300))


def design_effects(groups: Codes, inside: Mask, failed: Mask, *, are_named: bool) -> tuple[float, float]:
    """How many calls are worth one independent call, inside and outside, given that groups fail together.

    That tendency is estimated from what the condition leaves unexplained, so independent calls lose nothing.
    A condition that holds few groups would explain their own flakiness away, so the estimate then leans
    on all the likeness there is, unless the condition's factors are all that sets groups apart (`are_named`).
    """
    count = int(groups.max()) + 1
    units = groups * 2 + inside
    sizes = np.bincount(units, minlength=2 * count).reshape(count, 2).astype(np.float64)
    hits = np.bincount(units[failed], minlength=2 * count).reshape(count, 2).astype(np.float64)
    sides = [(hits[:, side], sizes[:, side]) for side in (1, 0)]
    likeness = min(1.0, _likeness(sides) * _CAUTION)
    if not are_named and np.count_nonzero(sizes[:, 0] + sizes[:, 1]) > _FEW_GROUPS:
        overall = _likeness([(hits[:, 0] + hits[:, 1], sizes[:, 0] + sizes[:, 1])])
        likeness += max(0.0, overall - likeness) * 2 / max(2, int(np.count_nonzero(sizes[:, 1])))
    within, without = (1 + likeness * (_dot(size, size) / max(1, float(size.sum())) - 1) for _, size in sides)
    return max(1.0, within), max(1.0, without)


def _likeness(sides: list[tuple[Numbers, Numbers]]) -> float:
    """The correlation between two calls of one group, each side being taken around its own rate."""
    together = possible = 0.0
    for hits, sizes in sides:
        calls = float(sizes.sum())
        rate = float(hits.sum()) / max(1.0, calls)
        excess = hits - rate * sizes
        together += _dot(excess, excess) - calls * rate * (1 - rate)
        possible += (_dot(sizes, sizes) - calls) * rate * (1 - rate)
    return min(1.0, max(0.0, together / possible)) if possible > 0 else 0.0


def _dot(a: Numbers, b: Numbers) -> float:
    # BLAS would start threads, which cost more than they save.
    return float(np.einsum("i,i", a, b))
