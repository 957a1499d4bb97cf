import numpy as np
import pytest

from orchestrator.analysis.choice import Counts, choose


def test_the_confidence_is_the_share_of_worlds_like_this_one_in_which_the_choice_is_as_good_as_any():
    rng = np.random.default_rng(1)
    rates = rng.beta(0.5, 0.5, (2_000_000, 3))
    alike = rates[(rng.binomial(4, rates) == [1, 0, 2]).all(axis=1)]
    losses = np.maximum(alike, 0.05) + np.array([0, 0.1, 0])

    choice = choose([Counts(1, 4), Counts(0, 4, handicap=0.1), Counts(2, 4)], floor=0.05)

    assert (choice.best, choice.runner_up) == (1, 0)
    assert choice.confidence == pytest.approx(np.mean(losses[:, 1] <= losses.min(axis=1) + 0.03), abs=0.02)
    assert choice.threats == pytest.approx(np.mean(losses < losses[:, [1]] - 0.03, axis=0), abs=0.02)


def test_a_clear_winner_needs_no_more_calls_and_a_choice_against_the_counts_is_never_settled():
    options = [Counts(15, 30), Counts(0, 30)]

    assert (choose(options).best, choose(options).more_calls) == (1, 0)
    assert choose(options, best=0).more_calls is None
    assert choose(options[:1]).runner_up is None


def test_more_calls_are_needed_where_only_some_calls_are_a_try():
    each, every_third = (choose([Counts(0, 4, 0, n), Counts(1, 4, 0, n)]).more_calls for n in (1, 3))

    assert every_third == 3 * each > 0


def test_an_option_that_was_never_tried_is_not_chosen_over_poor_ones():
    choice = choose([Counts(0, 0), Counts(7, 10), Counts(9, 10)])

    assert (choice.best, choice.runner_up) == (1, 2)
    assert choice.confidence < 0.5
