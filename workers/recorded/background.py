"""What a channel holds beside its own speaker: noise, and what subtraction left of the other channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter

from workers.recorded.spectra import QUIETEST, Powers, ratio

_LEAST_NOISE_FRAMES = 40
_SHUT_DB, _LEAST_GATED_FRAMES, _STEADY_DB = -60, 12, 3
_NOISE_MARGIN, _LEAK_MARGIN = 1.4, 3.0
_PARTS = (slice(0, 2), slice(2, 6), slice(6, 8), slice(8, None))
_SPREADS = 0.2, 1.5
_LEAK_DECAY, _LEAK_QUANTILE = 0.8, 0.4


@dataclass(frozen=True)
class Background:
    """By band."""

    usual: Powers
    high: Powers
    """The noise at its louder moments."""
    quiet: Powers
    """The frames that it was measured in."""
    leak: Powers
    """By frame too."""

    @property
    def mask(self) -> Powers:
        """The power below which a sound may be hidden."""
        return _NOISE_MARGIN * self.high + _LEAK_MARGIN * self.leak

    def taken_from(self, bands: Powers) -> Powers:
        return np.maximum(bands - self.usual - self.leak, 0)

    def surprise(self, bands: Powers) -> Powers:
        """In standard deviations of the noise, in the part of the spectrum where it is greatest."""
        whitened, scores = bands / (self.usual + _LEAK_MARGIN / 2 * self.leak), []
        for part in _PARTS:
            middle, upper = np.quantile(np.log((self.quiet / self.usual)[part].mean(axis=0)), [0.5, 0.84])
            spread = np.clip(upper - middle, *_SPREADS)
            scores.append((np.log(whitened[part].mean(axis=0) + QUIETEST) - middle) / spread)
        return np.asarray(np.max(scores, axis=0), np.float32)


def ungated(bands: Powers, chance: Powers) -> Powers:
    """Fills the silence of a noise gate with the noise that it lets through, which would pass for speech."""
    total = bands.sum(axis=0)
    is_shut = maximum_filter1d(total < total.max() * ratio(_SHUT_DB), 3)
    is_noise = _is_free(chance) & ~is_shut
    if is_shut.sum() < _LEAST_NOISE_FRAMES or is_noise.sum() < _LEAST_GATED_FRAMES:
        return bands
    # Breaths and clicks swell and fade.
    low, high = np.quantile(total[is_noise], [0.2, 0.7])
    if high > low * ratio(_STEADY_DB):
        return bands
    noise = bands[:, is_noise & (total <= high * ratio(_STEADY_DB))]
    return np.where(is_shut, np.maximum(bands, np.resize(noise.T, bands.T.shape).T), bands)


def background_of(bands: Powers, bled: Powers, chance: Powers) -> Background:
    quiet = _free_of_speech(bands, chance) + QUIETEST / len(bands)
    usual, high = np.quantile(quiet, [0.5, 0.9], axis=1, keepdims=True)
    high = np.minimum(high, 5 * usual)
    return Background(usual, high, quiet, _leak(bands, bled, high))


def _is_free(chance: Powers) -> NDArray[np.bool_]:
    return np.asarray(maximum_filter1d(chance, 21) < 0.3)


def _free_of_speech(bands: Powers, chance: Powers) -> Powers:
    free = _is_free(chance)
    if chance.min() == 1:  # One tone from end to end.
        return np.zeros_like(bands)
    if free.sum() < _LEAST_NOISE_FRAMES:  # A clip may be speech from end to end.
        total = uniform_filter1d(bands.sum(axis=0), 5)
        free = total <= min(np.quantile(total, 0.1), max(total.min(), 0) * ratio(20) + QUIETEST)
    return bands[:, free]


def _leak(bands: Powers, bled: Powers, noise: Powers) -> Powers:
    """What subtraction leaves of the other channel: distortion, and a room's long tail."""
    spread = lfilter([1 - _LEAK_DECAY], [1, -_LEAK_DECAY], maximum_filter1d(bled, 3))
    spread = np.maximum(spread, bled) + 0.02 * spread.mean(axis=0) + QUIETEST / 1000
    loud = spread >= np.quantile(spread, 0.8, axis=1, keepdims=True)
    shares = [
        np.quantile(np.maximum(left[chosen] - floor, 0) / whole[chosen], _LEAK_QUANTILE)
        for left, floor, whole, chosen in zip(bands, noise / 2, spread, loud, strict=True)
    ]
    return np.asarray(np.clip(shares, 0.002, 0.5)[:, None] * spread, np.float32)
