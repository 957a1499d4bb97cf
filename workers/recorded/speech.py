"""When one side spoke. The classifier picks out speech, and power alone places its edges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from workers.recorded.listening import Channel
from workers.recorded.spectra import FRAME_MS, ratio

# All relative to the speech's own level, so that a quiet channel is measured as a loud one is.
_FAINTEST_DB, _CORE_DB, _EDGE_DB, _FAINT_DB = -22, -15, -30, -45
# A phone line leaves little of an "s".
_HISS_DB = -43
_CORE_CLEARANCE, _EDGE_CLEARANCE, _LONE_CLEARANCE = 2.0, 0.15, 15.0
_LEAST_CORE_FRAMES, _CLOSURE_FRAMES, _EDGE_FRAMES, _NEAR_FRAMES = 4, 6, 25, 60
_SURE, _POSSIBLE, _VOICED = 0.5, 0.03, 0.35
_CLASSIFIER_LAG_FRAMES = 8
_SAME_SOUND_FRAMES, _SCRAP_WITHIN_FRAMES = 15, 100
_HIDDEN_TAIL_DB = 16


@dataclass(frozen=True, slots=True)
class Sound:
    start_ms: float
    end_ms: float
    last_db: float
    """How loud it still was at its end, relative to the speech round it. Speech dies away, unless cut."""


def find_speech(channel: Channel) -> list[Sound]:
    power, clear = channel.power, channel.clearance > _CORE_CLEARANCE
    smooth = np.maximum(uniform_filter1d(power, 5), 0)
    # The classifier is slow to be sure of a word by itself, so a pitch may make up for its doubt.
    chance = maximum_filter1d(channel.chance, _CLASSIFIER_LAG_FRAMES + 1, origin=-_CLASSIFIER_LAG_FRAMES // 2)
    voiced = minimum_filter1d(channel.periodicity, 5) > _VOICED
    spoken = clear & (
        (chance > _SURE) | (voiced & (chance > _POSSIBLE) & (channel.clearance > _LONE_CLEARANCE))
    )
    if not spoken.any():
        return []
    usual = float(np.quantile(smooth[spoken], 0.8))
    # The level of speech is some 4 dB under that of its vowels.
    near = maximum_filter1d(smooth, 2 * _NEAR_FRAMES + 1) * ratio(-4)
    core = clear & (power > np.maximum(near * ratio(_CORE_DB), usual * ratio(_FAINTEST_DB)))
    level = np.minimum(near, usual)
    edge = (power > level * ratio(_EDGE_DB)) | (channel.hiss > level * ratio(_HISS_DB))
    faint = (power > level * ratio(_FAINT_DB)) & (channel.clearance > _EDGE_CLEARANCE)
    edge &= faint
    speech, last_word = np.zeros(len(power), np.bool_), -_SCRAP_WITHIN_FRAMES
    for start, end in _runs(core, bridge=1):
        if end - start >= _LEAST_CORE_FRAMES and spoken[start + 2 : end].any():
            last_word = end
        # What is left of a word that was cut as it began is too short to be known for speech.
        elif (
            start - last_word >= _SCRAP_WITHIN_FRAMES or channel.clearance[start:end].max() < _LONE_CLEARANCE
        ):
            continue
        before, after = slice(max(0, start - _EDGE_FRAMES), start), slice(end, end + _EDGE_FRAMES)
        first = start - _reach(edge[before][::-1], faint[before][::-1])
        speech[first : end + _reach(edge[after], faint[after])] = True
    return [
        Sound(start * FRAME_MS, (end - 1) * FRAME_MS, _last_db(channel, max(start, end - 3), end, usual))
        for start, end in _runs(speech, bridge=_SAME_SOUND_FRAMES)
    ]


def _runs(mask: NDArray[np.bool_], *, bridge: int) -> list[tuple[int, int]]:
    """Gaps of up to `bridge` frames do not end a run."""
    found = np.flatnonzero(mask)
    if not len(found):
        return []
    breaks = np.flatnonzero(np.diff(found) > bridge + 1)
    starts, ends = found[np.r_[0, breaks + 1]], found[np.r_[breaks, -1]] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _reach(edge: NDArray[np.bool_], faint: NDArray[np.bool_]) -> int:
    """How far a word's weak sounds go on from its vowel, across a faint "f" or a stop consonant's silence."""
    reach = 0
    for start, end in _runs(edge, bridge=0):
        if np.count_nonzero(~faint[reach:start]) > (_CLOSURE_FRAMES if end - start > 2 else 1):
            break
        reach = end
    return reach


def _last_db(channel: Channel, start: int, end: int, usual: float) -> float:
    """A word that sinks into loud noise seems to end at once, so there it counts for less."""
    against = max(usual, channel.floor[start:end].max() * ratio(_HIDDEN_TAIL_DB))
    return float(10 * np.log10(channel.power[start:end].max() / against))
