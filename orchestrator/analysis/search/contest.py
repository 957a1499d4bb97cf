"""Which combination of settings fails least over a matrix's other cells, and which calls would show it.

A cell is a candidate, with one value of each setting, met in one situation. The log-odds that a cell's call
fails are a Gaussian process, in which cells are alike if they share a scenario or a value, or have values
next to each other. So each call teaches about every setting at once, and a clear loser is not tried again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from orchestrator.analysis.choice import SETTLED, TOLERANCE

MAX_CELLS = 500

# Prior variances of the log-odds, for what two cells share.
_ANY, _SCENARIO, _SITUATION, _VALUE, _VALUE_IN_SCENARIO, _CANDIDATE, _CELL = 2, 2, 0.3, 0.7, 2.5, 0.25, 0.25
_PLAIN_VARIANCE = 0.5
_USUAL_LOG_ODDS, _NEIGHBOURS_ALIKE = -1.0, 0.6
_LOG_ODDS = np.linspace(-16, 16, 321)
_DRAWS, _SWEEPS, _HOPELESS, _HOPELESS_CELL = 1000, 12, 8, 2
_STOP_AT, _BLANK_BY_CHANCE = 0.99, 0.01
_ROUND_NUMBERS = [2, 5, *(size * n for size in (1, 10, 100) for n in (10, 15, 20, 30, 40, 50, 70))]
# Speed decides only between candidates that fail about as often.
_SLOWEST_COSTS, _COST_PER_MS = 0.02, 0.0001

_Array = NDArray[np.float64]


class Trial(NamedTuple):
    cell: int
    failed: bool | None
    """None is an error or an inconclusive call."""
    times_ms: tuple[float | None, ...] = ()
    """Each latency that is better short, where it was measured."""


@dataclass(frozen=True)
class Standing:
    candidate: int
    error_rate: float
    low: float
    high: float
    """With `low`, its 95% credible interval."""


@dataclass(frozen=True)
class Result:
    ranking: list[Standing]
    """The best first."""
    confidence: float
    """The chance that no candidate's error rate is lower by more than the tolerance."""
    more_calls: int | None
    """That would settle it, if the rates hold. None if thousands would not."""
    unjudged: list[int]
    """The scenarios in which the best has had no judged call."""
    passed_over: list[int]
    """The candidates that are ranked last, since in some scenario none of their calls was judged."""


@dataclass(frozen=True)
class Contest:
    candidates: Sequence[tuple[int, ...]]
    """For each, the rank of its value on each setting."""
    ordered: Sequence[bool]
    """For each setting, whether neighbouring ranks are alike, as numbers are."""
    scenarios: Sequence[int]
    """Of each situation. A cell's number is `candidate * len(scenarios) + situation`."""
    allowed: Sequence[int]
    """The cells that may be dialled. The others' rates are inferred."""

    def result(self, trials: Sequence[Trial]) -> Result | None:
        """None if no call was judged."""
        if all(trial.failed is None for trial in trials):
            return None
        belief = _Belief(self, trials, is_final=True)
        errors, ranked, confidence = belief.errors, belief.ranked, belief.confidence
        lows, highs = np.quantile(errors, [0.025, 0.975], axis=0).tolist()
        ranking = [Standing(n, float(errors[:, n].mean()), lows[n], highs[n]) for n in ranked]
        unjudged = sorted(self._unjudged(ranked[0], trials))
        more_calls = 0 if confidence >= SETTLED else self._more_calls(belief, trials)
        passed_over = np.flatnonzero(self.blank_chances(trials) < 1).tolist()
        return Result(ranking, confidence, more_calls, unjudged, passed_over)

    def next_cells(self, trials: Sequence[Trial], count: int, left: int) -> list[int]:
        """Up to `count` that together say most, of the `left` that may be placed. None once it is settled."""
        count, judged = min(count, left), [trial for trial in trials if trial.failed is not None]
        if count <= 0 or (not judged and len(trials) >= _HOPELESS):
            return []
        belief = _Belief(self, trials)
        blanks = np.maximum(
            self.tally(trials, None) - self.tally(judged, True) - self.tally(judged, False), 0
        )
        # What is recommended has been tried itself, in every scenario.
        untried = self._unjudged(belief.ranked[0], trials)
        shown = {self.scenarios[trial.cell % len(self.scenarios)] for trial in judged}
        least_blank = {scenario: min(cells, key=blanks.__getitem__) for scenario, cells in untried.items()}
        owed = [n for scenario, n in least_blank.items() if scenario in shown or blanks[n] < _HOPELESS_CELL]
        if belief.confidence >= _STOP_AT and _Belief(self, trials, is_final=True).confidence >= SETTLED:
            return owed[:count]
        is_last = judged and left <= count + len(owed)
        chosen = [cell for cell in owed if is_last or blanks[cell]][:count]
        worth = np.zeros(len(blanks))
        worth[list(self.allowed)] = 0.3 ** blanks[list(self.allowed)]
        return belief.most_telling(chosen, count, worth)

    def tally(self, trials: Sequence[Trial], failed: bool | None) -> _Array:
        cells = np.array([trial.cell for trial in trials if trial.failed is failed], np.intp)
        return np.bincount(cells, minlength=len(self.candidates) * len(self.scenarios)).astype(np.float64)

    def blank_chances(self, trials: Sequence[Trial]) -> _Array:
        """Where a candidate's calls show nothing though others' do, the chance that it is luck. Else 1."""
        of_scenario = np.equal.outer(self.scenarios, np.unique(self.scenarios))
        blanks, fails, passes = (
            self.tally(trials, failed).reshape(len(self.candidates), -1) @ of_scenario
            for failed in (None, True, False)
        )
        judged, others = fails + passes, blanks.sum(axis=0) - blanks
        usual = (others + 1) / (others + judged.sum(axis=0) + 2)
        is_blank = (blanks >= _HOPELESS_CELL) & (judged == 0) & judged.any(axis=0)
        return np.asarray(np.where(is_blank, usual**blanks, 1).min(axis=1))

    def _more_calls(self, belief: "_Belief", trials: Sequence[Trial]) -> int | None:
        """Shared among the candidates still in the running, each of whose cells goes on failing as it has."""
        leader, fails, passes = belief.ranked[0], self.tally(trials, True), self.tally(trials, False)
        threats = (belief.errors < belief.errors[:, [leader]] - TOLERANCE).mean(axis=0)
        threats = np.maximum(threats, 1 / _DRAWS)
        threats[leader] = threats.max()
        shares = np.zeros(len(fails))
        shares[list(self.allowed)] = np.repeat(threats, len(self.scenarios))[list(self.allowed)]
        shares /= shares.sum()
        # A few calls say little of a cell's rate, so the fit has a small say.
        rates = (fails + belief.medians / 4) / (fails + passes + 1 / 4)

        def settles(calls: int) -> bool:
            added = calls * shares * rates, calls * shares * (1 - rates)
            return _Belief(self, trials, added, is_final=True).confidence >= SETTLED

        place = bisect_left(_ROUND_NUMBERS, True, key=settles)
        return _ROUND_NUMBERS[place] if place < len(_ROUND_NUMBERS) else None

    def _unjudged(self, candidate: int, trials: Sequence[Trial]) -> dict[int, list[int]]:
        """By scenario, the candidate's cells, where none has been judged."""
        judged, size = {trial.cell for trial in trials if trial.failed is not None}, len(self.scenarios)
        cells: dict[int, list[int]] = {}
        for cell in self.allowed:
            if cell // size == candidate:
                cells.setdefault(self.scenarios[cell % size], []).append(cell)
        return {scenario: some for scenario, some in cells.items() if judged.isdisjoint(some)}

    @cached_property
    def values_shared(self) -> _Array:
        """Between two candidates: how many settings have the same value, with a share for a near one."""
        apart = np.abs(np.array(self.candidates)[:, None] - np.array(self.candidates))
        shared: _Array = np.where(self.ordered, _NEIGHBOURS_ALIKE**apart, apart == 0).sum(axis=2)
        return shared

    @cached_property
    def prior(self) -> _Array:
        """The covariance of the cells' log-odds."""
        scenario = np.equal.outer(self.scenarios, self.scenarios)
        situation, candidate = np.eye(len(self.scenarios)), np.eye(len(self.candidates))
        return np.asarray(
            np.kron(np.ones_like(candidate), _ANY + _SCENARIO * scenario + _SITUATION * situation)
            + np.kron(self.values_shared, _VALUE + _VALUE_IN_SCENARIO * scenario)
            + np.kron(candidate, _CANDIDATE + _CELL * situation)
        )

    @cached_property
    def plain_prior(self) -> _Array:
        """As `prior`, if the candidates differ little and their values say nothing of how."""
        scenario, candidate = np.equal.outer(self.scenarios, self.scenarios), np.eye(len(self.candidates))
        own = _PLAIN_VARIANCE * scenario + _CELL * np.eye(len(self.scenarios))
        return np.asarray(
            np.kron(np.ones_like(candidate), _ANY + _SCENARIO * scenario) + np.kron(candidate, own)
        )


class _Belief:
    def __init__(
        self,
        contest: Contest,
        trials: Sequence[Trial],
        added: tuple[_Array, _Array] | tuple[int, int] = (0, 0),
        *,
        is_final: bool = False,
    ) -> None:
        """`added` are further failures and passes, by cell. A final belief is one to report."""
        fails, passes = contest.tally(trials, True) + added[0], contest.tally(trials, False) + added[1]
        means, self._covariance = _fit(contest.prior, fails, passes)
        self.medians, rates = expit(means), _draw_rates(means, self._covariance)
        self._slopes = (rates * (1 - rates)).mean(axis=0)
        self.errors: _Array = rates.reshape(_DRAWS, len(contest.candidates), -1).mean(axis=2)
        """Draws of each candidate's error rate."""
        # To have tested nothing is no way to win. But a rival that may only have been unlucky is still one.
        by_luck = contest.blank_chances(trials)
        is_out = by_luck <= _BLANK_BY_CHANCE
        self._losses = self.errors + is_out + _slowness(contest, trials) + (is_final & (by_luck < 1))
        self.ranked: list[int] = np.argsort(self._losses.mean(axis=0), kind="stable").tolist()
        # A few calls cannot show that the rates have a pattern, so what is claimed must hold without one too.
        views = [rates, _draw_rates(*_fit(contest.plain_prior, fails, passes))] if is_final else [rates]
        counted = np.reshape(views, (len(views), *self.errors.shape, -1)).mean(axis=3) + is_out
        is_near = counted[:, :, self.ranked[0]] <= counted.min(axis=2) + TOLERANCE
        self.confidence = float(is_near.mean(axis=1).min())

    def most_telling(self, chosen: list[int], count: int, worth: _Array) -> list[int]:
        """Adds the cells that most narrow the gaps between the leader and those that may yet beat it."""
        leader, size = self.ranked[0], len(self.ranked)
        regrets = np.maximum(self._losses[:, [leader]] - self._losses, 0).mean(axis=0) + 1e-9
        # Each gap, taken as linear in the cells' log-odds.
        gaps = np.kron(np.eye(size) - np.eye(size)[leader], np.ones(len(worth) // size)) * self._slopes
        covariance, chosen = self._covariance, list(chosen)
        weights = regrets / np.maximum((gaps @ covariance * gaps).sum(axis=1), 1e-12)
        for number in range(count):
            scatter = covariance.diagonal() + 1 / self._slopes
            if number == len(chosen):
                gains = weights @ (gaps @ covariance) ** 2 / scatter + 1e-15
                chosen.append(int(np.argmax(gains * worth)))
            column = covariance[chosen[number]]
            covariance = covariance - np.outer(column, column) / scatter[chosen[number]]
        return chosen


def _draw_rates(means: _Array, covariance: _Array) -> _Array:
    noise = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(means)))
    spread = noise @ np.linalg.cholesky(covariance).T
    return np.asarray(expit(means + np.concatenate([spread, -spread])))


def _fit(prior: _Array, fails: _Array, passes: _Array) -> tuple[_Array, _Array]:
    """The posterior's means and covariance, by expectation propagation.

    A fit at the mode would misjudge a cell that has never failed, and most good cells have not.
    """
    seen = np.flatnonzero(fails + passes)
    likelihood = np.outer(fails[seen], log_expit(_LOG_ODDS)) + np.outer(passes[seen], log_expit(-_LOG_ODDS))
    offsets, among = _LOG_ODDS - _USUAL_LOG_ODDS, prior[np.ix_(seen, seen)]
    # Each cell's calls stand in the fit as a Gaussian, with this precision and precision times mean.
    precision, pull = np.full(len(seen), 1e-6), np.zeros(len(seen))

    def posterior(of: _Array, with_seen: _Array) -> tuple[_Array, _Array]:
        gain = np.linalg.solve(among + np.diag(1 / precision), with_seen.T).T
        return gain @ (pull / precision), of - gain @ with_seen.T

    for _ in range(_SWEEPS):
        means, covariance = posterior(among, among)
        rest_precision = 1 / covariance.diagonal() - precision
        rest_pull = means / covariance.diagonal() - pull
        logs = likelihood + np.outer(rest_pull, offsets) - np.outer(rest_precision, offsets**2 / 2)
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -60))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ offsets
        variance = np.maximum(weights @ offsets**2 - mean**2, 1e-3)
        precision += 0.6 * (np.maximum(1 / variance - rest_precision, 1e-6) - precision)
        pull += 0.6 * (mean / variance - rest_pull - pull)
    means, covariance = posterior(prior, prior[:, seen])
    return means + _USUAL_LOG_ODDS, covariance


def _slowness(contest: Contest, trials: Sequence[Trial]) -> _Array:
    """What each candidate's latencies add to its loss. Those of untried ones follow from their values."""
    scenarios, extra_ms = np.array(contest.scenarios), np.zeros(len(contest.candidates))
    # A call that failed may have been quick for that very reason.
    passed = [trial for trial in trials if trial.failed is False]
    for measure in zip(*(trial.times_ms for trial in passed), strict=True):
        timed = np.array([(t.cell, ms) for t, ms in zip(passed, measure, strict=True) if ms is not None])
        if len(timed):
            candidates, situations = np.divmod(timed[:, 0].astype(np.intp), len(scenarios))
            shared = contest.values_shared[:, candidates]
            alike = shared[candidates] + 4 * np.equal.outer(scenarios[situations], scenarios[situations])
            extra_ms += shared @ np.linalg.solve(
                alike + np.eye(len(timed)) / 4, timed[:, 1] - timed[:, 1].mean()
            )
    extra_ms -= extra_ms.min()
    return extra_ms * min(_COST_PER_MS, _SLOWEST_COSTS / max(float(extra_ms.max()), 1))
