"""When one side spoke. The classifier picks out speech, and power alone places its edges."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from scenarios.timeline.sounds import Span
from workers.recorded.channel import Channel
from workers.recorded.edges import EDGE_DB, widened
from workers.recorded.spectra import FRAME_MS, Powers, ratio, runs_of

Mask = NDArray[np.bool_]

# Levels are relative to the speech's own, so that a quiet channel is measured as a loud one is.
# The values were chosen on the mixtures of benchmarks/overlaps.py.
_STRONG_DB, _CORE_DB, _FAINTEST_WORD_DB = -8, -18, -22
_CORE_CLEARANCE, _EDGE_CLEARANCE, _WEAK_CLEARANCE, _LONE_CLEARANCE = 1.0, 0.25, 4.0, 8.0
_SURE, _LIKELY, _POSSIBLE, _VOICED = 0.5, 0.25, 0.03, 0.35
_LEAST_CORE_FRAMES, _NEAR_FRAMES, _SAME_SOUND_FRAMES, _CLASSIFIER_LAG_FRAMES = 4, 60, 15, 8
_SCRAP_FRAMES, _SCRAP_CLEARANCE, _SCRAP_WITHIN_FRAMES = 20, 5.0, 25
_LOUD_SCRAP_DB, _LOUD_SCRAP_WITHIN_FRAMES = -15, 100
_LONGEST_CONSONANT_FRAMES, _UNBROKEN = 25, 0.75
_HIDDEN_TAIL_DB, _FADE_MS_PER_DB, _MOST_HIDDEN_MS = 16, 3, 30


@dataclass(frozen=True, slots=True)
class Speech(Span):
    last_db: float
    """How loud it still was at its end, relative to the speech round it. Speech dies away, unless cut."""


def find_speech(channel: Channel) -> list[Speech]:
    power, clear = channel.power, channel.clearance > _CORE_CLEARANCE
    spoken = clear & _sounds_like_speech(channel)
    if not spoken.any():
        return []
    smooth = np.maximum(uniform_filter1d(power, 5), 0)
    usual = float(np.quantile(smooth[spoken], 0.8))
    # The level of speech is some 4 dB under that of its vowels.
    near = maximum_filter1d(smooth, 2 * _NEAR_FRAMES + 1) * ratio(-4)
    core = clear & (power > np.maximum(near * ratio(_CORE_DB), usual * ratio(_FAINTEST_WORD_DB)))
    # A weak sound must be well clear of the noise, which may hold voices too.
    convincing = (power > usual * ratio(_STRONG_DB)) | (channel.clearance > _WEAK_CLEARANCE)
    words = [
        (start, end)
        for start, end in runs_of(core, bridge=1)
        if end - start >= _LEAST_CORE_FRAMES and spoken[start + 2 : end].any() and convincing[start:end].any()
    ]
    level = np.minimum(near, usual)
    edge, speech = power > level * ratio(EDGE_DB), np.zeros(len(power), np.bool_)
    for first, last in widened(channel, level, words):
        speech[first : last + 1] = True
    for start, end in _scraps(channel, edge, [end for _, end in words], usual):
        speech[start:end] = True
    return [
        _sound(channel, _after_breath(power, clear, spoken, start, end), end, usual)
        for start, end in runs_of(speech, bridge=_SAME_SOUND_FRAMES)
    ]


def _sounds_like_speech(channel: Channel) -> Mask:
    """The classifier is slow to be sure of a word by itself, so a pitch may make up for its doubt."""
    lag = _CLASSIFIER_LAG_FRAMES
    chance = maximum_filter1d(channel.chance, lag + 1, origin=-lag // 2)
    voiced = minimum_filter1d(channel.periodicity, 5) > _VOICED
    likely = (chance > _LIKELY) | (voiced & (chance > _POSSIBLE))
    return (chance > _SURE) | (likely & (channel.clearance > _LONE_CLEARANCE))


def _scraps(channel: Channel, edge: Mask, word_ends: list[int], usual: float) -> Iterator[tuple[int, int]]:
    """What is left of a word that was cut as it began is too short to be known for speech."""
    for start, end in runs_of(edge & (channel.clearance > _EDGE_CLEARANCE), bridge=1):
        earlier, peak = bisect_right(word_ends, start), channel.power[start:end].max() / usual
        # A click dies away, and a cut word does not.
        is_loud = channel.power[start:end][-3:].max() / usual > ratio(_LOUD_SCRAP_DB)
        within = _LOUD_SCRAP_WITHIN_FRAMES if is_loud else _SCRAP_WITHIN_FRAMES
        follows = earlier and start - word_ends[earlier - 1] <= within and end - start <= _SCRAP_FRAMES
        if (
            follows
            and peak > ratio(_FAINTEST_WORD_DB)
            and channel.clearance[start:end].max() > _SCRAP_CLEARANCE
        ):
            yield start, end


def _after_breath(power: Powers, clear: Mask, spoken: Mask, start: int, end: int) -> int:
    """A lead-in that is longer than any consonant is a breath, and the word begins where that is faintest."""
    first_spoken = start + int(spoken[start:end].argmax())
    earliest = first_spoken - _LONGEST_CONSONANT_FRAMES
    if earliest < 0 or clear[earliest:first_spoken].mean() < _UNBROKEN:
        return start
    return max(start, earliest + int(power[earliest:first_spoken].argmin()) + 1)


def _sound(channel: Channel, start: int, end: int, usual: float) -> Speech:
    """A word that sinks into noise seems to end sooner than it does, and more abruptly."""
    last = slice(max(start, end - 3), end)
    last_db, floor_db = (
        float(10 * np.log10(each[last].max() / usual + 1e-9)) for each in (channel.power, channel.floor)
    )
    hidden_ms = round(min(max(floor_db - EDGE_DB, 0) * _FADE_MS_PER_DB, _MOST_HIDDEN_MS))
    fades = last_db < _STRONG_DB
    end_ms = (end - 1) * FRAME_MS + hidden_ms * fades
    return Speech(start * FRAME_MS, end_ms, last_db - max(floor_db + _HIDDEN_TAIL_DB, 0))
