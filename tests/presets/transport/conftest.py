from collections.abc import Callable

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

from presets.transport.codecs import Frame
from presets.transport.link import Link


@pytest.fixture(scope="session")
def vowel() -> Callable[[int], Frame]:
    """Two seconds of a vowel in the telephone band. Its pitch glides, so it matches itself at one lag."""

    def make(rate_hz: int) -> Frame:
        time_s = np.arange(2 * rate_hz) / rate_hz
        cycles = 100 * time_s + 25 * time_s**2
        sound = sum(np.cos(2 * np.pi * k * cycles) for k in range(1, 18))
        for formant_hz in (600, 1300, 2500):
            pole = np.exp((-300 * np.pi + 2j * np.pi * formant_hz) / rate_hz)
            sound = lfilter([1], np.poly([pole, pole.conjugate()]).real, sound)
        sound = sosfilt(butter(4, 300, "highpass", fs=rate_hz, output="sos"), sound)
        return (sound / np.abs(sound).max() * 12000).astype(np.int16)

    return make


@pytest.fixture(scope="session")
def through() -> Callable[[Link, Frame, int], Frame]:
    """What a link makes of a clip, one frame a row."""

    def run(link: Link, samples: Frame, rate_hz: int) -> Frame:
        return np.stack([link.process(frame) for frame in samples.reshape(-1, rate_hz // 50)])

    return run
