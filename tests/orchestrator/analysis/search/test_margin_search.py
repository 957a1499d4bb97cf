import pytest

from orchestrator.analysis.search.margin import Search
from tests.support.trials import ECHO, SHAPES, margin_trial, search_once


@pytest.mark.parametrize(("shape", "within_db"), [("sharp", 1), ("sharp, 2% background", 1), ("soft", 4)])
def test_the_interval_holds_the_edge_and_the_estimate_is_near_it(shape, within_db):
    found = [margin_trial(SHAPES[shape], seed) for seed in range(20)]
    edges = [(result, edge) for result, edge, _ in found if result.fails == "below"]

    assert sum(result.low <= edge <= result.high for result, edge in edges) >= 17
    assert sum(abs(result.edge - edge) <= within_db for result, edge in edges) >= 17
    assert max(calls for _, _, calls in found) <= 30


def test_failures_that_ignore_the_number_make_no_edge():
    assert {margin_trial(SHAPES["no edge, 30% fail"], seed)[0].finding for seed in range(10)} == {"no-edge"}


@pytest.mark.parametrize(("failed", "finding"), [(False, "never"), (True, "always"), (None, "unjudged")])
def test_calls_that_all_end_alike_stop_the_search_early(failed, finding):
    trials = search_once(ECHO, lambda _: failed)

    assert ECHO.result(trials).finding == finding
    assert len(trials) <= 12
    assert {0, 60} <= {value for value, _ in trials}


@pytest.mark.parametrize("usually", ["below", "above"])
def test_the_failing_side_is_found_whichever_was_expected(usually):
    search = Search(0, 30, usually)
    result = search.result(search_once(search, lambda value: value > 7.1))

    assert result.fails == "above"
    assert result.low <= 7.1 <= result.high <= result.low + 1


def test_values_that_get_no_verdict_neither_move_the_edge_nor_use_up_the_budget():
    trials = search_once(ECHO, lambda value: None if value < 20 else value < 33.2)

    assert ECHO.result(trials).edge == pytest.approx(33.2, abs=1)
    assert sum(failed is None for _, failed in trials) <= 6
