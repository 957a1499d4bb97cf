"""Which of the differences between a failing and a passing call bring the failure on, and what to try next.

A mix is a set of suspects, a bit for each, that are as in the failing call; the rest are as in the passing
one. An account says which mixes fail at a top rate, while the others fail at a background rate. The search
keeps the posterior over accounts and both rates, and tries the mixes that say most about the account.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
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
_NEVER, _EITHER = 0.12, 0.08
_LIKELY, _SURE, _SETTLED = 0.7, 0.97, 0.997
_SHOWINGS, _HOPELESS, _HOPELESS_MIX = 2, 8, 4

_Array = NDArray[np.float64]
Account = tuple[int, ...]
"""Sets of suspects, any one of which is enough. With none nothing fails, and with the empty set all does."""
Trial = tuple[int, bool | None]
"""A mix, and whether its call failed in the way that is being traced. None says nothing."""
Finding = Literal["isolated", "not-reproduced", "fails-regardless", "undecided", "unjudged"]


@dataclass(frozen=True)
class Result:
    finding: Finding
    account: Account = ()
    """The likeliest, which is only a guess while `undecided`."""
    confidence: float = 0.0
    cleared: int = 0
    """The suspects that the failure does not need."""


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
        accounts, chances = _model(self.suspects)[0], self._posterior(trials).sum(axis=1)
        best, confidence = accounts[chances.argmax()], float(chances.max())
        # A suspect that gets no verdict by itself may be a second cause, and the first is one all the same.
        for n in range(self.suspects):
            rival = tuple(sorted([*best, 1 << n]))
            alone = [failed for mix, failed in trials if mix >> n & 1 and not brings_on(best, mix)]
            if len(alone) >= _SHOWINGS and set(alone) == {None} and any(best) and rival in accounts:
                confidence += float(chances[accounts.index(rival)])
        needs = np.array([sum(account) if account else -1 for account in accounts])
        cleared = sum(1 << n for n in range(self.suspects) if chances[needs >> n & 1 == 0].sum() >= _SURE)
        if confidence < _SURE or _unshown(best, trials):
            return Result("undecided", best, confidence, cleared)
        finding: Finding = "isolated" if any(best) else "fails-regardless" if best else "not-reproduced"
        return Result(finding, best, confidence, cleared)

    def next_mixes(self, trials: Sequence[Trial], count: int) -> list[int]:
        """Up to `count` that together say most. None once more would not help."""
        found, count = self.result(trials), min(count, MAX_AT_ONCE)
        if found.finding == "unjudged" and len(trials) >= _HOPELESS:
            return []
        owed = _unshown(found.account, trials) if found.confidence >= _LIKELY else []
        blank = Counter(mix for mix, failed in trials if failed is None)
        judged = {mix for mix, failed in trials if failed is not None}
        owed = [mix for mix in owed if mix in judged or blank[mix] < _HOPELESS_MIX]
        if found.confidence >= (_SETTLED if any(found.account) else _SURE):
            return owed[:count]
        # The two calls themselves go first, since all else assumes that one fails and the other does not.
        chosen = (owed if trials else [(1 << self.suspects) - 1, 0])[:count]
        fires, worth = _model(self.suspects)[2], self._worth(trials)
        # One posterior, not normalised, for each way that the calls chosen so far may end.
        futures = self._posterior(trials)[None]
        for number in range(count):
            if number == len(chosen):
                chosen.append(int(np.argmax(_gains(futures, fires) * worth)))
            failing = futures * np.where(fires[:, chosen[number], None], _TOP, _BACKGROUND)
            futures = np.concatenate([failing, futures - failing])
        return chosen

    def _posterior(self, trials: Sequence[Trial]) -> _Array:
        """By account and pair of rates."""
        _, prior, fires = _model(self.suspects)
        logs = np.log(np.outer(prior, _RATES_PRIOR))
        for outcome, top, background in ((True, _TOP, _BACKGROUND), (False, 1 - _TOP, 1 - _BACKGROUND)):
            mixes = [mix for mix, failed in trials if failed is outcome]
            inside = fires[:, mixes].sum(axis=1, keepdims=True)
            logs += inside * np.log(top) + (len(mixes) - inside) * np.log(background)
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


def _gains(futures: _Array, fires: _Array) -> _Array:
    """For each mix, what one more call of it would tell of the account, in nats."""

    def doubt(failed: _Array, of: _Array) -> _Array:
        return np.asarray((entr(failed) + entr(np.maximum(of - failed, 0)) - entr(of)).sum(axis=0))

    whole, inside, outside = futures.sum(axis=2), futures @ _TOP, futures @ _BACKGROUND
    failing = outside.sum(axis=1, keepdims=True) + (inside - outside) @ fires
    left = doubt(outside, whole).sum() + (doubt(inside, whole) - doubt(outside, whole)) @ fires
    gains: _Array = doubt(failing, whole.sum(axis=1, keepdims=True)) - left
    return gains.clip(min=1e-12)


_TOP, _BACKGROUND = np.array(list(product(_TOPS, _BACKGROUNDS))).T
_RATES_PRIOR = np.outer(list(_TOPS.values()), list(_BACKGROUNDS.values())).ravel()


@lru_cache(2)
def _model(suspects: int) -> tuple[list[Account], _Array, _Array]:
    """The accounts, their prior, and for each account and mix a 1 if it fails at the top rate."""
    bits = [1 << n for n in range(suspects)]
    families: list[tuple[list[Account], float]] = [([()], _NEVER), (list(combinations(bits, 2)), _EITHER)]
    families += [([(sum(some),) for some in combinations(bits, size)], p) for size, p in _SIZES.items()]
    accounts = [account for family, _ in families for account in family]
    prior = np.array([share / len(family) for family, share in families for _ in family])
    mixes, fires = np.arange(1 << suspects), np.zeros((len(accounts), 1 << suspects))
    for row, account in zip(fires, accounts, strict=True):
        for needed in account:
            row[mixes & needed == needed] = 1
    return accounts, prior, fires
