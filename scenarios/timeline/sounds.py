"""Finds the sounds in the agent's audio: the detector says which are speech, and level places the edges."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE
from scenarios.record.recording import Samples
from scenarios.timeline.speech import (
    HOP,
    Cues,
    Mask,
    Values,
    band_powers,
    narrowband,
    runs,
    speech_in,
    widened,
)
from scenarios.timeline.tolerances import (
    AUDIBLE_DBFS,
    BACKGROUND_PEAKS_DB,
    FAINTEST_BACKGROUND_DBFS,
    LOUDEST_BACKGROUND_DBFS,
    OVER_BACKGROUND_DB,
    OVER_FLOOR_DB,
    SCRAP_AFTER_MS,
    SCRAP_MS,
    VOWEL_MS,
    WINDOW_MS,
)

_REMEMBERED = 32


@dataclass(frozen=True, slots=True)
class Span:
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Sounds:
    speech: tuple[Span, ...]
    other: tuple[Span, ...] = ()
    """What stands out from the background and is no speech: typing, music, tones."""
    background: float = 0.0
    """The RMS of what plays under the speech all the time, or 0 if nothing audible does."""


_found: dict[tuple[bytes, int], Sounds] = {}


def amplitude(level_dbfs: float | None) -> float:
    """None is the level below which nothing is heard unless the user sets one."""
    return FULL_SCALE * ratio(AUDIBLE_DBFS if level_dbfs is None else level_dbfs)


def ratio(gain_db: float) -> float:
    return float(10 ** (gain_db / 20))


def window_rms(samples: NDArray[np.int16] | NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """The RMS of each whole window of `size` samples."""
    windows = samples[: len(samples) // size * size].reshape(-1, size).astype(np.float32, copy=False)
    rms: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", windows, windows) / size)
    return rms


def exact_span(samples: Samples, per_ms: int, start: int, end: int, threshold: float) -> Span:
    """From the first to the last sample over the threshold, in a run's outer windows."""
    size = WINDOW_MS * per_ms
    first, last = (
        np.abs(samples[at * size :][:size].astype(np.float32)) > threshold for at in (start, end - 1)
    )
    return Span(
        (start * size + int(first.argmax())) / per_ms, (end * size - int(last[::-1].argmax())) / per_ms
    )


def find_sounds(samples: Samples, rate_hz: int, audible_dbfs: float | None = None) -> Sounds:
    """With `audible_dbfs`, whatever is louder is speech."""
    if audible_dbfs is not None:
        per_ms, threshold = rate_hz // 1000, amplitude(audible_dbfs)
        loud = window_rms(samples, WINDOW_MS * per_ms) > threshold
        return Sounds(tuple(exact_span(samples, per_ms, *run, threshold) for run in runs(loud)))
    key = hashlib.sha256(samples.tobytes()).digest(), rate_hz
    if (sounds := _found.get(key)) is None:
        if len(_found) >= _REMEMBERED:
            _found.clear()
        sounds = _found[key] = _detect(samples, rate_hz)
    return sounds


def background_of(levels: Values) -> float:
    """From the levels of windows with no speech in them; 0 unless they hold a constant, quiet sound."""
    ranked = np.sort(levels)
    usual = ranked[len(ranked) // 2]
    if ranked[len(ranked) // 6] < max(usual / ratio(20), amplitude(FAINTEST_BACKGROUND_DBFS - 8)):
        return 0.0
    own = ranked[ranked <= usual * ratio(12)]
    rms = float(np.sqrt(own @ own / len(own)))
    return rms if amplitude(FAINTEST_BACKGROUND_DBFS) < rms < amplitude(LOUDEST_BACKGROUND_DBFS) else 0.0


def _detect(samples: Samples, rate_hz: int) -> Sounds:
    per_ms, threshold = rate_hz // 1000, amplitude(None)
    levels = window_rms(samples, WINDOW_MS * per_ms)
    if not len(levels):
        return Sounds(())
    track = narrowband(samples, rate_hz)[: len(levels) * HOP]
    background, bare, vowels = _background(track, levels)
    loud = levels > threshold
    if background:
        loud &= _standing_out(band_powers(track), bare, background)
        threshold = max(threshold, background * ratio(OVER_BACKGROUND_DB))
        # Its own peaks, as of a cup or a raised voice, are no sounds. A ducked voice is as faint, but has
        # vowels and adjoins louder speech.
        for start, end in runs(loud):
            is_plain = levels[start:end].max() > background * ratio(BACKGROUND_PEAKS_DB)
            loud[start:end] &= is_plain or vowels[start:end].sum() * WINDOW_MS >= VOWEL_MS
        for start, end in runs(loud, SCRAP_AFTER_MS):
            loud[start:end] &= levels[start:end].max() > background * ratio(BACKGROUND_PEAKS_DB)
    spoken = np.zeros_like(loud)
    for start, end in runs(loud, SCRAP_AFTER_MS):
        near = slice(start, end)
        spoken[near] = speech_in(track[start * HOP : end * HOP], levels[near], loud[near])
    said, other = (
        tuple(exact_span(samples, per_ms, *run, threshold) for run in runs(mask))
        for mask in (spoken, loud & ~spoken)
    )
    return Sounds(said, other, background)


def _background(track: Values, levels: Values) -> tuple[float, Mask, Mask]:
    """Its RMS, the windows in which it plays alone, and the vowels over it."""
    sounding = widened(levels > amplitude(FAINTEST_BACKGROUND_DBFS - 10), 15)
    begun = np.arange(len(levels)) >= sounding.argmax()
    if not sounding.any() or sounding[begun].mean() < 0.8:
        return 0.0, begun, begun
    floor = np.percentile(levels[begun & sounding], 15)
    vowels = Cues(track, levels, levels > floor * ratio(OVER_FLOOR_DB)).heard
    bare = begun & ~widened(vowels, SCRAP_MS // WINDOW_MS)
    if bare.sum() * WINDOW_MS < SCRAP_MS or not (background := background_of(levels[bare])):
        return 0.0, bare, vowels
    # With nothing over it, it may be a soft and even voice that never pauses.
    if not vowels.any() and Cues(track, levels, bare).heard.sum() > bare.sum() / 3:
        return 0.0, bare, vowels
    return background, bare & (levels < background * ratio(BACKGROUND_PEAKS_DB)), vowels


def _standing_out(powers: Values, bare: Mask, background: float) -> Mask:
    """Band by band, since a consonant that is weaker than the background can still be plain to hear."""
    usual, high = np.percentile(powers[bare], [50, 90], axis=0) + 1
    excess = np.log(np.maximum(powers / high, 1)).mean(axis=1)
    weak, strong = np.percentile(excess[bare], [95, 99]) * [1, 1.4]
    audible = np.maximum(powers - usual, 0).sum(axis=1) > amplitude(None) ** 2
    out = audible & (excess > weak)
    # Speech that is cut ends there, even if the background swells just then.
    levels, after = np.sqrt(powers.sum(axis=1)), np.maximum(excess[2:-1], excess[3:])
    was_loud = (excess[:-3] > np.maximum(4 * after, 2 * strong)) & (levels[:-3] > 5 * background)
    out[2:-1] &= ~(was_loud & (after < 1.5 * strong) & (levels[2:-1] < 2.5 * background))
    # A weak stretch counts only as the edge of a strong one.
    for start, end in runs(out, WINDOW_MS):
        out[start:end] = excess[start:end].max() > strong
    return np.asarray(out)
