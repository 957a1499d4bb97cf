"""Forward selection: name the best condition that passes every test, set its calls aside, and look again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.analysis.causes.candidates import Candidate, Tally
from orchestrator.analysis.causes.evidence import Split, design_effects
from orchestrator.analysis.causes.factors import MEASURED, Codes, Factor, Mask, Term, mask_of
from orchestrator.analysis.causes.loading import Calls
from orchestrator.analysis.causes.shaping import Rival, name_best, sharpen

MOST_CAUSES = 5
# Shares of the false alarms allowed. Sets of levels take a little more, which exact tests leave spare.
_SINGLES, _PAIRS, _MEASURED = 0.45, 0.45, 0.05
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
        return found

    def _best(self, factors: Sequence[Factor]) -> _Tested | None:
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

    def _one_of_two(self, factors: Sequence[Factor], singles: Sequence[Candidate]) -> _Tested | None:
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

    def _best_measured(self, factors: Sequence[Factor]) -> _Tested | None:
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
