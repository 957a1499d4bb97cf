"""When the agent was audible."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from scenarios.recording import Cleared, Recording, Said, Samples, Signalled
from scenarios.timeline.sounds import Sounds, Span, amplitude, find_sounds, window_rms
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_UTTERANCE_MS, WINDOW_MS

# What an RTP stream notes of itself in the protocol trace.
RTP_BEGAN, RTP_HOLE = "RTP begins", "RTP late or lost"

E = TypeVar("E")


def _holes(signals: list[Signalled]) -> list[Span]:
    """A long one is told in parts, which are joined here."""
    holes: list[Span] = []
    for each in signals:
        if each.name == RTP_HOLE:
            start_ms = holes.pop().start_ms if holes and each.at_ms < holes[-1].end_ms + 1 else each.at_ms
            holes.append(Span(start_ms, each.at_ms + float(each.fields["length-ms"])))
    return holes


class Hearing:
    """A recording as the caller heard it: the agent's sounds, beside the caller's own lines."""

    def __init__(self, recording: Recording, audible_dbfs: float | None, found: Sounds | None = None) -> None:
        """The live caller has `found` the sounds already."""
        found = found or find_sounds(recording.agent, recording.rate_hz, audible_dbfs)
        self.recording = recording
        self.end_ms = recording.duration_ms
        self.threshold = amplitude(audible_dbfs)
        self.per_ms = recording.rate_hz // 1000
        self.lines = self.events(Said)
        self.clears = self.events(Cleared)
        signals = self.events(Signalled)
        self.is_rtp = any(each.name == RTP_BEGAN and each.by == "caller" for each in signals)
        self.holes = _holes(signals) if self.is_rtp else []
        """Where the agent may have said more than the track has."""
        self.levels = window_rms(recording.agent, WINDOW_MS * self.per_ms)
        self.sounds = [piece for sound in found.speech for piece in self._split_at_cuts(sound)]

    def events(self, kind: type[E]) -> list[E]:
        return [event for event in self.recording.events if isinstance(event, kind)]

    def samples(self, start_ms: float, end_ms: float) -> Samples:
        return self.recording.agent[max(0, round(start_ms * self.per_ms)) : round(end_ms * self.per_ms)]

    def rms(self, start_ms: float, end_ms: float) -> float:
        samples = self.samples(start_ms, end_ms)
        return float(window_rms(samples, len(samples))[0]) if len(samples) else 0.0

    def quiet_after_ms(self, index: int) -> float:
        """How long the agent was silent after a sound, as far as we listened."""
        following = self.sounds[index + 1].start_ms if index + 1 < len(self.sounds) else self.end_ms
        return following - self.sounds[index].end_ms

    def hole_after(self, index: int) -> Span | None:
        """The hole that a sound ends in, or that falls in the pause after it."""
        end_ms = self.sounds[index].end_ms
        until_ms = end_ms + min(self.quiet_after_ms(index), SAME_UTTERANCE_MS)
        return next((h for h in self.holes if h.start_ms < until_ms and end_ms <= h.end_ms + WINDOW_MS), None)

    def starting(self, from_ms: float, to_ms: float = float("inf")) -> Span | None:
        """The first sound that starts in this time."""
        return next((sound for sound in self.sounds if from_ms <= sound.start_ms < to_ms), None)

    def audible_between(self, from_ms: float, to_ms: float) -> bool:
        return any(sound.start_ms <= to_ms and from_ms < sound.end_ms for sound in self.sounds)

    def _split_at_cuts(self, sound: Span) -> Iterator[Span]:
        """A reply can follow a clear so closely that no silence parts it from what was cut."""
        start_ms = sound.start_ms
        for clear in self.clears:
            if clear.dropped_audible and start_ms + 1 < clear.at_ms < sound.end_ms - IN_FLIGHT_MS:
                loud = np.abs(self.samples(start_ms, sound.end_ms).astype(np.float32)) > self.threshold
                times_ms = start_ms + np.flatnonzero(loud) / self.per_ms
                after = np.searchsorted(times_ms, clear.at_ms)
                yield Span(start_ms, float(times_ms[after - 1]) + 1 / self.per_ms)
                start_ms = float(times_ms[after])
        yield Span(start_ms, sound.end_ms)
