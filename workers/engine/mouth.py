"""The caller's voice track, written ahead of the clock."""

from dataclasses import replace

import numpy as np

from presets.model import FRAME_MS
from presets.path import Speech, Stems
from scenarios.record.recording import BrokeOff, Event, Intent, Said
from workers.engine.playback import Playback, blank_track

# Long enough to hear, and too short for an agent to take as the end of the turn.
BREATH_MS = 200
FADE_MS = 15


class Mouth:
    """Times are those at which speech leaves the path, so that a codec's own delay is in no measure."""

    def __init__(self, stems: Stems, length: int, events: list[Event], playback: Playback) -> None:
        self.track = blank_track(length, np.float32)
        self.end = 0
        """The track is silent from this sample on."""
        self.keys: list[str] = []
        self.latest: Said | None = None
        self._stems, self._lines = stems, dict(stems.lines)
        self._events = events
        self._playback = playback
        self._per_ms = stems.rate_hz // 1000
        self.lag_ms = stems.lag_samples / self._per_ms
        """A line cannot start sooner than this after the time that the caller has reached."""

    def say(
        self,
        text: str,
        at_ms: float,
        intent: Intent,
        step: int,
        part: int = 0,
        ends_turn: bool = True,
    ) -> Said:
        span_ms = self._write(self._lines[text], at_ms)
        return self._log(Said(*span_ms, text, intent, step, part, ends_turn, self._stems.transport.delay_ms))

    def learn(self, text: str, speech: Speech) -> None:
        self._lines[text] = speech

    def vary(self, text: str, times_said: int) -> None:
        """For an answer that must be given again."""
        if takes := self._stems.again.get(text, ())[:times_said]:
            self._lines[text] = takes[-1]

    def length_ms(self, text: str) -> float:
        return self._lines[text].length / self._per_ms

    def play_aside(self, at_ms: float, intent: Intent, step: int) -> Said:
        name, sound = self._stems.asides[step]
        delay_ms = self._stems.transport.delay_ms
        return self._log(Said(*self._write(sound, at_ms), name, intent, step, delay_ms=delay_ms))

    def start_again(self, line: Said, at_ms: float) -> Said:
        """Breaks a line off and says it from the start. It stays one line, from its first onset."""
        cut = self._index(at_ms)
        fading = self.track[cut : cut + FADE_MS * self._per_ms]
        fading *= np.linspace(1, 0, len(fading), dtype=np.float32)
        self.track[cut + len(fading) : self._index(line.start_ms) + len(self._lines[line.text].samples)] = 0
        again_ms, end_ms = self._write(self._lines[line.text], at_ms + BREATH_MS)
        self._events[self._events.index(line)] = whole = replace(line, end_ms=end_ms)
        self.latest = whole
        self._events.append(BrokeOff(at_ms, again_ms))
        return whole

    def press(self, key: str, now_ms: float, step: int) -> Said:
        """The key goes out with the frame that is being prepared."""
        self.keys.append(key)
        return self._log(Said(now_ms + FRAME_MS, now_ms + FRAME_MS, key, "key", step))

    def begin_keys(self, keys: str, now_ms: float, every_ms: int) -> Said:
        """Logs an answer by keypad. Its keys are still to be put in `keys`, each at its time."""
        start_ms = now_ms + FRAME_MS
        return self._log(Said(start_ms, start_ms + every_ms * (len(keys) - 1), keys, "keys", 0))

    def _log(self, line: Said) -> Said:
        self._events.append(line := replace(line, queued_ms=self._playback.queued_ms(line.start_ms)))
        self.latest = line
        return line

    def _write(self, speech: Speech, at_ms: float) -> tuple[float, float]:
        start = self._index(at_ms)
        room = self.track[start : start + len(speech.samples)]
        room += speech.samples[: len(room)]
        self.end = max(self.end, start + len(room))
        start += self._stems.lag_samples
        return start / self._per_ms, (start + speech.length) / self._per_ms

    def _index(self, at_ms: float) -> int:
        return round(at_ms * self._per_ms) - self._stems.lag_samples
