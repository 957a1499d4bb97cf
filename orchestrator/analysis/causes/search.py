"""Forward selection: name the best condition that passes every test, set its calls aside, and look again.

Conditions are ranked by likelihood, less a penalty for the number of similar ones. The best must pass
Fisher's exact test and raise the odds of failure by half, both with and without the calls that failed in
other ways. It must pass again with its counts divided by the design effect, since calls that share a cell or
a seed may fail together. Over several runs, outages and broken builds are named first, so that they hide
nothing else.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby, islice

import numpy as np
from numpy.typing import NDArray

from orchestrator.analysis.causes.evidence import Split, design_effects, gain
from orchestrator.analysis.causes.factors import (
    DIALLED,
    LOAD,
    MEASURED,
    PLANNED,
    TIME,
    BinnedFactor,
    Codes,
    Mask,
    Numbers,
    Term,
    mask_of,
)
from orchestrator.analysis.causes.loading import Calls
from orchestrator.analysis.causes.loading import combinations as numbered

# Scores every term and every pair of terms at once, from tables of counts.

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

    def __init__(self, factors: Sequence[BinnedFactor], failed: Mask, among: Mask) -> None:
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

    def terms(self, factor: BinnedFactor) -> tuple[list[Term], Numbers, Numbers]:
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


def _members(factor: BinnedFactor, terms: Sequence[Term]) -> Numbers:
    members = np.zeros((len(terms), factor.bins))
    for row, term in zip(members, terms, strict=True):
        row[list(term.bins)] = 1
    return members


def _sets(factor: BinnedFactor, hits: Numbers, sizes: Numbers) -> Iterator[Term]:
    """The worst two levels, the worst three and so on, each charged for all the sets of its size."""
    if factor.numbers is not None:
        return
    levels = [term.bins[0] for term in factor.terms if sizes[term.bins[0]]]
    worst = sorted((n for n in levels if hits[n]), key=lambda n: -hits[n] / sizes[n])
    for size in range(2, min(len(worst) + 1, len(levels))):
        cost = math.comb(len(levels), size) * (len(levels) - 2) / _SETS_SHARE
        yield Term(factor, tuple(sorted(worst[:size])), cost)


# Once a condition has passed its tests: where exactly its edges lie, and what else could be named for it.

# An account is ruled out when the calls are 20 times less likely under it.
_RULED_OUT = math.log(20)
_OWN_LOG_P = math.log(0.005)


@dataclass(frozen=True)
class Rival:
    """A term that could stand in for one of a cause's own."""

    replaces: Term
    term: Term
    same_calls: bool

    def within(self, terms: Sequence[Term]) -> tuple[Term, ...]:
        return tuple(self.term if term is self.replaces else term for term in terms)


def sharpen(terms: tuple[Term, ...], failed: Mask, among: Mask, effect: float) -> tuple[Term, ...]:
    shaped = list(terms)
    for n, term in enumerate(terms):
        held = among & shaped[1 - n].mask() if len(terms) == 2 else among
        if term.factor.numbers is None:
            shaped[n] = _with_like_levels(term, failed, among, held, effect)
        elif term.factor.is_drawn:
            shaped[n] = _with_best_edges(term, failed, among, held)
    return tuple(shaped)


def _with_like_levels(term: Term, failed: Mask, among: Mask, held: Mask, effect: float) -> Term:
    """Keeps the levels that stand out by themselves, and adds any other that does and fails as often."""
    factor, own = term.factor, Split.of(term.mask() & held, failed, among)
    hits, sizes = (
        np.bincount(factor.codes[m], minlength=factor.bins).tolist() for m in (held & failed, held)
    )
    worst = max(term.bins, key=lambda n: hits[n])

    def belongs(n: int) -> bool:
        if n in term.bins:
            alone = Split(hits[n], sizes[n], own.failed_outside, own.calls_outside)
            return n == worst or alone.deflated(effect, effect).log_p < _OWN_LOG_P
        alone = Split(hits[n], sizes[n], own.failed_outside - hits[n], own.calls_outside - sizes[n])
        is_like = 2 * hits[n] * own.calls >= own.failed * sizes[n]
        return is_like and alone.deflated(effect, effect).log_p < _OWN_LOG_P - math.log(factor.bins)

    bins = tuple(each.bins[0] for each in factor.terms if belongs(each.bins[0]))
    return replace(term, bins=bins) if len(bins) < factor.bins else term


def _with_best_edges(term: Term, failed: Mask, among: Mask, held: Mask) -> Term:
    """Moves each end from the edge of a bin to the number that fits best."""
    numbers = term.factor.numbers
    assert numbers is not None
    failures, total = int(np.count_nonzero(among & failed)), int(np.count_nonzero(among))
    for sign in (1, -1):
        edge, far = (term.high, term.low) if sign == 1 else (-term.low, -term.high)
        if not math.isfinite(edge):
            continue
        reach = held & (sign * numbers >= far)
        values, of_failures = np.sort(sign * numbers[reach]), np.sort(sign * numbers[reach & failed])
        edges = np.unique([edge, *of_failures[np.isfinite(of_failures)]])
        hits, sizes = np.searchsorted(of_failures, edges, "right"), np.searchsorted(values, edges, "right")
        best = float(edges[np.argmax(gain(hits, sizes, failures, total))])
        term = replace(term, high=best) if sign == 1 else replace(term, low=-best)
    return term


def name_best(
    terms: tuple[Term, ...], factors: Sequence[BinnedFactor], failed: Mask, among: Mask, effect: float
) -> tuple[tuple[Term, ...], list[Rival]]:
    """The most telling terms that pick these same calls, and the rivals that remain."""
    rivals: list[Rival] = []
    for n in range(len(terms)):
        own = terms[n]
        found = list(_rivals(terms, own, factors, failed, among, effect))
        if (likelier := _likelier(terms, own, [term for term, _ in found], failed, among)) is not own:
            own = likelier
            terms = (*terms[:n], own, *terms[n + 1 :])
            found = list(_rivals(terms, own, factors, failed, among, effect))
        best = min((own, *(term for term, same in found if same)), key=lambda term: term.preference)
        terms = (*terms[:n], best, *terms[n + 1 :])
        rivals += [Rival(best, term, same) for term, same in [(own, True), *found] if term is not best]
    named = {term.factor for term in terms}
    rivals = [rival for rival in rivals if rival.term.factor not in named]
    rivals.sort(key=lambda rival: (not rival.same_calls, rival.term.preference))
    return tuple(sorted(terms, key=lambda term: term.preference)), rivals


def _likelier(terms: tuple[Term, ...], own: Term, fitting: Sequence[Term], failed: Mask, among: Mask) -> Term:
    """A worker or a time may merely follow the route or the load, which are named until ruled out."""
    if own.factor.name not in DIALLED:
        return own

    def gain_of(term: Term) -> float:
        return Split.of(mask_of(Rival(own, term, False).within(terms)), failed, among).gain

    if planned := [term for term in fitting if term.factor.name not in DIALLED]:
        return max(planned, key=gain_of)
    loads = [term for term in fitting if term.is_heavy_load]
    return min((own, *loads), key=lambda term: term.preference)


def _rivals(
    terms: tuple[Term, ...],
    own: Term,
    factors: Sequence[BinnedFactor],
    failed: Mask,
    among: Mask,
    effect: float,
) -> Iterator[tuple[Term, bool]]:
    held = among
    for term in terms:
        held = held if term is own else held & term.mask()
    inside = mask_of(terms) & among
    gained = Split.of(inside, failed, among).gain
    # With the cause's calls counted as the failures, the best term is the one that picks most nearly those.
    tally = Tally([f for f in factors if all(f is not term.factor for term in terms)], inside, held)
    for factor in tally.factors:
        options, shared, sizes = tally.terms(factor)
        overlap = shared / (tally.failures + sizes - shared)
        if overlap.max() < 0.5:
            continue
        term = options[int(np.argmax(overlap))]
        if factor.is_drawn:
            term = _with_best_edges(term, inside, held, held)
        picked = term.mask() & held
        # A load that only one worker measured says no more than that worker's name.
        if factor.name in LOAD and Split.of(picked, failed, among & factor.known).gain < _RULED_OUT:
            continue
        if (gained - Split.of(picked, failed, among).gain) / effect < _RULED_OUT:
            yield term, bool((picked == inside).all())


# Runs in which nearly everything failed. Left in, they make a build that had a fault look like one more of
# them, and the fault's own condition is lost.

_DOWN_RATE, _DOWN_CALLS = 0.9, 4
# Of its calls, so many must be of a sort that passes in other runs. Otherwise its matrix may be to blame.
_USUALLY_FINE = 0.25


def outages(calls: Calls, failed: Mask, among: Mask) -> Iterator[Term]:
    """A window of time for each streak of such runs, in order."""
    time = next((factor for factor in calls.factors if factor.name == TIME), None)
    if len(calls.runs.levels) < 2 or time is None or time.numbers is None:
        return
    runs, count = calls.runs.codes, len(calls.runs.levels)
    sizes, hits = (np.bincount(runs[m], minlength=count) for m in (among, among & failed))
    is_down = (sizes >= _DOWN_CALLS) & (hits >= _DOWN_RATE * sizes)
    if not is_down.any():
        return
    own = (f for f in calls.factors if f.name in PLANNED or f.name.startswith("settings."))
    sorts = numbered((f for f in own if f.name != "agent_version" and not f.is_drawn), len(calls))
    up = among & ~is_down[runs]
    tried, failures = (np.bincount(sorts[m], minlength=sorts.max() + 1) for m in (up, up & failed))
    is_down &= (
        np.bincount(runs[among & (2 * failures < tried)[sorts]], minlength=count) >= _USUALLY_FINE * sizes
    )
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    np.fmin.at(first, runs[among], time.numbers[among])
    np.fmax.at(last, runs[among], time.numbers[among])
    in_order = sorted(np.flatnonzero(sizes).tolist(), key=first.__getitem__)
    for down, each in groupby(in_order, key=is_down.__getitem__):
        if down:
            streak = [*each]
            low, high = float(first[streak].min()), float(last[streak].max())
            ends = -math.inf if low == first.min() else low, math.inf if high == last.max() else high
            yield Term(time, (), len(in_order) ** 2, *ends)


MOST_CAUSES = 5
# Shares of the false alarms allowed. Sets of levels take a little more, which exact tests leave spare.
_SINGLES, _PAIRS, _MEASURED, _OUTAGES = 0.45, 0.45, 0.05, 0.05
# Each further search is another chance of a false name, so later causes must be clearer.
_LATER = 0.2
_TRIED = 4
# The log-likelihood by which a pair must beat a single term, beyond what it costs to have searched pairs.
_PAIR_MARGIN = 1.0
# Very many calls make any difference significant.
_LEAST_ODDS_RATIO = 1.5


@dataclass(frozen=True)
class Found:
    terms: tuple[Term, ...]
    rivals: list[Rival]
    among: Mask
    """The calls that can show the failure, less those under earlier causes."""
    log_p: float
    design_effects: tuple[float, float]


@dataclass(frozen=True)
class _Tested:
    candidate: Candidate
    log_p: float
    design_effects: tuple[float, float]


class Search:
    """For one kind of failure."""

    def __init__(self, calls: Calls, failed: Mask, eligible: Mask, alpha: float) -> None:
        self._calls, self._failed, self._among, self._log_alpha = calls, failed, eligible, math.log(alpha)
        passed = np.array([kind is None for kind in calls.kinds.levels])[calls.kinds.codes]
        self._unmasked = passed | failed
        self.rests_on_repeats = False
        """Whether some condition would have been named, had its calls been independent."""

    def run(self) -> list[Found]:
        found: list[Found] = []
        measured = [factor for factor in self._calls.factors if factor.name in MEASURED]
        settled = [factor for factor in self._calls.factors if factor.name not in MEASURED]
        down = [*islice(self._outages(settled), MOST_CAUSES)]
        while len(found) < MOST_CAUSES:
            # A measure gets only what nothing settled before the call explains, as it may be an effect.
            best = self._best(settled) or self._best_measured(measured)
            if best is None:
                break
            effect = best.design_effects[0]
            terms = sharpen(best.candidate.terms, self._failed, self._among, effect)
            factors = measured if terms[0].factor in measured else settled
            terms, rivals = name_best(terms, factors, self._failed, self._among, effect)
            found.append(Found(terms, rivals, self._among, best.log_p, best.design_effects))
            self._among = self._among & ~mask_of(terms)
            if len(found) == 1:
                self._log_alpha += math.log(_LATER)
        return down + found

    def _outages(self, factors: Sequence[BinnedFactor]) -> Iterator[Found]:
        """Sets each aside as it is given, the longest first."""
        windows = outages(self._calls, self._failed, self._among)
        for window in sorted(windows, key=lambda each: -self._split(each.mask()).calls):
            split = self._split(window.mask())
            log_p = split.log_p + math.log(window.cost / _OUTAGES)
            # Other runs may have gone well at the same time.
            if split.failed >= _DOWN_RATE * split.calls and log_p <= self._log_alpha:
                terms, rivals = name_best((window,), factors, self._failed, self._among, 1)
                found = Found(terms, rivals, self._among, log_p, (1, 1))
                self._among = self._among & ~mask_of(terms)
                yield found

    def _best(self, factors: Sequence[BinnedFactor]) -> _Tested | None:
        tally = Tally(factors, self._failed, self._among)
        singles = tally.singles(_SINGLES)
        single = next(filter(None, map(self._test, singles[:_TRIED])), None)
        for pair in tally.pairs(_PAIRS, singles)[:_TRIED]:
            if single and pair.score <= single.candidate.score:
                break
            tested = self._test(pair)
            if tested and self._needs_both(tested, single, len(singles)):
                return tested
        return single or self._one_of_two(factors, singles)

    def _one_of_two(self, factors: Sequence[BinnedFactor], singles: Sequence[Candidate]) -> _Tested | None:
        """Two causes make each other's cells look flaky, so each is tested without the other's calls."""
        if not (self.rests_on_repeats and singles):
            return None
        first = singles[0]
        rest = self._among & ~mask_of(first.terms)
        seconds = Tally(factors, self._failed, rest).singles(_SINGLES)
        if not (seconds and self._test(seconds[0], rest)):
            return None
        tested = self._test(first, self._among & ~mask_of(seconds[0].terms))
        if tested is None:
            return None
        # The other cause's calls are still among those that it is contrasted with.
        outside = self._effects(first.terms, mask_of(first.terms), self._among)[1]
        return replace(tested, design_effects=(tested.design_effects[0], outside))

    def _best_measured(self, factors: Sequence[BinnedFactor]) -> _Tested | None:
        singles = Tally(factors, self._failed, self._among).singles(_MEASURED)
        return next(filter(None, map(self._test, singles[:_TRIED])), None)

    def _needs_both(self, pair: _Tested, single: _Tested | None, factors: int) -> bool:
        terms = pair.candidate.terms
        simpler = [(term, math.log(term.cost * factors / _SINGLES)) for term in terms]
        if single:
            simpler.append((single.candidate.terms[0], single.candidate.log_cost))
        gained = self._split(mask_of(terms)).gain
        return all(
            (gained - self._split(term.mask()).gain) / pair.design_effects[0]
            > pair.candidate.log_cost - log_cost + _PAIR_MARGIN
            for term, log_cost in simpler
        )

    def _split(self, inside: Mask) -> Split:
        return Split.of(inside, self._failed, self._among)

    def _test(self, candidate: Candidate, among: Mask | None = None) -> _Tested | None:
        among = self._among if among is None else among
        limit = self._log_alpha - candidate.log_cost
        if candidate.split.log_p > limit:
            return None
        inside = mask_of(candidate.terms)
        whole = Split.of(inside, self._failed, among)
        odds = whole.failed * (whole.calls_outside - whole.failed_outside)
        if odds < _LEAST_ODDS_RATIO * whole.failed_outside * (whole.calls - whole.failed):
            return None
        # A call has only its earliest failure's kind, so one kind's cause can hide another kind, whose
        # failures then seem to gather everywhere else. And a failure can decide whether there is a measure.
        fair = among & self._unmasked & candidate.terms[0].factor.known
        splits = whole, Split.of(inside, self._failed, fair)
        if max(split.log_p for split in splits) > limit:
            return None
        effects = self._effects(candidate.terms, inside, among)
        log_p = max(split.deflated(*effects).log_p for split in splits)
        if log_p > limit:
            self.rests_on_repeats |= effects[0] > 1.5
            return None
        return _Tested(candidate, log_p + candidate.log_cost, effects)

    def _effects(self, terms: Sequence[Term], inside: Mask, among: Mask) -> tuple[float, float]:
        by_cell, by_audio = (
            self._effects_of(groups, terms, inside, among)
            for groups in (self._calls.cells, self._calls.audio)
        )
        return max(by_cell[0], by_audio[0]), max(by_cell[1], by_audio[1])

    def _effects_of(
        self, groups: Codes, terms: Sequence[Term], inside: Mask, among: Mask
    ) -> tuple[float, float]:
        count = int(groups.max()) + 1
        if count == len(groups):
            return 1.0, 1.0
        are_named = count <= math.prod(term.factor.bins for term in terms) and _determine(terms, groups)
        return design_effects(groups[among], inside[among], self._failed[among], are_named=are_named)


def _determine(terms: Sequence[Term], groups: Codes) -> bool:
    """Whether knowing these factors is knowing the group."""
    key = terms[0].factor.codes.astype(np.intp) * 256 + terms[-1].factor.codes
    group_of = np.zeros(256 * 256, groups.dtype)
    group_of[key] = groups
    return bool((group_of[key] == groups).all())
