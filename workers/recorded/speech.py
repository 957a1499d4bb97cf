"""When one side spoke, ducked or not. The classifier picks out speech, and power alone places its edges."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from workers.recorded.channel import Channel
from workers.recorded.spectra import FRAME_MS, Powers, ratio, runs_of

# How far a word's weak sounds go on from its vowel, across a faint "f" or a stop consonant's silence.

Frames = NDArray[np.intp]

# Levels are relative to the speech's own. The values were chosen on mixtures like benchmarks/overlaps.py's.
EDGE_DB, _SURE_DB, _FAINT_DB = -27, -26, -50
_USUAL_SURPRISE, _MOST_SUPPORT, _SURE_SUPPORT, _FAINT_COST, _SILENT_COST = 3.0, 1.8, 2.0, 0.1, 1.0
_EDGE_FRAMES, _BEYOND_FRAMES = 16, 20
_CALM_SURPRISE, _MOST_UNREST = 1.0, 2.0
_SHEER_DB, _SHEER_COST = (20, 30), 3.0
_DOUBT = 0.5


def widened(channel: Channel, level: Powers, words: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Each word's first and last frame."""
    starts, ends = np.array(words, np.intp).reshape(-1, 2).T
    support = _support(channel, level)
    firsts, lasts = _edges(channel, support, starts, -1), _edges(channel, support, ends - 1, 1)
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _support(channel: Channel, level: Powers) -> Powers:
    """How much each frame speaks for being part of the word beside it, or against."""
    support = np.clip(channel.surprise - _USUAL_SURPRISE, -_SILENT_COST, _MOST_SUPPORT)
    support += _SURE_SUPPORT * (channel.sure > level * ratio(_SURE_DB))
    weak_cost = np.where(channel.power > level * ratio(_FAINT_DB), _FAINT_COST, _SILENT_COST)
    is_audible = channel.power > level * ratio(EDGE_DB)
    return np.asarray(np.where(is_audible, support, np.minimum(support, -weak_cost)), np.float32)


def _edges(channel: Channel, support: Powers, cores: Frames, step: int) -> Frames:
    frames = (cores[:, None] + step * np.arange(-1, _EDGE_FRAMES + _BEYOND_FRAMES)).clip(0, len(support) - 1)
    # Noise comes and goes, so it is judged again just beyond the word.
    beyond = np.quantile(channel.surprise[frames[:, -_BEYOND_FRAMES:]], 0.75, axis=1, keepdims=True)
    unrest = (beyond - _CALM_SURPRISE).clip(0, _MOST_UNREST)
    each = (support[frames[:, 2 : _EDGE_FRAMES + 2]] - unrest).clip(-_SILENT_COST)
    # What follows a sheer drop is seldom part of the word.
    inside, outside = channel.power[frames[:, :2]].max(axis=1), channel.power[frames[:, 3:5]].mean(axis=1)
    each[:, 0] -= np.interp(10 * np.log10(inside / (outside + 1e-12)), _SHEER_DB, (0, _SHEER_COST))
    # Where two places are about as likely, the edge goes between them.
    totals = np.pad(each.cumsum(axis=1), ((0, 0), (1, 0)))
    likelihood = np.exp((totals - totals.max(axis=1, keepdims=True)) / _DOUBT)
    reach = (likelihood @ np.arange(_EDGE_FRAMES + 1) / likelihood.sum(axis=1)).round().astype(np.intp)
    return np.asarray((cores + step * reach).clip(0, len(support) - 1))


# When one side spoke. The classifier picks out speech, and power alone places its edges.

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


# An agent may turn itself down for the caller and talk on. That is no stop, however faint it is.

# A speaker's own words differ by less than this.
_DUCKED_DB = -12
# More than a word's tail or a room's ringing.
_LEAST_SPOKEN_FRAMES, _TAIL_FRAMES = 20, 10
_LONGEST_PAUSE_FRAMES = SAME_UTTERANCE_MS // FRAME_MS
# What subtraction leaves of the caller is faint speech too, but is seldom this clear.
_BLED_CLEARANCE = 4
_SAME_VOICE, _LONGEST_LAG_FRAMES = 0.8, 50


def restored(agent: Channel, caller: Channel) -> Channel:
    """The agent's channel, with its ducked speech back at its usual level."""
    smooth = np.maximum(uniform_filter1d(agent.power, 5), 0)
    spoken = (agent.chance > 0.5) & (agent.clearance > 1)
    if not spoken.any():
        return agent
    usual = float(np.quantile(smooth[spoken], 0.8))
    gain, chance = np.ones_like(smooth), agent.chance.copy()
    for part, level in _ducked(agent, caller, smooth, usual):
        if not _follows(agent.power, caller.power, part):
            # The last loud word dies away in here too, and must not be turned up.
            gain[part] = np.clip(usual * ratio(6) / (smooth[part] + 1e-12), 1, usual / level)
            chance[part] = np.maximum(chance[part], agent.faint_chance[part])
    return replace(
        agent, power=agent.power * gain, sure=agent.sure * gain, floor=agent.floor * gain, chance=chance
    )


def _ducked(agent: Channel, caller: Channel, smooth: Powers, usual: float) -> Iterator[tuple[slice, float]]:
    """Faint speech that carries on from loud speech, with its level."""
    spoken = (agent.faint_chance > 0.5) & (agent.clearance > 1)
    is_alone = ~maximum_filter1d((caller.chance > 0.5) & (caller.clearance > 1), _LONGEST_LAG_FRAMES)
    sure = spoken & (is_alone | (agent.clearance > _BLED_CLEARANCE))
    for start, end in runs_of(smooth < usual * ratio(_DUCKED_DB), bridge=0):
        if not start or not (runs := runs_of(spoken[start:end], bridge=_LONGEST_PAUSE_FRAMES)):
            continue
        first, last = runs[0]
        part = slice(start, min(start + last + _TAIL_FRAMES, end))
        if first <= _LONGEST_PAUSE_FRAMES and sure[part].sum() >= _LEAST_SPOKEN_FRAMES:
            yield part, float(np.quantile(smooth[part][spoken[part]], 0.8))


def _follows(faint: Powers, caller: Powers, part: slice) -> bool:
    """Crosstalk that a codec mangled cannot be subtracted, but still rises and falls with the caller."""
    start = part.start + _TAIL_FRAMES
    here = np.sqrt(faint[start : part.stop])
    before = np.pad(
        caller[max(0, start - _LONGEST_LAG_FRAMES) : part.stop], (max(0, _LONGEST_LAG_FRAMES - start), 0)
    )
    there = sliding_window_view(np.sqrt(before), len(here))
    here, there = here - here.mean(), there - there.mean(axis=1, keepdims=True)
    likeness = there @ here / (np.linalg.norm(there, axis=1) * np.linalg.norm(here) + 1e-20)
    return bool(likeness.max() > _SAME_VOICE)
