from itertools import islice

import numpy as np
import pytest
from scipy.stats import kstest

from presets.transport.network import send_delays_ms


def delays_ms(jitter_ms, seed=1):
    return np.array(list(islice(send_delays_ms(jitter_ms, seed), 5000)))


def test_jitter_under_a_frame_is_spread_evenly():
    assert kstest(delays_ms(15), "uniform", args=(0, 15)).pvalue > 0.001


@pytest.mark.parametrize("jitter_ms", [0, 15, 60, 200])
def test_frames_are_held_up_to_the_jitter_and_never_overtake(jitter_ms):
    held_ms = delays_ms(jitter_ms)
    assert held_ms.min() >= 0
    assert 0.99 * jitter_ms <= held_ms.max() <= jitter_ms
    assert np.diff(20 * np.arange(len(held_ms)) + held_ms).min() > -1e-6


def test_the_seed_decides_the_delays():
    assert np.array_equal(delays_ms(40, seed=1), delays_ms(40, seed=1))
    assert not np.array_equal(delays_ms(40, seed=1), delays_ms(40, seed=2))
