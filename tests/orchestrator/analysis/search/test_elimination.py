import random
from itertools import count

import pytest

from tests.support.searches import eliminate, isolate_trial


@pytest.mark.parametrize(
    ("sizes", "rate", "budget", "least_right"),
    [((1,), 1, 30, 19), ((1,), 0.5, 80, 18), ((2,), 0.5, 120, 17), ((1, 1), 1, 80, 18), ((), 0, 80, 19)],
    ids=["one cause", "a flaky cause", "a flaky pair", "either of two", "no fault"],
)
def test_the_true_cause_is_named_within_the_budget_and_no_other(sizes, rate, budget, least_right):
    trials = [isolate_trial(sizes, rate, budget, seed) for seed in range(20_000, 20_020)]
    right, false, calls = zip(*trials, strict=True)

    assert sum(right) >= least_right
    assert not any(false)
    assert max(calls) <= budget


def test_each_member_of_a_cause_is_tested_by_changing_it_alone():
    result, trials = eliminate(lambda mix: mix & 0b00110 == 0b00110, 120)

    assert (result.finding, result.account, result.cleared) == ("isolated", (0b00110,), 0b11001)
    assert all(trials.count(each) >= 2 for each in [(0b00110, True), (0b00100, False), (0b00010, False)])


@pytest.mark.parametrize("suspects", [0, 5])
@pytest.mark.parametrize(
    ("failed", "finding"), [(False, "not-reproduced"), (True, "fails-regardless"), (None, "unjudged")]
)
def test_calls_that_all_end_alike_stop_the_search_early(suspects, failed, finding):
    result, trials = eliminate(lambda _: failed, 120, suspects)

    assert result.finding == finding
    assert len(trials) <= 32


def test_too_few_calls_prove_nothing():
    assert eliminate(lambda mix: bool(mix & 1), 8)[0].finding == "undecided"


def test_a_suspect_under_which_no_call_is_judged_does_not_hide_the_cause_and_is_not_cleared():
    result, trials = eliminate(lambda mix: True if mix & 0b01 else None if mix & 0b10 else False, 80)

    assert (result.finding, result.account, result.cleared) == ("isolated", (0b01,), 0b11100)
    assert len(trials) <= 30


def test_a_second_cause_that_fails_less_often_is_not_cleared():
    def search(rng):
        return eliminate(lambda mix: bool(mix & 0b01 or (mix & 0b10 and rng.random() < 0.4)), 80)[0]

    results = [search(random.Random(seed)) for seed in range(100, 112)]

    assert sum(bool(each.cleared & 0b11) for each in results) <= 1
    assert sum((each.finding, each.account) == ("isolated", (0b01, 0b10)) for each in results) >= 8


@pytest.mark.parametrize("first", [0, 3, 8])
@pytest.mark.parametrize(("cause", "finding"), [(0b100, "isolated"), (0, "not-reproduced")])
def test_an_outage_of_ten_calls_changes_no_finding(first, cause, finding):
    placed = count()

    result, _ = eliminate(lambda mix: first <= next(placed) < first + 10 or bool(mix & cause), 80)

    assert (result.finding, sum(result.account)) == (finding, cause)


def test_an_agent_that_goes_down_for_good_ends_the_search_and_clears_nothing():
    placed = count()

    result, trials = eliminate(lambda mix: next(placed) >= 4 or bool(mix & 1), 120)

    assert (result.finding, result.cleared) == ("undecided", 0)
    assert len(trials) <= 28
