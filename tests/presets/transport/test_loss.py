from itertools import groupby, islice

import numpy as np
import pytest

from presets.transport.network import lost

FRAMES = 200_000


@pytest.mark.parametrize(
    ("loss_pct", "asked_ms", "burst_ms"),
    [(1, 20, 20), (5, 40, 40), (10, 500, 500), (50, 60, 60), (80, 20, 80)],
)
def test_rate_and_burst_length_are_within_sampling_error(loss_pct, asked_ms, burst_ms):
    losses = list(islice(lost(loss_pct, asked_ms, seed=1), FRAMES))
    bursts = [len(list(run)) for losing, run in groupby(losses) if losing]

    share, recover = loss_pct / 100, 20 / burst_ms
    # Neighbouring frames of a two-state chain are correlated by this much, which scales the error.
    memory = 1 - recover / (1 - share)
    rate_error = np.sqrt(share * (1 - share) / FRAMES * (1 + memory) / (1 - memory))
    burst_error_ms = burst_ms * np.sqrt((1 - recover) / len(bursts))
    assert np.mean(losses) == pytest.approx(share, abs=4 * rate_error)
    assert 20 * np.mean(bursts) == pytest.approx(burst_ms, abs=4 * burst_error_ms)


def test_the_first_frames_are_lost_as_often_as_any():
    calls = np.array([list(islice(lost(20, 500, seed), 5)) for seed in range(4000)])
    assert calls.mean(axis=0) == pytest.approx(0.2, abs=4 * np.sqrt(0.2 * 0.8 / 4000))


@pytest.mark.parametrize(("loss_pct", "always"), [(0, False), (100, True)])
def test_the_extremes_lose_nothing_and_everything(loss_pct, always):
    assert set(islice(lost(loss_pct, 40, seed=1), 1000)) == {always}
