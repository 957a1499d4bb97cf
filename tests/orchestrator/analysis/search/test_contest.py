from itertools import count, product
from statistics import fmean

from orchestrator.analysis.search.contest import Contest, Trial
from tests.support.searches import grid_calls, tune_trial

# Three values of two settings, met in two scenarios.
CONTEST = Contest(list(product(range(3), range(3))), (True, True), (0, 1), range(18))


def run(contest, agent, budget):
    trials = []
    while cells := contest.next_cells(trials, 3, budget - len(trials)):
        for cell in cells:
            candidate, scenario = divmod(cell, len(contest.scenarios))
            trials.append(Trial(cell, *agent(*contest.candidates[candidate], scenario)))
    return contest.result(trials), trials


def test_half_of_a_grids_calls_find_a_setting_near_the_best():
    budget = grid_calls("one_setting", range(300)) // 2

    near, _, calls = zip(*(tune_trial("one_setting", budget, 20_000 + n, 16) for n in range(20)), strict=True)

    assert sum(near) >= 17
    assert max(calls) <= budget


def test_two_settings_are_found_at_once_and_of_those_that_do_not_fail_the_quickest_wins():
    def agent(start, wait, scenario):
        return (start != 1 if scenario == 0 else wait == 0), (None, 500 + 500 * wait)

    result, trials = run(CONTEST, agent, 38)

    best, second = (CONTEST.candidates[each.candidate] for each in result.ranking[:2])
    assert (best, second) == ((1, 1), (1, 2))
    assert sum(trial.failed for trial in trials) <= 14  # A grid would spend half its calls on failures.
    assert not result.unjudged


def test_a_close_contest_says_that_it_is_not_settled_and_a_clear_one_stops_early():
    pair = Contest([(0,), (1,)], (False,), (0,), range(2))

    close = pair.result([Trial(0, n < 3) for n in range(10)] + [Trial(1, n < 4) for n in range(10)])
    clear, trials = run(pair, lambda value, _: (value == 0,), 40)

    assert close.ranking[0].candidate == 0
    assert 0.55 < close.confidence < 0.8
    assert close.more_calls > 20
    assert (clear.ranking[0].candidate, clear.more_calls) == (1, 0)
    assert len(trials) <= 12


def test_a_setting_under_which_no_call_is_judged_does_not_beat_one_that_sometimes_fails():
    pair = Contest([(0,), (1,)], (False,), (0,), range(2))

    result = pair.result([Trial(0, None)] * 3 + [Trial(1, n < 7) for n in range(10)])

    assert [each.candidate for each in result.ranking] == [1, 0]


def test_a_setting_whose_first_calls_met_an_outage_is_tried_again():
    three, placed = Contest([(0,), (1,), (2,)], (False,), (0,), range(3)), count()
    outage = [Trial(0, None), Trial(1, None), Trial(2, None), Trial(0, None)]
    trials = [Trial(1, False), Trial(2, True), *outage]
    assert three.result(trials + [Trial(1, n % 2 == 0) for n in range(8)]).confidence < 0.9

    while cells := three.next_cells(trials, 3, 40 - len(trials)):
        trials += [Trial(cell, cell > 0 and next(placed) % 2 == 0) for cell in cells]

    assert three.result(trials).ranking[0].candidate == 0


def test_a_setting_that_is_never_judged_is_given_up():
    three = Contest([(0,), (1,), (2,)], (True,), (0,), range(3))

    result, trials = run(three, lambda value, _: (None if value == 0 else value == 2,), 38)

    assert (result.ranking[0].candidate, result.passed_over) == (1, [0])
    assert sum(trial.failed is None for trial in trials) <= 6


def test_on_the_usual_budget_it_is_about_as_often_right_as_it_claims_though_the_rates_have_no_pattern():
    near, sure, _ = zip(*(tune_trial("no_pattern", 40, 20_000 + n, 10) for n in range(60)), strict=True)

    assert fmean(sure) <= fmean(near) + 0.12


def test_with_no_verdicts_it_stops_early_and_chooses_nothing():
    result, trials = run(CONTEST, lambda *_: (None,), 38)

    assert result is None
    assert len(trials) <= 9
