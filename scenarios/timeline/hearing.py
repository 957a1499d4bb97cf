"""A recording as the caller heard it: the agent's sounds, and how each began and ended."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import log10
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE
from scenarios.record.recording import Cleared, RanDry, Recording, Said, Samples, Signalled
from scenarios.record.trace import with_whole_prompts
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.sounds import Sounds, Span, amplitude, find_sounds, ratio, window_rms
from scenarios.timeline.tolerances import EDGE_MS, IN_FLIGHT_MS, SAME_UTTERANCE_MS, WINDOW_MS

# What an RTP stream notes of itself in the protocol trace.
RTP_BEGAN, RTP_HOLE = "RTP begins", "RTP late or lost"
# A background fainter than this hides no edge.
_FAINTEST_BACKGROUND = amplitude(-60)
PREDICTOR_ORDER = 12

E = TypeVar("E")


@dataclass(frozen=True, slots=True)
class Sound(Span):
    """Speech with no pause in it."""

    breaks_off: bool = False
    """It ends mid-sound."""
    starts_mid_word: bool = False
    tail_ms: float | None = None
    """How long it takes to die away to silence. None if a background or more speech hides that."""
    ends_faintly: bool = False
    """Its last sound is as weak as that of a sentence whose tail has been trimmed."""

    @property
    def rings_on(self) -> bool:
        """A faint tail follows its edge, as none does where audio is cut."""
        return (self.tail_ms or 0) >= allowed.NATURAL_TAIL_MS


def predictor(samples: NDArray[np.float64]) -> NDArray[np.float64]:
    """The filter that leaves of these samples only what cannot be foreseen from those before."""
    shaped = samples * np.hamming(len(samples))
    lags = np.correlate(shaped, shaped, "full")[len(shaped) - 1 :][: PREDICTOR_ORDER + 1]
    lags[0] = lags[0] * 1.0001 + 1
    order = np.arange(PREDICTOR_ORDER)
    return np.concatenate([[1.0], -np.linalg.solve(lags[np.abs(order[:, None] - order)], lags[1:])])


def _holes(signals: list[Signalled]) -> list[Span]:
    """A long one is reported in parts, which are joined here."""
    holes: list[Span] = []
    for each in signals:
        if each.name == RTP_HOLE:
            start_ms = holes.pop().start_ms if holes and each.at_ms < holes[-1].end_ms + 1 else each.at_ms
            holes.append(Span(start_ms, each.at_ms + float(each.fields["length-ms"])))
    return holes


class Hearing:
    def __init__(self, recording: Recording, audible_dbfs: float | None, found: Sounds | None = None) -> None:
        """The live caller has `found` the sounds already."""
        found = found or find_sounds(recording.agent, recording.rate_hz, audible_dbfs)
        self.recording = recording
        self.end_ms = recording.duration_ms
        self.threshold = amplitude(audible_dbfs)
        self.per_ms = recording.rate_hz // 1000
        self.lines = self.events(Said)
        self.clears = self.events(Cleared)
        self.dry_spells = self.events(RanDry)
        signals = self.events(Signalled)
        self.is_rtp = any(each.name == RTP_BEGAN and each.by == "caller" for each in signals)
        self.is_inexact = any(
            each.name == RTP_BEGAN and each.fields.get("codec") == "opus" for each in signals
        )
        """Whether the wire's codec gives slightly different samples for the same speech in each call."""
        self.holes = _holes(signals) if self.is_rtp else []
        """Where the agent may have said more than the track has."""
        self.levels = window_rms(recording.agent, WINDOW_MS * self.per_ms)
        spoken = np.zeros(len(self.levels), np.bool_)
        for span in found.speech:
            spoken[round(span.start_ms / WINDOW_MS) : round(span.end_ms / WINDOW_MS)] = True
        self.usual = float(np.sqrt(np.mean(self.levels[spoken] ** 2))) if spoken.any() else 0.0
        """The RMS of the agent's speech."""
        # A level that the user has set finds no background, though one may lie under it.
        between = 0.0 if audible_dbfs is None or spoken.all() else float(np.median(self.levels[~spoken]))
        self.background = found.background or (between if between > _FAINTEST_BACKGROUND else 0.0)
        self.other = found.other
        self._whitener = self._find_whitener(spoken)
        self.sounds = [self._measured(part) for span in found.speech for part in self._split_at_cuts(span)]
        if recording.trace:
            self.recording = replace(recording, trace=with_whole_prompts(recording.trace, self._breaks_ms()))

    @property
    def background_dbfs(self) -> float | None:
        return round(20 * log10(self.background / FULL_SCALE), 1) if self.background else None

    def events(self, kind: type[E]) -> list[E]:
        return [event for event in self.recording.events if isinstance(event, kind)]

    def samples(self, start_ms: float, end_ms: float) -> Samples:
        start, end = (max(0, round(at_ms * self.per_ms)) for at_ms in (start_ms, end_ms))
        return self.recording.agent[start:end]

    def rms(self, start_ms: float, end_ms: float) -> float:
        samples = self.samples(start_ms, end_ms)
        return float(window_rms(samples, len(samples))[0]) if len(samples) else 0.0

    def peak(self, start_ms: float, end_ms: float, held_ms: int = 40) -> float:
        """The level that is reached for `held_ms` of this time in all, so not by a stray window or two."""
        levels = np.sort(self.levels[max(0, round(start_ms / WINDOW_MS)) : max(0, round(end_ms / WINDOW_MS))])
        return float(levels[-min(held_ms // WINDOW_MS, len(levels))]) if len(levels) else 0.0

    def quiet_after_ms(self, index: int) -> float:
        """How long the agent was silent after a sound, as far as we listened."""
        following = self.sounds[index + 1].start_ms if index + 1 < len(self.sounds) else self.end_ms
        return following - self.sounds[index].end_ms

    def hole_after(self, index: int) -> Span | None:
        """The hole that a sound ends in, or that falls in the pause after it."""
        end_ms = self.sounds[index].end_ms
        until_ms = end_ms + min(self.quiet_after_ms(index), SAME_UTTERANCE_MS)
        return next((h for h in self.holes if h.start_ms < until_ms and end_ms <= h.end_ms + WINDOW_MS), None)

    def starting(self, from_ms: float, to_ms: float = float("inf")) -> Sound | None:
        """The first sound that starts in this time."""
        return next((sound for sound in self.sounds if from_ms <= sound.start_ms < to_ms), None)

    def allow_for_trimming(self) -> None:
        """Where the agent trims its sentences, a faint edge is abrupt whether or not it was cut."""
        self.sounds = [replace(each, breaks_off=False) if each.ends_faintly else each for each in self.sounds]

    def sounds_in(self, from_ms: float, to_ms: float) -> list[Span]:
        spans = (Span(max(from_ms, sound.start_ms), min(to_ms, sound.end_ms)) for sound in self.sounds)
        return [span for span in spans if span.start_ms < span.end_ms]

    def audible_ms(self, from_ms: float, to_ms: float) -> float:
        return sum(span.end_ms - span.start_ms for span in self.sounds_in(from_ms, to_ms))

    def audible_between(self, from_ms: float, to_ms: float) -> bool:
        return any(sound.start_ms <= to_ms and from_ms < sound.end_ms for sound in self.sounds)

    def _breaks_ms(self) -> list[float]:
        """Moments at which no prompt can be playing on."""
        silent = (s for n, s in enumerate(self.sounds) if self.quiet_after_ms(n) >= SAME_UTTERANCE_MS)
        cuts_ms = (clear.at_ms for clear in self.clears)
        return sorted((*cuts_ms, *(sound.end_ms + SAME_UTTERANCE_MS / 2 for sound in silent)))

    def step(self, near_ms: float, sign: int) -> tuple[float, float]:
        """Where near an edge the level rises (1) or falls (-1) most at once, and by how many dB."""
        size, reach_ms = allowed.STEP_MS * self.per_ms, allowed.STEP_REACH_MS + allowed.STEP_MS
        from_ms = max(0.0, near_ms - reach_ms)
        samples = self.samples(from_ms, near_ms + reach_ms).astype(np.float64)
        if len(samples) <= 2 * size:
            return near_ms, 0.0
        energy = np.cumsum(np.convolve(samples, self._whitener)[: len(samples)] ** 2)
        windows = energy[size:] - energy[:-size] + 1
        steps_db = sign * 10 * np.log10(windows[size:] / windows[:-size])
        return from_ms + (int(steps_db.argmax()) + size + 1) / self.per_ms, float(steps_db.max())

    def swells(self, sound: Span) -> bool:
        first, following = (
            self.rms(sound.start_ms, sound.start_ms + ms) for ms in (allowed.ONSET_MS, 3 * EDGE_MS)
        )
        return following > first * ratio(allowed.FRESH_RISE_DB)

    @cached_property
    def onsets_swell(self) -> bool:
        """A voice whose every sound starts at full strength always seems to be going on from somewhere."""
        return sum(map(self.swells, self.sounds)) * 3 >= len(self.sounds)

    def has_lead_in(self, start_ms: float) -> bool:
        """Whether a sound too faint to hear leads up to here, which a background would hide."""
        return not self.background and self.rms(start_ms - EDGE_MS, start_ms - 1) > amplitude(
            allowed.SILENT_DBFS
        )

    def follows_other(self, start_ms: float) -> bool:
        """Whether a sound that is no speech runs up to here, so that the onset may be part of it."""
        return any(each.start_ms < start_ms <= each.end_ms + IN_FLIGHT_MS for each in self.other)

    def _split_at_cuts(self, sound: Span) -> Iterator[Span]:
        """A reply can follow a clear so closely that no silence parts it from what was cut."""
        start_ms = sound.start_ms
        for clear in self.clears:
            if clear.dropped_audible and start_ms + 1 < clear.at_ms < sound.end_ms - IN_FLIGHT_MS:
                loud = np.abs(self.samples(start_ms, sound.end_ms).astype(np.float32)) > self.threshold
                times_ms = start_ms + np.flatnonzero(loud) / self.per_ms
                if 0 < (after := np.searchsorted(times_ms, clear.at_ms)) < len(times_ms):
                    yield Span(start_ms, float(times_ms[after - 1]) + 1 / self.per_ms)
                    start_ms = float(times_ms[after])
        yield sound if start_ms == sound.start_ms else Span(start_ms, sound.end_ms)

    def _measured(self, span: Span) -> Sound:
        if isinstance(span, Sound):
            return span
        start_ms, end_ms = span.start_ms, span.end_ms
        faintly = self.rms(end_ms - EDGE_MS, end_ms) < self.usual / ratio(allowed.TRIMMED_END_DB)
        edges = self._breaks_off(end_ms), self._starts_mid_word(start_ms), self._tail_ms(end_ms)
        return Sound(start_ms, end_ms, *edges, ends_faintly=faintly and not self.background)

    def _breaks_off(self, end_ms: float) -> bool:
        if not self.background:
            before, after = self.rms(end_ms - EDGE_MS, end_ms), self.rms(end_ms + 2, end_ms + 2 + EDGE_MS)
            audible = self.threshold * ratio(allowed.ABRUPT_OVER_AUDIBLE_DB)
            return before > max(audible, after * ratio(allowed.ABRUPT_FALL_DB))
        at_ms, fall_db = self.step(end_ms, -1)
        last, leading = (
            self.rms(at_ms - allowed.STEP_MS, at_ms),
            self.rms(at_ms - 4 * allowed.STEP_MS, at_ms - allowed.STEP_MS),
        )
        return fall_db > allowed.ABRUPT_STEP_DB and last > leading / ratio(allowed.UNDECAYED_DB)

    def _find_whitener(self, spoken: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Evens out the background's spectrum, part of the way, so that speech stands further over it."""
        size = WINDOW_MS * self.per_ms
        windows = self.recording.agent[: len(spoken) * size].reshape(-1, size)
        bare = windows[~spoken][:100].ravel() if self.background else ()
        if len(bare) < 10 * size:
            return np.ones(1)
        return predictor(np.asarray(bare, np.float64)) * 0.8 ** np.arange(PREDICTOR_ORDER + 1)

    def _starts_mid_word(self, start_ms: float) -> bool:
        """A word swells from a faint lead-in. A background hides that, so there it cannot be told."""
        if self.background or self.follows_other(start_ms) or self.has_lead_in(start_ms):
            return False
        first, following = (
            self.rms(start_ms, start_ms + allowed.ONSET_MS),
            self.rms(start_ms, start_ms + 2 * EDGE_MS),
        )
        return first > max(self.usual / ratio(allowed.MID_WORD_ONSET_DB), following / ratio(6))

    def _tail_ms(self, end_ms: float) -> float | None:
        levels = window_rms(
            self.samples(end_ms, end_ms + allowed.LONGEST_TAIL_MS + EDGE_MS), allowed.ONSET_MS * self.per_ms
        )
        sounding = np.flatnonzero(levels > amplitude(allowed.SILENT_DBFS))
        tail_ms = float(sounding[-1] + 1) * allowed.ONSET_MS if len(sounding) else 0.0
        return None if self.background or tail_ms > len(levels) * allowed.ONSET_MS - EDGE_MS else tail_ms
