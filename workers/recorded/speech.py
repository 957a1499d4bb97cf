"""When one side spoke. The classifier picks out speech, and `presence` places its edges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from workers.recorded.listening import Channel
from workers.recorded.spectra import FRAME_MS, Powers, ratio

Mask = NDArray[np.bool_]

# Levels are relative to the speech's own, so that a quiet channel is measured as a loud one is.
_STRONG_DB, _FAINTEST_WORD_DB, _HIDDEN_TAIL_DB = -8, -22, 16
_CORE_CLEARANCE, _WEAK_CLEARANCE, _LONE_CLEARANCE = 1.0, 4.0, 8.0
_SURE, _LIKELY, _POSSIBLE, _VOICED = 0.5, 0.25, 0.03, 0.35
_LEAST_CORE_FRAMES, _SAME_SOUND_FRAMES, _CLASSIFIER_LAG_FRAMES = 4, 15, 8
_SCRAP_FRAMES, _SCRAP_SOON_FRAMES, _SCRAP_WITHIN_FRAMES, _LATE_SCRAP_DB = 20, 25, 100, -15
_INWARD_FRAMES, _NEAR_ENOUGH_FRAMES, _SHARPNESS, _LONGEST_CONSONANT_FRAMES = 20, 4, 10, 25


@dataclass(frozen=True, slots=True)
class Sound:
    start_ms: float
    end_ms: float
    last_db: float
    """How loud it still was at its end, relative to the speech round it. Speech dies away, unless cut."""


def find_speech(channel: Channel) -> list[Sound]:
    power = channel.power
    spoken = (channel.clearance > _CORE_CLEARANCE) & _sounds_like_speech(channel)
    if not spoken.any():
        return []
    usual = float(np.quantile(np.maximum(uniform_filter1d(power, 5), 0)[spoken], 0.8))
    core = (channel.clearance > _CORE_CLEARANCE) & (power > usual * ratio(_FAINTEST_WORD_DB))
    # A weak sound must be well clear of the noise, which may hold voices too.
    convincing = (power > usual * ratio(_STRONG_DB)) | (channel.clearance > _WEAK_CLEARANCE)
    sounds, word_end = [], -np.inf
    for start, end in _runs(channel.presence > _SURE):
        own = slice(start, end)
        if core[own].sum() >= _LEAST_CORE_FRAMES and spoken[own][2:].any() and convincing[own].any():
            word_end = end
        elif not _is_scrap(power[own] / usual, start - word_end):
            continue
        outward = np.arange(-min(_INWARD_FRAMES, end - start - 1), _SAME_SOUND_FRAMES)
        first, last = _edge(channel.presence, start - outward), _edge(channel.presence, end - 1 + outward)
        if word_end == end:
            first = _after_breath(power, first, start + int(spoken[own].argmax()))
        sounds.append(Sound(first * FRAME_MS, max(first, last) * FRAME_MS, _last_db(channel, own, usual)))
    return sounds


def _sounds_like_speech(channel: Channel) -> Mask:
    """The classifier is slow to be sure of a word by itself, so a pitch may make up for its doubt."""
    lag = _CLASSIFIER_LAG_FRAMES
    chance = maximum_filter1d(channel.chance, lag + 1, origin=-lag // 2)
    voiced = minimum_filter1d(channel.periodicity, 5) > _VOICED
    likely = (chance > _LIKELY) | (voiced & (chance > _POSSIBLE))
    return (chance > _SURE) | (likely & (channel.clearance > _LONE_CLEARANCE))


def _is_scrap(levels: Powers, since_word_frames: float) -> bool:
    """What is left of a word that was cut as it began is too short to be known for speech."""
    least_db = _FAINTEST_WORD_DB if since_word_frames <= _SCRAP_SOON_FRAMES else _LATE_SCRAP_DB
    is_in_place = len(levels) <= _SCRAP_FRAMES and since_word_frames <= _SCRAP_WITHIN_FRAMES
    return is_in_place and bool(levels.max() > ratio(least_db))


def _runs(mask: Mask) -> list[tuple[int, int]]:
    found = np.flatnonzero(mask)
    if not len(found):
        return []
    breaks = np.flatnonzero(np.diff(found) > _SAME_SOUND_FRAMES + 1)
    starts, ends = found[np.r_[0, breaks + 1]], found[np.r_[breaks, -1]] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _edge(presence: Powers, outward: NDArray[np.intp]) -> int:
    """Of frames that lead out of a sound, the one most likely to be close to its true edge."""
    frames = outward.clip(0, len(presence) - 1)
    reaches = np.maximum.accumulate(presence[frames][::-1])[::-1]
    ends = -np.diff(reaches, append=0)
    close = uniform_filter1d(ends, 2 * _NEAR_ENOUGH_FRAMES + 1, mode="constant").clip(0)
    return round(float(np.average(frames, weights=(close / close.max()) ** _SHARPNESS)))


def _after_breath(power: Powers, first: int, first_spoken: int) -> int:
    """A lead-in that is longer than any consonant is a breath, and the word begins where that is faintest."""
    earliest = first_spoken - _LONGEST_CONSONANT_FRAMES
    return first if first >= earliest else earliest + int(power[earliest:first_spoken].argmin()) + 1


def _last_db(channel: Channel, sound: slice, usual: float) -> float:
    """A word that sinks into noise seems to end more abruptly than it does."""
    last_db, floor_db = (
        float(10 * np.log10(each[sound][-3:].max() / usual + 1e-9)) for each in (channel.power, channel.floor)
    )
    return last_db - max(floor_db + _HIDDEN_TAIL_DB, 0)
