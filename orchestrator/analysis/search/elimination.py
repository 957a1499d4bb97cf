"""Which of the differences between a failing and a passing call bring the failure on, and what to try next.

A mix is a set of suspects, a bit for each, that are as in the failing call; the rest are as in the passing
one. An account says which mixes fail at a top rate, while the others fail at a background rate. The search
keeps the posterior over accounts and both rates, and tries the mixes that say most about the account.
Of two causes one may be the weaker, and any streak of failures may be an outage.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, groupby, permutations, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

MAX_SUSPECTS = 12
MAX_AT_ONCE = 6
"""Calls placed together cannot learn from each other, so more would waste the budget."""

# Each with its prior.
_TOPS = {0.99: 0.36, 0.85: 0.14, 0.65: 0.16, 0.48: 0.18, 0.33: 0.11, 0.2: 0.05}
_BACKGROUNDS = {0.008: 0.52, 0.035: 0.34, 0.12: 0.14}
_SIZES = {0: 0.14, 1: 0.4, 2: 0.2, 3: 0.05, 4: 0.01}
_NEVER, _EITHER, _EITHER_UNEVENLY, _WEAKER_RATE = 0.12, 0.06, 0.03, 0.35
_OUTAGE, _LEAST_OUTAGE, _DOWN = 0.005, 4, 20
_LIKELY, _SURE, _COMPLETE, _SOUND = 0.7, 0.97, 0.99, 0.997
_SHOWINGS, _HOPELESS, _HOPELESS_MIX = 2, 8, 4

_Array = NDArray[np.float64]
_Levels = NDArray[np.int8]
Account = tuple[int, ...]
"""Sets of suspects, any one of which is enough. With none nothing fails, and with the empty set all does."""
Trial = tuple[int, bool | None]
"""A mix, and whether its call failed in the way that is being traced. None says nothing."""
Finding = Literal["isolated", "not-reproduced", "fails-regardless", "changed", "undecided", "unjudged"]


@dataclass(frozen=True)
class Result:
    finding: Finding
    account: Account = ()
    """The likeliest, which is only a guess while `undecided`."""
    confidence: float = 0.0
    cleared: int = 0
    """The suspects that the failure does not need."""
    is_settled: bool = False


def members(mix: int) -> list[int]:
    return [n for n in range(mix.bit_length()) if mix >> n & 1]


def brings_on(account: Account, mix: int) -> bool:
    return any(needed & mix == needed for needed in account)


@dataclass(frozen=True)
class Elimination:
    suspects: int

    def result(self, trials: Sequence[Trial]) -> Result:
        if sum(failed is not None for _, failed in trials) < _SHOWINGS:
            return Result("unjudged")
        accounts, numbers, _, _ = _model(self.suspects)
        chances = np.bincount(numbers, self._posterior(trials).sum(axis=1))
        best, confidence = accounts[chances.argmax()], float(chances.max())
        # A suspect that gets no verdict by itself may be a second cause, and the first is one all the same.
        for n, alone in enumerate(_without(best, trials, self.suspects)):
            rival = tuple(sorted([*best, 1 << n]))
            if len(alone) >= _SHOWINGS and set(alone) == {None} and any(best) and rival in accounts:
                confidence += float(chances[accounts.index(rival)])
        # A false cause costs more than a second one that is missed.
        sound = chances[[set(best) <= set(account) for account in accounts]].sum()
        is_settled = bool(confidence >= _COMPLETE and sound >= _SOUND) if any(best) else confidence >= _SURE
        if confidence < _SURE or _unshown(best, trials):
            return Result("undecided", best, confidence, 0, is_settled)
        needs = np.array([sum(account) if account else -1 for account in accounts])
        cleared = sum(
            1 << n
            for n, alone in enumerate(_without(best, trials, self.suspects))
            if chances[needs >> n & 1 == 0].sum() >= _SURE and not _keep_failing(alone)
        )
        finding: Finding = "isolated" if any(best) else "fails-regardless" if best else "not-reproduced"
        return Result(finding, best, confidence, cleared, is_settled)

    def next_mixes(self, trials: Sequence[Trial], count: int) -> list[int]:
        """Up to `count` that together say most. None once more would not help."""
        found, count = self.result(trials), min(count, MAX_AT_ONCE)
        if found.finding == "unjudged" and len(trials) >= _HOPELESS:
            return []
        if [failed for _, failed in trials if failed is not None][-_DOWN:] == [True] * _DOWN:
            return []
        owed = _unshown(found.account, trials) if found.confidence >= _LIKELY else []
        blank = Counter(mix for mix, failed in trials if failed is None)
        judged = {mix for mix, failed in trials if failed is not None}
        owed = [mix for mix in owed if mix in judged or blank[mix] < _HOPELESS_MIX]
        if found.is_settled:
            return owed[:count]
        # The two calls themselves go first, since all else assumes that one fails and the other does not.
        chosen = (owed if trials else [(1 << self.suspects) - 1, 0])[:count]
        levels, worth = _model(self.suspects)[3], self._worth(trials)
        # One posterior, not normalised, for each way that the calls chosen so far may end.
        futures = self._posterior(trials)[None]
        for number in range(count):
            if number == len(chosen):
                chosen.append(int(np.argmax(_gains(futures, levels) * worth)))
            failing = futures * _RATES[levels[:, chosen[number]]]
            futures = np.concatenate([failing, futures - failing])
        return chosen

    def _posterior(self, trials: Sequence[Trial]) -> _Array:
        """By row of the model and set of rates."""
        _, _, prior, levels = _model(self.suspects)
        logs = np.log(np.outer(prior, _RATES_PRIOR))
        judged = [trial for trial in trials if trial[1] is not None]
        for failed, streak in groupby(judged, key=lambda trial: trial[1]):
            mixes = [mix for mix, _ in streak]
            own = np.log(_RATES if failed else 1 - _RATES)[levels[:, mixes]].sum(axis=1)
            # An outage that has lasted for the whole of a long search is how the agent is.
            may_be_outage = failed and len(mixes) >= _LEAST_OUTAGE and not _DOWN <= len(mixes) == len(judged)
            logs += np.logaddexp(own, np.log(_OUTAGE)) if may_be_outage else own
        weights: _Array = np.exp(np.maximum(logs - logs.max(), -100))
        return weights / float(weights.sum())

    def _worth(self, trials: Sequence[Trial]) -> _Array:
        """Steers away from mixes like those that got no verdict, which would otherwise be tried for ever."""
        mixes = np.arange(1 << self.suspects)
        tried = np.array([mix for mix, _ in trials], np.intp)
        likeness = 0.5 ** np.bitwise_count(mixes[:, None] ^ tried).astype(np.float64)
        wasted = likeness @ np.array([1.0 if failed is None else -1.0 for _, failed in trials])
        return np.asarray(0.3 ** np.maximum(wasted, 0))


def _unshown(account: Account, trials: Sequence[Trial]) -> list[int]:
    """The calls that it takes to show an account outright, whatever the model makes of the others.

    Each set must have failed with nothing else changed, and passed with any one member taken away.
    """
    seen = Counter(trials)
    wanted = [(needed, True) for needed in account]
    wanted += [(needed ^ 1 << n, False) for needed in account for n in members(needed)]
    return [trial[0] for times in range(_SHOWINGS) for trial in dict.fromkeys(wanted) if seen[trial] <= times]


def _without(account: Account, trials: Sequence[Trial], suspects: int) -> list[list[bool | None]]:
    """For each suspect, how the calls ended that had it and not the account's cause."""
    others = [trial for trial in trials if not brings_on(account, trial[0])]
    return [[failed for mix, failed in others if mix >> n & 1] for n in range(suspects)]


def _keep_failing(results: list[bool | None]) -> bool:
    """Such calls clear nothing, since there may be more causes than any account has."""
    return results.count(True) >= max(_SHOWINGS, min(_TOPS) * (len(results) - results.count(None)))


def _gains(futures: _Array, levels: _Levels) -> _Array:
    """For each mix, what one more call of it would tell of the account, in nats."""

    def doubt(failed: _Array, of: _Array) -> _Array:
        return np.asarray((entr(failed) + entr(np.maximum(of - failed, 0)) - entr(of)).sum(axis=0))

    whole, failing, left = futures.sum(axis=2), np.zeros(1), np.zeros(1)
    for level, rates in enumerate(_RATES):
        is_at, failed = (levels == level).astype(np.float64), futures @ rates
        failing, left = failing + failed @ is_at, left + doubt(failed, whole) @ is_at
    gains: _Array = doubt(failing, whole.sum(axis=1, keepdims=True)) - left
    return gains.clip(min=1e-12)


_RATES = np.array([(low, min(top, _WEAKER_RATE), top) for top, low in product(_TOPS, _BACKGROUNDS)]).T
"""With no cause, with only the weaker of two, and with the cause."""
_RATES_PRIOR = np.outer(list(_TOPS.values()), list(_BACKGROUNDS.values())).ravel()


@lru_cache(2)
def _model(suspects: int) -> tuple[list[Account], list[int], _Array, _Levels]:
    """The accounts, and for each row its account's number, its prior, and which rate each mix fails at."""
    bits = [1 << n for n in range(suspects)]
    # A row gives each set of its account the level of its rate, the weaker first.
    families: list[tuple[list[dict[int, int]], float]] = [
        ([{}], _NEVER),
        ([{one: 2, other: 2} for one, other in combinations(bits, 2)], _EITHER),
        ([{one: 1, other: 2} for one, other in permutations(bits, 2)], _EITHER_UNEVENLY),
        *(([{sum(some): 2} for some in combinations(bits, size)], p) for size, p in _SIZES.items()),
    ]
    rows = [row for family, _ in families for row in family]
    prior = np.array([share / len(family) for family, share in families for _ in family])
    mixes, levels = np.arange(1 << suspects), np.zeros((len(rows), 1 << suspects), np.int8)
    numbers: dict[Account, int] = {}
    for of_mixes, row in zip(levels, rows, strict=True):
        numbers.setdefault(tuple(sorted(row)), len(numbers))
        for needed, level in row.items():
            of_mixes[mixes & needed == needed] = level
    return list(numbers), [numbers[tuple(sorted(row))] for row in rows], prior, levels
