"""Finds the sounds in the agent's audio: the detector says which are speech, and level places the edges."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE
from scenarios.recording import Samples
from scenarios.timeline import speech
from scenarios.timeline.speech import HOP, Mask, Values, widened
from scenarios.timeline.tolerances import (
    AUDIBLE_DBFS,
    CONSONANTS_MS,
    FAINTEST_BACKGROUND_DBFS,
    LOUDEST_BACKGROUND_DBFS,
    SAME_SOUND_MS,
    SCRAP_AFTER_MS,
    SCRAP_MS,
    UNDER_VOICE_DB,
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


def runs(mask: Mask, gap_ms: int = SAME_SOUND_MS) -> list[tuple[int, int]]:
    """The first window of each run and the one after its last, joined across shorter gaps."""
    windows = np.flatnonzero(mask)
    if not len(windows):
        return []
    breaks = np.flatnonzero((np.diff(windows) - 1) * WINDOW_MS >= gap_ms)
    starts, ends = [windows[0], *windows[breaks + 1]], [*windows[breaks], windows[-1]]
    return [(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True)]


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


def _detect(samples: Samples, rate_hz: int) -> Sounds:
    per_ms, threshold = rate_hz // 1000, amplitude(None)
    levels = window_rms(samples, WINDOW_MS * per_ms)
    if not len(levels):
        return Sounds(())
    track = speech.narrowband(samples, rate_hz)[: len(levels) * HOP]
    background = _background(track, levels)
    threshold = max(threshold, background * ratio(7))
    loud, prominent = levels > threshold, levels > background * ratio(UNDER_VOICE_DB)
    spoken, last_end = np.zeros_like(loud), -SCRAP_AFTER_MS
    for start, end in runs(loud):
        if not prominent[start:end].any():
            loud[start:end] = False
            continue
        soon = (start - last_end) * WINDOW_MS < SCRAP_AFTER_MS
        for first, last in _speech_in(track[start * HOP : end * HOP], loud[start:end], soon):
            spoken[start + first : start + last], last_end = True, start + last
    said, other = (
        tuple(exact_span(samples, per_ms, *run, threshold) for run in runs(loud & mask))
        for mask in (spoken, ~spoken)
    )
    return Sounds(said, other, background)


def _speech_in(sound: Values, loud: Mask, soon: bool) -> Iterator[tuple[int, int]]:
    cues = speech.cues_of(sound)
    vowels = cues.vowels & loud
    if vowels.sum() * WINDOW_MS < VOWEL_MS:
        if soon and len(loud) * WINDOW_MS <= SCRAP_MS and not cues.held.any():
            yield 0, len(loud)
        return
    near = widened(vowels, CONSONANTS_MS // WINDOW_MS)
    for start, end in runs(vowels, 1000):
        before, after = np.flatnonzero(~near[:start]), np.flatnonzero(~near[end:])
        yield max(0, start - 5) if len(before) else 0, end + 5 if len(after) else len(loud)


def _background(track: Values, levels: Values) -> float:
    sounding = widened(levels > amplitude(FAINTEST_BACKGROUND_DBFS - 10), 15)
    begun = np.arange(len(levels)) >= sounding.argmax()
    if sounding[begun].mean() < 0.8:
        return 0.0
    floor = np.percentile(levels[begun & sounding], 15)
    vowels = speech.cues_of(track).vowels
    if vowels[begun & (levels < floor * ratio(UNDER_VOICE_DB))].mean() > 0.3:
        return 0.0
    vowels &= levels > floor * ratio(UNDER_VOICE_DB + 3)
    rest = levels[begun & ~widened(vowels, 30)]
    if len(rest) < 50:
        return 0.0
    usual = float(np.median(rest))
    background = float(np.sqrt(np.mean(rest[rest <= usual * ratio(12)] ** 2)))
    is_bed = amplitude(FAINTEST_BACKGROUND_DBFS) < background < amplitude(LOUDEST_BACKGROUND_DBFS)
    return background if is_bed else 0.0
