from collections import Counter
from itertools import combinations, product

import pytest

from orchestrator.plan.planner import plan_cells

SMALL = {"snr_db": [0, 10, 20, 30], "loss_pct": [0, 1, 5], "jitter_ms": [0, 20, 40], "gain_db": [-6, 0]}
NUMBERS = "snr_db", "loss_pct", "jitter_ms", "gain_db", "delay_ms", "echo_loss_db", "distortion_pct"
HUGE = {name: list(range(25)) for name in NUMBERS}


def cells(calls, names=SMALL):
    return [tuple(getattr(call.conditions, name) for name in names) for call in calls]


def pairs(rows):
    return {pair for row in rows for pair in combinations(enumerate(row), 2)}


@pytest.mark.parametrize("seed", range(5))
def test_the_stated_sample_holds_every_pair_that_exclusions_leave(matrix, calls, seed):
    # Together, the first two rule out the pair of snr_db 0 and loss_pct 5.
    exclude = [
        {"snr_db": 0, "gain_db": 0},
        {"loss_pct": 5, "gain_db": -6},
        {"snr_db": 30, "jitter_ms": [0, 20]},
    ]
    whole = cells(calls(matrix(SMALL, exclude=exclude)))
    few = matrix(SMALL, exclude=exclude, sample=5, seed=seed)
    coverage = plan_cells(few).coverage
    enough = cells(calls(few | {"sample": coverage.cells_for_all_pairs}))

    assert (coverage.pairs_covered, coverage.pairs) == (len(pairs(cells(calls(few)))), len(pairs(whole)))
    assert pairs(enough) == pairs(whole)
    assert set(enough) <= set(whole)
    assert len(enough) <= 18


def test_a_grid_of_billions_is_covered_and_then_filled_with_other_cells(matrix, calls):
    drawn = cells(calls(matrix(HUGE, sample=1200)), HUGE)

    assert len(set(drawn)) == 1200
    assert len(pairs(drawn)) == 21 * 25 * 25


def test_a_seed_fixes_the_cells_and_a_larger_sample_keeps_them(matrix, calls):
    def drawn(sample, seed):
        return set(cells(calls(matrix(SMALL, sample=sample, seed=seed))))

    assert drawn(8, 1) < drawn(30, 1) == drawn(30, 1) != drawn(30, 2)


@pytest.mark.parametrize("axes", [SMALL, {"snr_db": [0, 10, 20]}, {"snr_db": [5]}])
def test_a_sample_larger_than_the_grid_is_the_grid_and_each_cell_is_repeated(matrix, calls, axes):
    drawn = Counter(cells(calls(matrix(axes, sample=500, repeats=2)), axes))

    assert drawn == dict.fromkeys(product(*axes.values()), 2)


def test_two_versions_meet_the_same_cells_and_audio(matrix, calls):
    routes = {v: {"protocol": "twilio", "url": "ws://127.0.0.1:1/", "version": v} for v in ("old", "new")}
    placed = calls(matrix(SMALL, agent={"routes": routes}, sample=41))
    old, new = (
        {(call.conditions, call.seed) for call in placed if call.agent.version == version}
        for version in routes
    )

    assert old == new
    assert len(old) == 20


@pytest.mark.parametrize("seed", range(3))
def test_a_mistake_is_refused_even_where_the_sample_misses_it(matrix, problems, seed):
    unsent = matrix({"endpointing_ms": [300, 700]}, sample=1, seed=seed)
    too_soon = {"echo_loss_db": 20, "echo_delay_ms": [20, 200, 300], "codec": ["none", "amr-nb"]}

    assert "sends it nowhere" in problems(unsent)["matrix.endpointing_ms"]
    assert "no echo can return" in str(problems(matrix(too_soon, sample=1, seed=seed)))


def test_what_cannot_be_sampled_is_refused(matrix, problems):
    long = {name: [n / 100 for n in range(600)] for name in ("snr_db", "loss_pct")}

    assert "360,000 pairs" in problems(matrix(long, sample=10))["sample"]
    assert "every cell" in problems(matrix(SMALL, sample=3, exclude=[{"gain_db": [-6, 0]}]))["exclude"]
    assert "set sample" in problems(matrix(HUGE))["matrix"]
    assert "sample" in problems(matrix(sample=0))
