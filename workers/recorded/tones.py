"""Recordings made for a test, in which tones or bursts of noise stand in for speech."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from workers.recorded.spectra import Powers, Spectra, power_of, ratio

_STEADY_FRAMES, _ALIKE = 10, 0.95
_LOUD_DB, _OVER_FLOOR_DB, _FAINTEST_TONE_DBFS = -15, 12, -40
_SPEECH_SHARE, _SPEECH_FRAMES = 0.4, 500
_EDGE_DB, _NEAR_FRAMES = -28, 60


def is_steady(spectra: Spectra) -> NDArray[np.bool_]:
    """For each frame: whether the spectrum is the same 100 ms before or after, as a voice's seldom is."""
    shapes = np.abs(spectra) / np.sqrt(power_of(spectra).sum(axis=0) + 1e-12)
    alike = (shapes[:, _STEADY_FRAMES:] * shapes[:, :-_STEADY_FRAMES]).sum(axis=0) > _ALIKE
    return np.asarray(np.pad(alike, (_STEADY_FRAMES, 0)) | np.pad(alike, (0, _STEADY_FRAMES)), np.bool_)


def holds_speech(power: Powers, chance: Powers) -> bool:
    """Five seconds of it are enough, however much ringing or music there is beside it."""
    spoken = chance[power >= np.quantile(power, 0.99) * ratio(_LOUD_DB)] > 0.5
    return bool(spoken.mean() >= _SPEECH_SHARE or spoken.sum() >= _SPEECH_FRAMES)


def chances_by_level(power: Powers, steady: NDArray[np.bool_]) -> Powers:
    """1 for each frame that stands well above the channel's quietest, or holds a loud tone."""
    floor, top = np.quantile(power, [0.03, 0.99])
    stands_out = power > max(floor * ratio(_OVER_FLOOR_DB), top * ratio(2 * _LOUD_DB), ratio(-70))
    is_tone = steady & (power > ratio(_FAINTEST_TONE_DBFS))
    return np.ones_like(power) if is_tone.mean() > 0.97 else (stands_out | is_tone).astype(np.float32)


def presence_by_level(power: Powers, clearance: Powers) -> Powers:
    """1 for each frame that is clear of the noise, and audible beside the loudest one near it."""
    near = maximum_filter1d(power, 2 * _NEAR_FRAMES + 1)
    return np.asarray((clearance > 1) & (power > near * ratio(_EDGE_DB)), np.float32)
