"""Which of several options errs least, how sure that is, and how many more calls would settle it.

Each option's rate of mistakes has a beta posterior from Jeffreys' prior. All is worked out by quadrature,
so the same counts always give the same answer.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 0.03
"""An option this close to the best is as good."""
SETTLED = 0.9
_QUANTILES = (np.arange(200) + 0.5) / 200
_MOST_TRIES = 4096
_OUT_OF_THE_RUNNING = 0.005


@dataclass(frozen=True)
class Counts:
    mistakes: float
    tries: float
    handicap: float = 0.0
    """Added to its rate of mistakes, as the price of something that is known, such as being slow."""
    calls_per_try: float = 1.0


@dataclass(frozen=True)
class Choice:
    best: int
    runner_up: int | None
    confidence: float
    """The chance that no other option is better by more than the tolerance."""
    threats: tuple[float, ...]
    """For each option, the chance that it is. Zero for `best`."""
    more_calls: int | None
    """To reach SETTLED if the rates hold, shared among the options still in the running. None if too many."""


def choose(
    options: Sequence[Counts], *, tolerance: float = TOLERANCE, floor: float = 0.0, best: int | None = None
) -> Choice:
    """Takes the tried option of least expected loss, or `best`. Rates under `floor` are all as good."""
    losses = [float(_losses(option, floor).mean()) for option in options]
    ranked = sorted(range(len(options)), key=lambda n: (n != best, not options[n].tries, losses[n]))
    first = ranked[0]
    held = _holds_against(options, first, tolerance, floor)
    threats = 1 - held.mean(axis=1)
    running = {first, *(n for n in ranked if threats[n] > _OUT_OF_THE_RUNNING)}

    def is_settled_after(tries: int) -> bool:
        grown = [_grown(option, tries) if n in running else option for n, option in enumerate(options)]
        return bool(_holds_against(grown, first, tolerance, floor).prod(axis=0).mean() >= SETTLED)

    confidence = float(held.prod(axis=0).mean())
    tries = 0 if confidence >= SETTLED else bisect_left(range(_MOST_TRIES), True, 1, key=is_settled_after)
    calls = math.ceil(tries * sum(options[n].calls_per_try for n in running))
    runner_up = ranked[1] if len(ranked) > 1 else None
    return Choice(first, runner_up, confidence, (*threats.tolist(),), calls if tries < _MOST_TRIES else None)


def _shape(option: Counts) -> tuple[float, float]:
    return option.mistakes + 0.5, option.tries - option.mistakes + 0.5


def _losses(option: Counts, floor: float) -> NDArray[np.float64]:
    """Equally likely values of the option's loss."""
    from scipy.special import betaincinv

    rates: NDArray[np.float64] = betaincinv(*_shape(option), _QUANTILES)
    return np.maximum(rates, floor) + option.handicap


def _holds_against(
    options: Sequence[Counts], chosen: int, tolerance: float, floor: float
) -> NDArray[np.float64]:
    """For each option and each likely loss of the chosen one, the chance that it is not clearly better."""
    from scipy.special import betainc

    to_beat = _losses(options[chosen], floor) - tolerance
    held = np.ones((len(options), len(_QUANTILES)))
    for n, option in enumerate(options):
        if n != chosen:
            rates = np.clip(to_beat - option.handicap, 0, 1)
            held[n] -= betainc(*_shape(option), rates) * (rates > floor)
    return held


def _grown(option: Counts, tries: int) -> Counts:
    rate = option.mistakes / option.tries if option.tries else 0.5
    return replace(option, mistakes=option.mistakes + rate * tries, tries=option.tries + tries)
