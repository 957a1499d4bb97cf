"""An agent whose every time is known by construction. It shares no code with the product but G.711."""

import base64
import json
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw

PER_MS = 8
# The first three formants of the vowels in "heed", "head", "had", "hod", "hawed" and "who'd".
VOWELS_HZ = np.array(
    [
        (270, 2290, 3010),
        (530, 1840, 2480),
        (660, 1720, 2410),
        (730, 1090, 2440),
        (570, 840, 2410),
        (300, 870, 2240),
    ]
)


@cache
def _vowels():
    """Twenty seconds of gliding vowels, at an even RMS of 1."""
    rng, t = np.random.default_rng(0), np.arange(20_000 * PER_MS)
    knots = t[:: 90 * PER_MS]
    pitch_hz = np.interp(t, knots, 115 + rng.uniform(7, 14, len(knots)) * (-1) ** np.arange(len(knots)))
    chosen = VOWELS_HZ[np.cumsum(rng.integers(1, len(VOWELS_HZ), len(knots))) % len(VOWELS_HZ)]
    formants_hz = [np.interp(t, knots, each) for each in chosen.T]
    phase, wave = np.cumsum(pitch_hz) * 2 * np.pi / 8000, np.zeros(len(t))
    for harmonic in range(1, 31):
        hz = harmonic * pitch_hz
        response = np.prod([each**2 / (each**2 - hz**2 + 90j * hz) for each in formants_hz], axis=0)
        wave += (response * np.exp(1j * harmonic * phase)).real / harmonic**1.3
    taper = np.hanning(25 * PER_MS)
    return wave / np.sqrt(np.convolve(wave**2, taper / taper.sum(), "same"))


def voice(levels, seed=0):
    """Passes for speech, and has this RMS at each sample. No sample is inaudible unless its level is."""
    wave = _vowels().take(np.arange(len(levels)) + seed * 7919, mode="wrap")
    # It becomes a square wave as it fades, so that it ends at an exact sample.
    shape = np.maximum(np.abs(wave), 0.22) ** np.interp(levels, [400, 1000], [0, 1])
    return np.copysign(levels * shape, wave)


@lru_cache(maxsize=64)
def utterance(parts_ms, seed=0, fade_ms=120, steady=False):
    """Sound and pause in turn. The sound swells like syllables but is never inaudible, and dies away.

    A steady one is a tone, which is speech only to a caller with `audible_dbfs`.
    """
    rng, pieces = np.random.default_rng(seed), []
    for index, length_ms in enumerate(parts_ms):
        t = np.arange(length_ms * PER_MS)
        level_db = np.interp(t, t[:: 80 * PER_MS], rng.uniform(-30, -12, len(t[:: 80 * PER_MS])))
        level_db = np.full(len(t), -18.0) if steady else level_db
        if fade_ms:
            level_db = np.minimum(level_db, np.interp(t, [len(t) - fade_ms * PER_MS, len(t)], [-12, -43]))
        levels = 32768 * 10 ** (level_db / 20)
        sound = (
            levels * np.sign(np.cos(t * 2 * np.pi * 210 / 8000)) if steady else voice(levels, seed + index)
        )
        pieces.append(sound * (index % 2 == 0))
    return encode_ulaw(np.concatenate(pieces).astype(np.int16)).tobytes()


@dataclass
class Stopwatch:
    """Speaks Twilio. For another protocol, replace `receive`, `audio_message` and `clear_message`.

    Its `receive` then calls `begin`, `hear` and `press`. Audio is 8 kHz, and time is the audio heard.
    """

    greeting: bytes = field(default_factory=lambda: utterance((6000,)))
    replies: tuple[bytes, ...] = field(default_factory=lambda: (utterance((6000,), seed=1),))
    stop_ms: float | None = 300
    """From the caller's first loud sample; None never stops."""
    stop_after_line: bool = False
    """Count from the caller's last loud sample instead, as a hotword does."""
    ahead_ms: int = 40
    clears: bool = True
    endpointing_ms: int | None = 700
    hang_up_ms: int | None = None
    loud: int = 500
    closed: str | None = None

    def __post_init__(self):
        self.now_ms = 0
        self.stops_ms = []
        """When each stop was made, on the stream's clock."""
        self._sid = self._stop_at_ms = self._last_loud_ms = None
        self._unsent, self._sent_until_ms, self._turns = b"", 0, 0

    def receive(self, message):
        body = orjson.loads(message)
        if body["event"] == "start":
            self._sid = body["streamSid"]
            return self.begin()
        if body["event"] == "media":
            return self.hear(decode_ulaw(np.frombuffer(base64.b64decode(body["media"]["payload"]), np.uint8)))
        return self.press() if body["event"] == "dtmf" else []

    def audio_message(self, ulaw):
        return self._message("media", media={"payload": base64.b64encode(ulaw).decode()})

    def clear_message(self):
        return self._message("clear")

    def begin(self):
        self._unsent = self.greeting
        return self._speak()

    def hear(self, samples):
        self._hear(samples)
        return self._speak()

    def press(self):
        self._arm(self.now_ms)
        return self._speak()

    def _hear(self, frame):
        loud = np.flatnonzero(np.abs(frame.astype(np.int32)) > self.loud)
        if len(loud):
            if self._last_loud_ms is None and not self.stop_after_line:
                self._arm(self.now_ms + loud[0] / PER_MS)
            self._last_loud_ms = self.now_ms + (loud[-1] + 1) / PER_MS
            if self.stop_after_line:
                self._arm(self._last_loud_ms)
        self.now_ms += len(frame) // PER_MS
        if self._last_loud_ms is None or self.endpointing_ms is None:
            return
        if self.now_ms - self._last_loud_ms >= self.endpointing_ms and self._stop_at_ms is None:
            self._unsent += self.replies[self._turns % len(self.replies)]
            self._last_loud_ms, self._turns = None, self._turns + 1

    def _arm(self, from_ms):
        if self.stop_ms is not None and (self._unsent or self._sent_until_ms > from_ms):
            self._stop_at_ms = from_ms + self.stop_ms

    def _speak(self):
        if self.hang_up_ms is not None and self.now_ms >= self.hang_up_ms:
            self.closed = "bye"
        answers, stop_ms = [], self._stop_at_ms
        self._sent_until_ms = max(self._sent_until_ms, self.now_ms)
        until_ms = self.now_ms + self.ahead_ms
        if stop_ms is not None and not self.clears:
            until_ms = min(until_ms, stop_ms)
        count = max(0, round((until_ms - self._sent_until_ms) * PER_MS))
        chunk, self._unsent = self._unsent[:count], self._unsent[count:]
        if chunk:
            self._sent_until_ms += len(chunk) / PER_MS
            answers.append(self.audio_message(chunk))
        if stop_ms is not None and stop_ms < self.now_ms + 20:
            self._unsent, self._stop_at_ms = b"", None
            self.stops_ms.append(stop_ms)
            if self.clears:
                self._sent_until_ms = 0
                answers.append((max(0, stop_ms - self.now_ms), self.clear_message()))
        return answers

    def _message(self, event, **body):
        return json.dumps({"event": event, "streamSid": self._sid, **body})
