import numpy as np
import pytest
from scipy.signal import welch

from presets.catalog import NOISES
from presets.noise import noise_loop


@pytest.mark.parametrize("name", NOISES)
def test_a_noise_has_its_slope_and_stays_steady_across_its_seam(name):
    loop = noise_loop(NOISES[name], None, seed=1, rate_hz=8000)

    hz, power = welch(loop, 8000)
    band = (hz > 400) & (hz < 3500)
    slope = np.polyfit(np.log2(hz[band]), 10 * np.log10(power[band]), 1)[0]
    assert slope == pytest.approx(-NOISES[name].fall_db_per_octave, abs=0.5)
    assert 10 * np.log10(np.mean(np.roll(loop, 2000).reshape(-1, 8000) ** 2, 1)) == pytest.approx(0, abs=1)


def test_noise_follows_its_seed_alone():
    first, again, other = (noise_loop(NOISES["pink"], None, seed=seed, rate_hz=8000) for seed in (1, 1, 2))

    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
