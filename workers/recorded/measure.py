"""From a recording's two channels to all that was measured in it."""

from dataclasses import dataclass, replace

import numpy as np

from scenarios.timeline.sounds import Span
from workers.recorded.ducking import restored
from workers.recorded.listening import Echo, Heard, listen
from workers.recorded.overlaps import (
    Overlap,
    Stretch,
    find_overlaps,
    turns_of,
    unprompted_stops,
    utterances_of,
)
from workers.recorded.reading import Tracks
from workers.recorded.spectra import FRAME_MS, ratio, runs_of
from workers.recorded.speech import Sound, find_speech

# Under the least step of mu-law, and of any microphone.
_SILENT_DBFS = -85
_SECOND_FRAMES = 1000 // FRAME_MS


@dataclass(frozen=True)
class Measured:
    duration_ms: float
    turns: list[Stretch]
    utterances: list[Stretch]
    overlaps: list[Overlap]
    unprompted_stops_ms: list[float]
    echo: Echo | None


def measure(tracks: Tracks) -> Measured:
    """Raises BadAudio."""
    heard = listen(tracks)
    caller, agent = find_speech(heard.caller), find_speech(restored(heard.agent, heard.caller))
    found, dead = from_sounds(caller, agent, tracks.duration_ms, heard.echo), _dead(heard, caller)
    stops_ms = [
        ms for ms in found.unprompted_stops_ms if not any(d.start_ms < ms - 500 < d.end_ms for d in dead)
    ]
    return replace(found, unprompted_stops_ms=stops_ms)


def _dead(heard: Heard, speech: list[Sound]) -> list[Span]:
    """When the caller's channel would not have shown them speaking."""
    if not speech and not heard.echo:
        return [Span(0, len(heard.caller_power) * FRAME_MS)]
    is_silent = heard.caller_power < ratio(_SILENT_DBFS)
    is_idle = np.ones_like(is_silent)
    for sound in speech:
        first, last = round(sound.start_ms / FRAME_MS), round(sound.end_ms / FRAME_MS)
        is_idle[max(0, first - _SECOND_FRAMES // 2) : last + _SECOND_FRAMES // 2] = False
    # A line with a noise gate is silent whenever the caller is. Any other is silent only when it is down.
    if not any(end - start >= _SECOND_FRAMES // 2 for start, end in runs_of(is_idle & ~is_silent, bridge=0)):
        return []
    silences = runs_of(is_silent, bridge=0)
    return [
        Span(start * FRAME_MS, end * FRAME_MS) for start, end in silences if end - start >= _SECOND_FRAMES
    ]


def from_sounds(caller: list[Sound], agent: list[Sound], end_ms: float, echo: Echo | None) -> Measured:
    utterances = utterances_of(agent, caller)
    turns = turns_of(caller, utterances)
    overlaps = list(find_overlaps(turns, utterances, end_ms))
    return Measured(end_ms, turns, utterances, overlaps, unprompted_stops(turns, utterances, end_ms), echo)
