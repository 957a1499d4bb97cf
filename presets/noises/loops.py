"""Seamless loops, made or cut from a user's recording, and the two ways that a noise's level is measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from presets.model import FRAME_MS

# Seamless loops, and the two ways that a noise's level is measured.

Samples = NDArray[np.float32]
Effect = Callable[[Samples], Samples]

LOOP_S = 20
FRAMES_PER_S = 1000 // FRAME_MS
FADE_S = 0.25

_STRETCH_FRAMES = 5 * FRAMES_PER_S
_TOLERANCE_DB = 0.7  # The promise is 1 dB. The rest is for stretches that begin inside a frame.
_MAX_EVENING_PASSES = 40
_LONGEST_RING_S = 4
_EVENT_RANGE_DB = 20


def frame_powers(samples: Samples, rate_hz: int) -> NDArray[np.float64]:
    """A last, partial frame is filled with silence."""
    frame = rate_hz // FRAMES_PER_S
    if missing := -len(samples) % frame:
        samples = np.pad(samples, (0, missing))
    frames = samples.reshape(-1, frame)
    return np.asarray(np.einsum("ij,ij->i", frames, frames), np.float64) / frame


def loud_span(samples: Samples, rate_hz: int, range_db: float) -> slice:
    """From the first frame within `range_db` of the loudest to the last."""
    powers, frame = frame_powers(samples, rate_hz), rate_hz // FRAMES_PER_S
    loud = np.flatnonzero(powers >= powers.max() * 10 ** (-range_db / 10))
    return slice(int(loud[0]) * frame, (int(loud[-1]) + 1) * frame)


def unit_rms(samples: NDArray[np.floating]) -> Samples:
    return np.asarray(samples / np.sqrt(np.mean(np.square(samples, dtype=np.float64))), np.float32)


def level_event(event: Samples, rate_hz: int) -> Samples:
    """At an RMS of 1 over its own duration, which leaves out a faint lead-in and tail."""
    own = event[loud_span(event, rate_hz, _EVENT_RANGE_DB)]
    return event / np.float32(np.sqrt(np.mean(np.square(own, dtype=np.float64))))


def level_loop(loop: Samples, rate_hz: int) -> Samples:
    """At an RMS of 1 over every 5 s, by the slowest changes of gain that will do. Often that is none."""
    powers = frame_powers(loop, rate_hz)
    gains, width = np.ones(len(powers)), 2 * _STRETCH_FRAMES
    for passes in range(_MAX_EVENING_PASSES):
        gains /= np.sqrt(np.mean(powers * gains**2))
        evened = powers * gains**2
        stretches = _smooth(evened, np.ones(_STRETCH_FRAMES))
        if max(stretches.max(), 1 / max(stretches.min(), 1e-9)) <= 10 ** (_TOLERANCE_DB / 10):
            if passes == 0:
                return loop * np.float32(gains[0])
            break
        # The floor keeps one pass from raising a pause by more than 10 dB.
        gains /= np.sqrt(np.maximum(_smooth(evened, np.hanning(width | 1)), 0.1))
        width = max(width * 7 // 8, 9)
    frame = len(loop) // len(gains)
    centres = (np.arange(len(gains)) + 0.5) * frame
    return unit_rms(loop * np.interp(np.arange(len(loop)), centres, gains, period=len(loop)))


def through(effect: Effect, loop: Samples, rate_hz: int) -> Samples:
    """The loop as it sounds on a later time round, with its end still ringing into its start."""
    lead = _LONGEST_RING_S * rate_hz
    return effect(np.concatenate([loop[-lead:], loop]))[lead : lead + len(loop)]


def loop_of(samples: Samples, rate_hz: int) -> Samples:
    """Cross-fades as few excerpts as will fill a loop. `samples` must outlast two fades."""
    length, fade = LOOP_S * rate_hz, round(FADE_S * rate_hz)
    count = -(-length // (len(samples) - fade))
    rise = np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32))
    loop = np.zeros(length, np.float32)
    for index in range(count):
        start, end = index * length // count, (index + 1) * length // count + fade
        source = (len(samples) - (end - start)) * index // max(count - 1, 1)
        excerpt = samples[source:][: end - start].copy()
        excerpt[:fade] *= rise
        excerpt[-fade:] *= rise[::-1]
        add_at(loop, start, excerpt)
    return loop


def add_at(loop: Samples, start: int, sound: Samples) -> None:
    """What runs past the loop's end goes on at its start."""
    fits = min(len(sound), len(loop) - start)
    loop[start : start + fits] += sound[:fits]
    loop[: len(sound) - fits] += sound[fits:]


def _smooth(values: NDArray[np.float64], window: NDArray[np.floating]) -> NDArray[np.float64]:
    wrapped = np.pad(values, (len(window) // 2, (len(window) - 1) // 2), "wrap")
    return np.asarray(np.convolve(wrapped, window / window.sum(), "valid"), np.float64)


# Cut a user's recording into a bounded number of loops, or of events.

_SHORTEST_STEADY_S = 3
_MOSTLY_QUIET_DB = 15
_DROPOUT_DB = 30
_MAX_LOOPS = 3
_MAX_EVENTS = 8
_LONGEST_EVENT_S = 4
_EVENT_GAP_FRAMES = FRAMES_PER_S // 2
_CUT_RANGE_DB = 30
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
    loud = np.flatnonzero(powers > max(powers.max() * 10 ** (-_CUT_RANGE_DB / 10), 10 * np.median(powers)))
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
