"""Tells speech from other sounds, by Silero and by pitch. Both are too coarse to place an edge."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from scenarios.timeline.speech import SILERO_STEP, silero
from workers.recorded.reading import RATE_HZ, Samples
from workers.recorded.spectra import HOP, Powers

_PITCH_LAGS = slice(RATE_HZ // 400, RATE_HZ // 70)


def speech_chances(samples: Samples, frames: int) -> Powers:
    """For each frame, from 0 to 1."""
    chances = silero(np.pad(samples, (0, SILERO_STEP)))
    return np.asarray(chances[np.arange(frames) * HOP // SILERO_STEP], np.float32)


def periodicity(samples: Samples, frames: int) -> Powers:
    """For each frame: near 1 in a vowel, and low in a breath, a click or a knock."""
    window, size = np.hanning(4 * HOP).astype(np.float32), 1024
    pieces = sliding_window_view(np.pad(samples, (2 * HOP, 4 * HOP)), len(window))[::HOP][:frames] * window
    # Taking the magnitude and not the power keeps one resonance from passing for a pitch.
    magnitudes = np.abs(fft.rfft(pieces, size))
    magnitudes[:, : 100 * size // RATE_HZ] = magnitudes[:, 2000 * size // RATE_HZ :] = 0
    match = fft.irfft(magnitudes)
    return np.asarray(match[:, _PITCH_LAGS].max(axis=1) / (match[:, 0] + 1e-9), np.float32)
