"""Tones: beeps beside speech, and recordings made for a test, in which tones stand in for it."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_propagation, maximum_filter1d, minimum_filter1d

from workers.recorded.spectra import Powers, Spectra, power_of, ratio

_STEADY_FRAMES, _ALIKE = 10, 0.95
_LOUD_DB, _OVER_FLOOR_DB, _FAINTEST_TONE_DBFS = -15, 12, -40
_SPEECH_SHARE, _SPEECH_FRAMES = 0.4, 500
# Over 20 ms a tone keeps its pitch to well under 1 Hz. A voice does that for an instant at most.
_PHASE_FRAMES, _FORETOLD_DB, _LEAST_BEEP_FRAMES = 2, -20, 3
# A hummed "m" is as pure, but lies under 300 Hz.
_LOWEST_BEEP_BIN, _LOW_SHARE = 6, 0.1
_SAME_BEEP, _SPLASH_FRAMES = 0.95, 2


def is_steady(spectra: Spectra) -> NDArray[np.bool_]:
    """For each frame: whether the spectrum is the same 100 ms before or after, as a voice's seldom is."""
    shapes = np.abs(spectra) / np.sqrt(power_of(spectra).sum(axis=0) + 1e-12)
    alike = (shapes[:, _STEADY_FRAMES:] * shapes[:, :-_STEADY_FRAMES]).sum(axis=0) > _ALIKE
    return np.asarray(np.pad(alike, (_STEADY_FRAMES, 0)) | np.pad(alike, (0, _STEADY_FRAMES)), np.bool_)


def is_beep(spectra: Spectra) -> NDArray[np.bool_]:
    """For each frame: whether it is part of a tone, a chord or a chime, whose phases can be foretold."""
    step = _PHASE_FRAMES
    padded = np.pad(spectra[_LOWEST_BEEP_BIN:], ((0, 0), (step, step)))
    before, now, after = padded[:, : -2 * step], padded[:, step:-step], padded[:, 2 * step :]
    # A sinusoid turns as far in one step as in the next, whether it swells or rings away.
    bend = before * after * (now * now).conj()
    error, whole = 2 * (np.abs(bend) - bend.real).sum(axis=0), np.abs(bend).sum(axis=0)
    is_low = power_of(spectra[:_LOWEST_BEEP_BIN]).sum(axis=0) > _LOW_SHARE * power_of(now).sum(axis=0)
    sure = minimum_filter1d((error < whole * ratio(_FORETOLD_DB)) & ~is_low, _LEAST_BEEP_FRAMES)
    found = np.zeros_like(sure)
    shapes = np.abs(now) / np.sqrt(power_of(now).sum(axis=0) + 1e-20)
    for frame in np.flatnonzero(sure[1:] & ~sure[:-1]) + 1:
        found |= binary_propagation(
            np.arange(len(sure)) == frame, mask=shapes[:, frame] @ shapes > _SAME_BEEP
        )
    return np.asarray(maximum_filter1d(found | sure, 2 * _SPLASH_FRAMES + 1), np.bool_)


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
