"""An agent may turn itself down for the caller and talk on. That is no stop, however faint it is."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from workers.recorded.channel import Channel
from workers.recorded.spectra import FRAME_MS, Powers, ratio, runs_of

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
