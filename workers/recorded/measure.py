"""From a recording's two channels to all that was measured in it."""

from dataclasses import dataclass

from workers.recorded.listening import Echo, listen
from workers.recorded.overlaps import (
    Overlap,
    Stretch,
    find_overlaps,
    turns_of,
    unprompted_stops,
    utterances_of,
)
from workers.recorded.reading import Tracks
from workers.recorded.speech import Sound, find_speech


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
    return from_sounds(find_speech(heard.caller), find_speech(heard.agent), tracks.duration_ms, heard.echo)


def from_sounds(caller: list[Sound], agent: list[Sound], end_ms: float, echo: Echo | None) -> Measured:
    utterances = utterances_of(agent, caller)
    turns = turns_of(caller, utterances)
    overlaps = list(find_overlaps(turns, utterances, end_ms))
    return Measured(end_ms, turns, utterances, overlaps, unprompted_stops(turns, utterances, end_ms), echo)
