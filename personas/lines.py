"""A persona's line, dry: from its first speech sample to its last, at the persona's level."""

import numpy as np
from numpy.typing import NDArray

from personas.model import Persona
from personas.voices.base import Voice, VoiceError
from personas.voices.piper import PiperVoice

TAKES = 3
LONGEST_GAP_MS = 150

# Both are relative to the level of the line's voiced part.
_SPEECH_DB = -25
_GAP_DB = -15
_WINDOW_MS = 10
_CEILING = 0.95  # Leaves a little room for noise, and stays under the top of G.711.
_MAX_LIMITER_PASSES = 40


def speak_line(persona: Persona, text: str, *, take: int, rate_hz: int) -> NDArray[np.float32]:
    voice: Voice = PiperVoice(persona.voice.piper)
    samples = voice.speak(text, rate=persona.rate, seed=take, rate_hz=rate_hz)
    if not samples.any():
        raise VoiceError(f"the voice of {persona.name} is silent on {text!r}", "write it as words")
    return at_level(trim(samples, rate_hz), persona.level_dbfs, rate_hz)


def trim(samples: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """Drop the silence round the speech, and shorten the silences inside it.

    A voice may rest for over a second at a comma. An agent would rightly take that for the end of the turn,
    and be blamed for cutting the caller off, so the only long pauses are those that a script asks for.
    """
    window = _WINDOW_MS * rate_hz // 1000
    power = np.convolve(samples.astype(np.float64) ** 2, np.full(window, 1 / window), "same")
    voiced = power[power > power.max() / 100].mean()
    speech = np.flatnonzero(np.minimum(power, samples**2) > voiced * 10 ** (_SPEECH_DB / 10))
    span = slice(speech[0], speech[-1] + 1)
    samples, weak = samples[span], power[span] < voiced * 10 ** (_GAP_DB / 10)

    half = LONGEST_GAP_MS * rate_hz // 2000
    fade = np.linspace(0, 1, window, dtype=np.float32)
    gaps = np.flatnonzero(np.diff(weak, prepend=False, append=False)).reshape(-1, 2)
    for start, end in gaps[::-1]:
        if end - start > 2 * half:
            before, after = samples[: start + half], samples[end - half - window :]
            join = before[-window:] * (1 - fade) + after[:window] * fade
            samples = np.concatenate([before[:-window], join, after[window:]])
    return samples


def at_level(
    samples: NDArray[np.float32], level_dbfs: float, rate_hz: int, *, length: int | None = None
) -> NDArray[np.float32]:
    """Set the RMS of the first `length` samples, turning peaks down smoothly where they would clip."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    shaped = samples.astype(np.float64)
    window = _WINDOW_MS * rate_hz // 1000 + 1
    for _ in range(_MAX_LIMITER_PASSES):
        shaped *= 10 ** (level_dbfs / 20) / np.sqrt(np.mean(shaped[:length] ** 2))
        peak = np.abs(shaped).max()
        if peak <= _CEILING:
            break
        # Aim under the ceiling, since restoring the level raises the peaks again.
        excess = maximum_filter1d(np.maximum(np.abs(shaped) / (0.9 * _CEILING), 1), window)
        shaped /= uniform_filter1d(excess, window)
        window = max(window * 7 // 8 | 1, 3)
    return shaped.astype(np.float32)
