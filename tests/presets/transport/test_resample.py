import numpy as np
import pytest

from presets.transport.link import Resampler


def tone(hz, rate_hz, late_s=0.0):
    return 20000 * np.sin(2 * np.pi * hz * (np.arange(rate_hz // 5) / rate_hz - late_s))


def resampled(samples, from_hz, to_hz):
    resampler = Resampler(from_hz, to_hz)
    return np.stack([resampler.process(frame) for frame in np.rint(samples).astype(np.int16).reshape(10, -1)])


@pytest.mark.parametrize("hz", [110, 1010, 3400])
@pytest.mark.parametrize(("from_hz", "to_hz"), [(8000, 16000), (16000, 8000)])
def test_the_telephone_band_comes_out_unchanged_2_ms_later(hz, from_hz, to_hz):
    error = resampled(tone(hz, from_hz), from_hz, to_hz) - tone(hz, to_hz, late_s=0.002).reshape(10, -1)
    assert np.abs(error[1:]).max() < 20


@pytest.mark.parametrize("hz", [4600, 5500, 7900])
def test_aliases_in_the_telephone_band_are_60_db_down(hz):
    assert np.abs(resampled(tone(hz, 16000), 16000, 8000)[1:]).max() < 20


def test_overshoot_is_clipped_and_does_not_wrap():
    assert resampled(np.full(1600, 32767), 8000, 16000).ravel()[32:].min() > 0


def test_other_rates_are_refused():
    with pytest.raises(ValueError, match="24000 Hz"):
        Resampler(24000, 8000)
