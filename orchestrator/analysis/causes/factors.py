"""How the search for causes ranks the factors, and the terms that can be formed from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Double, Integer

from orchestrator.spec import AUGMENT, Scalar
from orchestrator.store.schema.factors import FACTORS, FROM_SPEC, Source, factor_names

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]

TIME = "started_at"
NUMBERS = tuple(each.name for each in FACTORS if issubclass(each.sql_type, Double | Integer))
# In order of preference among factors that pick the same calls: a physical number says the most.
PATH_NUMBERS = tuple(name for name in factor_names(Source.PATH) if name in NUMBERS)
PLANNED = factor_names(*FROM_SPEC)
MEASURED = tuple(each.name for each in FACTORS if each.may_be_effect)
DIALLED = tuple(each.name for each in FACTORS if each.name not in (*PLANNED, *MEASURED))
SEARCHED = (*PLANNED, *DIALLED, *MEASURED)
LOAD = tuple(each.name for each in FACTORS if each.is_load)
# Here a null says only that nothing was measured, so it is never a cause.
MAY_BE_UNKNOWN = factor_names(Source.ATTEMPT, Source.RECORDING, Source.SCORING)
# Any other null is a level apart, on no side of a threshold.
NULL_MEANS = {each.name: each.null for each in FACTORS if each.null}
_WORSE_WHEN_LOW = tuple(each.name for each in FACTORS if each.worse_when_low)

_MOST_LEVELS = 250
_MOST_STEPS = 16
_CUTS = np.array([0.01, 0.03, *np.arange(1, 12) / 12, 0.97, 0.99])


@dataclass(frozen=True, eq=False)
class BinnedFactor:
    """A column's calls sorted into bins: one for each level, or for each stretch of numbers."""

    name: str
    codes: NDArray[np.uint8]
    bins: int
    terms: list["Term"] = field(default_factory=list)
    levels: Sequence[Scalar | None] = ()
    numbers: Numbers | None = None
    is_drawn: bool = False
    """Whether it has too many numbers for each to have a bin."""

    @property
    def is_users(self) -> bool:
        return "." in self.name

    @property
    def is_augment(self) -> bool:
        return self.name.startswith(f"{AUGMENT}.")

    @property
    def known(self) -> Mask | np.bool_:
        """The calls for which it is known."""
        if self.name not in MAY_BE_UNKNOWN:
            return np.True_
        if self.numbers is not None:
            return ~np.isnan(self.numbers)
        return np.array([*(level is not None for level in self.levels), True])[self.codes]


@dataclass(frozen=True)
class Term:
    """One factor at some of its levels, or within a range of numbers that includes both ends."""

    factor: BinnedFactor
    bins: tuple[int, ...]
    cost: float
    """One over its share of the false alarms that its factor is allowed."""
    low: float = -math.inf
    high: float = math.inf
    """Both ends are NaN for the calls that have no number."""

    def mask(self) -> Mask:
        numbers = self.factor.numbers
        if numbers is not None and not math.isnan(self.low):
            return (numbers >= self.low) & (numbers <= self.high)
        chosen = np.zeros(self.factor.bins, np.bool_)
        chosen[list(self.bins)] = True
        return chosen[self.factor.codes]

    @property
    def is_window(self) -> bool:
        return self.low > -math.inf and self.high < math.inf

    @property
    def is_heavy_load(self) -> bool:
        return self.factor.name in LOAD and self.low > -math.inf and self.high == math.inf

    @property
    def preference(self) -> tuple[int, int]:
        """Lowest for the term to name, among those that pick the same calls."""
        name = self.factor.name
        if self.factor.is_augment:  # To have a transform at all is to be a certain persona.
            return 2, SEARCHED.index("persona")
        if self.factor.is_users:
            return 1, SEARCHED.index("agent_version")
        if name not in PATH_NUMBERS:
            return 1 if name in PLANNED else 3 if self.is_heavy_load else 4, SEARCHED.index(name)
        is_worse = self.low == -math.inf if name in _WORSE_WHEN_LOW else self.high == math.inf
        return 0 if is_worse else 2, SEARCHED.index(name)


def mask_of(terms: Sequence[Term]) -> Mask:
    return terms[0].mask() if len(terms) == 1 else terms[0].mask() & terms[1].mask()


def of_levels(name: str, codes: Codes, levels: Sequence[Scalar | None]) -> BinnedFactor:
    """`codes` index `levels`. The rarest of very many levels share a last bin, which is never named."""
    counts = np.bincount(codes, minlength=len(levels))
    by_name = sorted(np.flatnonzero(counts).tolist(), key=lambda code: str(levels[code]))
    kept = sorted(by_name, key=lambda code: -counts[code])[:_MOST_LEVELS]
    renumbered = np.full(len(levels), len(kept), np.uint8)
    renumbered[kept] = np.arange(len(kept))
    bins = len(kept) + (len(by_name) > len(kept))
    factor = BinnedFactor(name, renumbered[codes], bins, levels=[levels[code] for code in kept])
    nameable = [n for n, level in enumerate(factor.levels) if level is not None or name not in MAY_BE_UNKNOWN]
    factor.terms.extend(Term(factor, (n,), len(nameable)) for n in nameable)
    return factor


def of_numbers(name: str, numbers: Numbers) -> BinnedFactor:
    """Null is NaN."""
    if name in NULL_MEANS:
        numbers = np.where(np.isnan(numbers), NULL_MEANS[name].number, numbers)
    missing = np.isnan(numbers)
    values = np.unique(numbers[~missing])
    firsts = _first_of_each_bin(values)
    lows, highs = values[firsts].tolist(), [*values[firsts[1:] - 1].tolist(), math.inf]
    steps = len(lows)
    codes = np.where(missing, steps, np.searchsorted(lows, numbers, "right") - 1).astype(np.uint8)
    factor = BinnedFactor(
        name, codes, steps + int(missing.any()), numbers=numbers, is_drawn=steps < len(values)
    )

    sides = [(0, n) for n in range(steps - 1)] + [(n, steps - 1) for n in range(1, steps)]
    has_unset = missing.any() and name not in MAY_BE_UNKNOWN
    sides += [(0, steps - 1)] if has_unset else []
    inner = range(1, steps - 1)
    # An outage is a window of time, and one value of a swept setting can be worse than its neighbours.
    windows = [(a, b) for a in inner for b in inner if a <= b and (name == TIME or a == b)]
    windows = windows if name == TIME or not factor.is_drawn else []
    for spans, share in (sides, 0.7 if windows else 1), (windows, 0.3):
        for first, last in spans:
            cost = (len(spans) + has_unset) / share
            low = lows[first] if first else -math.inf
            factor.terms.append(Term(factor, tuple(range(first, last + 1)), float(cost), low, highs[last]))
    if has_unset:
        factor.terms.append(Term(factor, (steps,), factor.terms[0].cost, math.nan, math.nan))
    return factor


def _first_of_each_bin(values: Numbers) -> NDArray[np.intp]:
    if len(values) <= _MOST_STEPS:
        return np.arange(len(values))
    cuts = (_CUTS * len(values)).astype(np.intp)
    cuts = cuts[((_CUTS > 0.05) & (_CUTS < 0.95)) | (np.minimum(cuts, len(values) - cuts) >= 10)]
    beside_null = np.flatnonzero(np.diff(np.isinf(values))) + 1
    return np.unique([0, *cuts, *beside_null])
