"""When the agent was audible."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE
from scenarios.recording import Cleared, Recording, Said, Samples, Signalled

WINDOW_MS = 10
# Stop consonants leave gaps this long inside a word.
SAME_SOUND_MS = 150
# Agents pause for up to about 950 ms inside one utterance.
SAME_UTTERANCE_MS = 1300
# Audio already on its way can still play after a clear.
IN_FLIGHT_MS = 300
# What an RTP stream notes of itself in the protocol trace.
RTP_BEGAN, RTP_HOLE = "RTP begins", "RTP late or lost"

E = TypeVar("E")


@dataclass(frozen=True, slots=True)
class Span:
    start_ms: float
    end_ms: float


def amplitude(level_dbfs: float) -> float:
    return float(FULL_SCALE * 10 ** (level_dbfs / 20))


def window_rms(samples: NDArray[np.int16] | NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """The RMS of each whole window of `size` samples."""
    windows = samples[: len(samples) // size * size].reshape(-1, size).astype(np.float32, copy=False)
    rms: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", windows, windows) / size)
    return rms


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

    def __init__(self, recording: Recording, audible_dbfs: float) -> None:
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
        self.sounds = [piece for sound in self._find_sounds() for piece in self._split_at_cuts(sound)]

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

    def _find_sounds(self) -> list[Span]:
        """Windows find the sounds; each edge is then moved to its first or last sample over the threshold."""
        loud = np.flatnonzero(self.levels > self.threshold)
        if not len(loud):
            return []
        breaks = np.flatnonzero((np.diff(loud) - 1) * WINDOW_MS >= SAME_SOUND_MS)
        firsts, lasts = loud[np.r_[0, breaks + 1]], loud[np.r_[breaks, len(loud) - 1]]
        size = WINDOW_MS * self.per_ms

        def over(windows: NDArray[np.intp]) -> NDArray[np.bool_]:
            samples = self.recording.agent[windows[:, None] * size + np.arange(size)]
            return np.asarray(np.abs(samples.astype(np.float32)) > self.threshold)

        starts = firsts * size + over(firsts).argmax(axis=1)
        ends = (lasts + 1) * size - over(lasts)[:, ::-1].argmax(axis=1)
        edges = zip(starts.tolist(), ends.tolist(), strict=True)
        return [Span(start / self.per_ms, end / self.per_ms) for start, end in edges]
