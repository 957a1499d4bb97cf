"""Once a condition has passed its tests: where exactly its edges lie, and what else could be named for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.analysis.causes.candidates import Tally
from orchestrator.analysis.causes.evidence import Split, gain
from orchestrator.analysis.causes.factors import DIALLED, LOAD, Factor, Mask, Term, mask_of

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
    terms: tuple[Term, ...], factors: Sequence[Factor], failed: Mask, among: Mask, effect: float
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
    terms: tuple[Term, ...], own: Term, factors: Sequence[Factor], failed: Mask, among: Mask, effect: float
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
