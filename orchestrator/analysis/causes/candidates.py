"""Scores every term and every pair of terms at once, from tables of counts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from orchestrator.analysis.causes.evidence import Split, gain
from orchestrator.analysis.causes.factors import Factor, Mask, Numbers, Term

# Candidates are ranked on at most so many failures, and as many other calls. Tests use every call.
_SAMPLE = 25_000
_MOST_PAIRED = 40
_SETS_SHARE = 0.15


@dataclass(frozen=True)
class Candidate:
    terms: tuple[Term, ...]
    split: Split
    gain: float
    log_cost: float
    """What its p-value is multiplied by, for all that was tried beside it."""

    @property
    def score(self) -> float:
        return self.gain - self.log_cost


class Tally:
    """The calls still to be explained, counted by the bins of each factor."""

    def __init__(self, factors: Sequence[Factor], failed: Mask, among: Mask) -> None:
        hits, others = _thinned(among & failed), _thinned(among & ~failed)
        rows = np.concatenate([hits, others])
        self.failures, self._total = len(hits), len(rows)
        codes = {factor: factor.codes[rows].astype(np.intp) for factor in factors}
        self._codes = {f: each for f, each in codes.items() if len(each) and each.min() < each.max()}
        self.factors = list(self._codes)

    def singles(self, share: float) -> list[Candidate]:
        """The best term of each factor, best first. `share` is that of all false alarms that they may use."""
        found = []
        for factor in self.factors:
            terms, hits, sizes = self.terms(factor)
            gains = gain(hits, sizes, self.failures, self._total)
            costs = np.log([term.cost * len(self.factors) / share for term in terms])
            n = int(np.argmax(np.where(gains > 0, gains - costs, -np.inf)))
            found.append(self._candidate((terms[n],), hits[n], sizes[n], gains[n], costs[n]))
        return sorted(found, key=lambda each: -each.score)

    def terms(self, factor: Factor) -> tuple[list[Term], Numbers, Numbers]:
        """Its terms and its likeliest sets of levels, with the failures and calls in each."""
        hits, sizes = self._count(self._codes[factor], factor.bins)
        terms = [*factor.terms, *_sets(factor, hits, sizes)]
        members = _members(factor, terms)
        return terms, members @ hits, members @ sizes

    def pairs(self, share: float, ranked: Sequence[Candidate]) -> list[Candidate]:
        """The best pair of terms for each two factors, best first."""
        tried = math.comb(len(self.factors), 2)
        sides = []
        for factor in (each.terms[0].factor for each in ranked[:_MOST_PAIRED]):
            terms = [term for term in factor.terms if not term.is_window or len(term.bins) == 1]
            sides.append((factor, terms, _members(factor, terms), np.log([term.cost for term in terms])))
        found = []
        for (a, terms_a, in_a, cost_a), (b, terms_b, in_b, cost_b) in combinations(sides, 2):
            tables = self._count(self._codes[a] * b.bins + self._codes[b], a.bins * b.bins)
            hits, sizes = (in_a @ table.reshape(a.bins, b.bins) @ in_b.T for table in tables)
            gains = gain(hits, sizes, self.failures, self._total)
            costs = cost_a[:, None] + cost_b + math.log(tried / share)
            at = divmod(int(np.argmax(gains - costs)), len(terms_b))
            pair = terms_a[at[0]], terms_b[at[1]]
            found.append(self._candidate(pair, hits[at], sizes[at], gains[at], costs[at]))
        return sorted(found, key=lambda each: -each.score)

    def _count(self, codes: NDArray[np.intp], bins: int) -> tuple[Numbers, Numbers]:
        hits, sizes = np.bincount(codes[: self.failures], minlength=bins), np.bincount(codes, minlength=bins)
        return hits.astype(np.float64), sizes.astype(np.float64)

    def _candidate(
        self, terms: tuple[Term, ...], hits: float, size: float, gained: float, log_cost: float
    ) -> Candidate:
        split = Split(hits, size, self.failures - hits, self._total - size)
        return Candidate(terms, split, float(gained), float(log_cost))


def _thinned(chosen: Mask) -> NDArray[np.intp]:
    rows = np.flatnonzero(chosen)
    return rows if len(rows) <= _SAMPLE else np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, False))


def _members(factor: Factor, terms: Sequence[Term]) -> Numbers:
    members = np.zeros((len(terms), factor.bins))
    for row, term in zip(members, terms, strict=True):
        row[list(term.bins)] = 1
    return members


def _sets(factor: Factor, hits: Numbers, sizes: Numbers) -> Iterator[Term]:
    """The worst two levels, the worst three and so on, each charged for all the sets of its size."""
    if factor.numbers is not None:
        return
    levels = [term.bins[0] for term in factor.terms if sizes[term.bins[0]]]
    worst = sorted((n for n in levels if hits[n]), key=lambda n: -hits[n] / sizes[n])
    for size in range(2, min(len(worst) + 1, len(levels))):
        cost = math.comb(len(levels), size) * (len(levels) - 2) / _SETS_SHARE
        yield Term(factor, tuple(sorted(worst[:size])), cost)
