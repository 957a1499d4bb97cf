"""Simulated agents, searched by the real strategies of `isolate` and `tune`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from orchestrator.analysis.search import contest, elimination
from orchestrator.analysis.search.kinds import describe_search
from orchestrator.analysis.search.rounds import Strategy, advance, begin
from orchestrator.spec import CallSpec
from orchestrator.store import queue
from orchestrator.store.calls.runs import progress
from orchestrator.store.db.database import Database
from scenarios.verdict import FailureKind, Outcome, Scoring
from tests.support.stored import PASS, complete, take

SUSPECTS, BACKGROUND, AT_ONCE = 5, 0.02, 4
CONTROL_CALLS = 2
"""They come out of every budget."""


def eliminate(
    fails: Callable[[int], bool | None], budget: int, suspects: int = SUSPECTS, at_once: int = AT_ONCE
) -> tuple[elimination.Result, list[elimination.Trial]]:
    search, trials = elimination.Elimination(suspects), list[elimination.Trial]()
    while mixes := search.next_mixes(trials, min(at_once, budget - CONTROL_CALLS - len(trials))):
        trials += [(mix, fails(mix)) for mix in mixes]
    return search.result(trials), trials


def isolate_trial(
    sizes: tuple[int, ...],
    rate: float,
    budget: int,
    seed: int,
    suspects: int = SUSPECTS,
    at_once: int = AT_ONCE,
) -> tuple[bool, bool, int]:
    """Whether it was exactly right, whether it named a false cause, and the calls that it took.

    Any one of some sets of these `sizes` makes calls fail at `rate`.
    """
    rng = np.random.default_rng(seed)
    order = iter(rng.permutation(suspects).tolist())
    sets = [{next(order) for _ in range(size)} for size in sizes]

    def fails(mix: int) -> bool:
        is_there = any(all(mix >> n & 1 for n in each) for each in sets)
        return bool(rng.random() < BACKGROUND or (is_there and rng.random() < rate))

    result, trials = eliminate(fails, budget, suspects, at_once)
    truth = sorted(sum(1 << n for n in each) for each in sets)
    is_right = result.finding not in ("undecided", "unjudged") and sorted(result.account) == truth
    return is_right, result.finding == "isolated" and not is_right, len(trials) + CONTROL_CALLS


Rates = NDArray[np.float64]
"""The chance of failing, by the values of two settings and then by scenario."""


def trade_offs(rng: np.random.Generator) -> Rates:
    """Two settings of four values. Each fails one scenario when too low, and another when too high."""
    rates = np.zeros((4, 4, 3))
    for shape, (when_low, when_high) in (((4, 1), (0, 1)), ((1, 4), (2, 1))):
        past = np.arange(4).reshape(shape) - rng.uniform(0, 3)
        for scenario, side in ((when_low, -1), (when_high, 1)):
            step = rng.uniform(0.3, 1) * expit((side * past - rng.uniform(0.3, 1)) * rng.uniform(2, 6))
            rates[:, :, scenario] += (1 - rates[:, :, scenario]) * step
    return rates


def gentle_bowl(rng: np.random.Generator) -> Rates:
    """One scenario, whose failures rise a few points a step from the best of 4 by 3 values."""
    first, second = (np.abs(np.arange(n) - rng.integers(n)) * rng.uniform(0.03, 0.1) for n in (4, 3))
    return np.asarray(rng.uniform(0, 0.06) + first[:, None, None] + second[None, :, None])


def one_setting(rng: np.random.Generator) -> Rates:
    """Six values, which fail one scenario when too low and another when too high."""
    past = np.arange(6)[:, None, None] - rng.uniform(0.5, 4.5)
    return np.asarray(rng.uniform(0.3, 1, 2) * expit((past * [-1, 1] - 1) * rng.uniform(1.5, 4, 2)))


def no_pattern(rng: np.random.Generator) -> Rates:
    """3 by 3 values whose rates have nothing to do with each other, against the model's assumption."""
    return rng.uniform(0, 0.4, (3, 3, 1))


AGENTS = {each.__name__: each for each in (trade_offs, gentle_bowl, one_setting, no_pattern)}


def _agent(name: str, seed: int) -> tuple[Rates, tuple[int, ...], np.random.Generator]:
    rng = np.random.default_rng(seed)
    rates = BACKGROUND + (1 - BACKGROUND) * AGENTS[name](rng)
    return rates.reshape(-1, rates.shape[2]), rates.shape[:2], rng


def _is_near_best(rates: Rates, candidate: int) -> bool:
    return bool(rates[candidate].mean() <= rates.mean(axis=1).min() + 0.03)


def tune_trial(name: str, budget: int, seed: int, at_once: int = AT_ONCE) -> tuple[bool, float, int]:
    """Whether the choice is within 3 points of the best, how sure it claimed to be, and the calls."""
    rates, shape, rng = _agent(name, seed)
    candidates = list(product(*map(range, shape)))
    search = contest.Contest(candidates, (True, True), range(rates.shape[1]), range(rates.size))
    trials: list[contest.Trial] = []
    while cells := search.next_cells(trials, at_once, budget - CONTROL_CALLS - len(trials)):
        trials += [contest.Trial(cell, bool(rng.random() < rates.flat[cell])) for cell in cells]
    result = search.result(trials)
    assert result
    return _is_near_best(rates, result.ranking[0].candidate), result.confidence, len(trials) + CONTROL_CALLS


def grid_calls(name: str, seeds: range, share: float = 0.9) -> int:
    """The smallest full grid in which the candidate that fails least is near the best so often."""
    agents = [_agent(name, seed) for seed in seeds]
    fails = [rng.random(rates.shape) / 100 for rates, _, rng in agents]  # Which breaks ties.
    for repeats in range(1, 1000):
        for counts, (rates, _, rng) in zip(fails, agents, strict=True):
            counts += rng.random(rates.shape) < rates
        picks = (int(counts.sum(axis=1).argmin()) for counts in fails)
        if np.mean([_is_near_best(a[0], n) for a, n in zip(agents, picks, strict=True)]) >= share:
            return int(repeats * agents[0][0].size)
    raise AssertionError("no grid is large enough")


def play_round(db: Database, run_id: str, agent: Callable[[CallSpec], Scoring]) -> int:
    """Takes the queued calls through the real queue, scored by `agent`. Returns the most live at once."""
    queue.mark_rendered(db, queue.pending_renders(db, limit=1000, run_id=run_id))
    most = 0
    while claims := take(db, run_id=run_id):
        most = max(most, len(claims))
        for claim in claims:
            complete(db, claim, PASS if claim.spec.purpose == "control" else agent(claim.spec))
    return most


def play_search(db: Database, strategy: Strategy, agent: Callable[[CallSpec], Scoring]) -> dict[str, Any]:
    run_id = begin(db, strategy, local=True)
    while progress(db, run_id).unfinished:
        play_round(db, run_id, agent)
        advance(db, run_id, strategy)
    with db.read() as connection:
        found = describe_search(connection, run_id)
    assert found
    return found


SELF_INTERRUPTED = replace(PASS, outcome=Outcome.FAIL, failure_kind=FailureKind.SELF_INTERRUPTED)


def trips_on_echo(call: CallSpec) -> Scoring:
    loss_db = call.conditions.echo_loss_db
    return SELF_INTERRUPTED if loss_db is not None and loss_db < 31 else PASS
