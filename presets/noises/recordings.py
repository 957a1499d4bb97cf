"""Cut a user's recording into a bounded number of loops, or of events."""

from typing import NamedTuple

import numpy as np

from presets.noises.loops import FADE_S, FRAMES_PER_S, LOOP_S, Samples, frame_powers, loop_of, loud_span

_SHORTEST_STEADY_S = 3
_MOSTLY_QUIET_DB = 15
_DROPOUT_DB = 30
_MAX_LOOPS = 3
_MAX_EVENTS = 8
_LONGEST_EVENT_S = 4
_EVENT_GAP_FRAMES = FRAMES_PER_S // 2
_EVENT_RANGE_DB = 30
_EDGE_MS = 5


class Cut(NamedTuple):
    are_events: bool
    pieces: list[Samples]


def cut(recording: Samples, rate_hz: int) -> Cut:
    """`recording` must not be constant."""
    # An offset is no sound, but would count towards the level.
    samples = recording - np.float32(recording.mean(dtype=np.float64))
    samples /= np.abs(samples).max()
    if len(samples) < _SHORTEST_STEADY_S * rate_hz:
        return Cut(True, [_event(samples, rate_hz)])
    powers = frame_powers(samples, rate_hz)
    if np.median(powers) < powers.mean() * 10 ** (-_MOSTLY_QUIET_DB / 10):
        return Cut(True, _events(samples, rate_hz))
    return Cut(False, _loops(_without_dropouts(samples, rate_hz), rate_hz))


def _loops(samples: Samples, rate_hz: int) -> list[Samples]:
    needed = round((LOOP_S + FADE_S) * rate_hz)
    count = min(max(round(len(samples) / needed), 1), _MAX_LOOPS)
    starts = np.linspace(0, max(len(samples) - needed, 0), count, dtype=int)
    return [loop_of(samples[start : start + needed], rate_hz) for start in starts]


def _without_dropouts(samples: Samples, rate_hz: int) -> Samples:
    """No gain could bring a long silence up to the label."""
    blocks = np.array_split(samples, 2 * len(samples) // rate_hz)
    powers = np.array([np.mean(block**2) for block in blocks])
    floor = powers.mean() * 10 ** (-_DROPOUT_DB / 10)
    return np.concatenate([block for block, power in zip(blocks, powers, strict=True) if power > floor])


def _events(samples: Samples, rate_hz: int) -> list[Samples]:
    powers, frame = frame_powers(samples, rate_hz), rate_hz // FRAMES_PER_S
    loud = np.flatnonzero(powers > max(powers.max() * 10 ** (-_EVENT_RANGE_DB / 10), 10 * np.median(powers)))
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > _EVENT_GAP_FRAMES) + 1)
    # Each event is played at the label, so a faint one would be raised into something it never was.
    peaks = np.array([powers[group].max() for group in groups])
    loudest = [groups[i] for i in np.argsort(-peaks, kind="stable") if peaks[i] > peaks.max() / 100]
    return [
        _event(samples[max(group[0] - 1, 0) * frame : (group[-1] + 5) * frame], rate_hz)
        for group in loudest[:_MAX_EVENTS]
    ]


def _event(samples: Samples, rate_hz: int) -> Samples:
    event = samples[loud_span(samples, rate_hz, 40)][: _LONGEST_EVENT_S * rate_hz]
    from_edge = np.minimum(np.arange(1, len(event) + 1), np.arange(len(event), 0, -1))
    return np.asarray(event * np.minimum(from_edge / (_EDGE_MS * rate_hz / 1000), 1), np.float32)
