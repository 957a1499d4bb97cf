"""A minimal Twilio carrier and acoustic path on virtual time, apart from talkover's own engine."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import fftconvolve, lfilter

from presets.g711 import decode_ulaw, encode_ulaw
from reference_agent.sessions.twilio import TwilioSession
from tests.support.spoken import speak

PER_MS = 8
FRAME = 160
SILENCE = json.dumps({"event": "media", "media": {"payload": b64encode(b"\xff" * FRAME).decode()}})


@cache
def spoken(text, rate=1.0, seed=0):
    """The caller's line, trimmed, at -20 dBFS."""
    speech = speak("en_US-john-medium", text, rate=rate, seed=seed)
    audible = np.flatnonzero(np.abs(speech) > 0.02 * np.abs(speech).max())
    speech = speech[audible[0] : audible[-1] + 1]
    return speech * 0.1 / speech.std()


def start_message(call_sid="CA1", **parameters):
    start = {"streamSid": "MZ1", "callSid": call_sid, "customParameters": parameters}
    return json.dumps({"event": "start", "streamSid": "MZ1", "start": start})


def echo_path(*, loss_db, delay_ms, rt60_ms=400, seed=0):
    """A direct sound, then a decaying tail of the same energy."""
    length = rt60_ms * PER_MS
    response = np.random.default_rng(seed).standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response[0] = np.linalg.norm(response)
    return np.pad(response * 10 ** (-loss_db / 20) / np.linalg.norm(response), (delay_ms * PER_MS, 0))


def steady_noise(*, snr_db, seconds=40, seed=0):
    noise = lfilter([1], [1, -0.9], np.random.default_rng(seed).standard_normal(seconds * 8000))
    return noise * 0.1 * 10 ** (-snr_db / 20) / noise.std()


@dataclass(frozen=True)
class Span:
    start_ms: int
    end_ms: int

    @property
    def duration_ms(self):
        return self.end_ms - self.start_ms


class Phone:
    def __init__(self, resources, *, echo=None, noise=None, network_ms=0, **parameters):
        self.session = TwilioSession(resources)
        self.now_ms = 0
        self.clears_ms = []
        self.most_buffered_ms = 0
        self.played = np.zeros(60 * 8000)
        self._microphone = np.zeros(60 * 8000)
        if noise is not None:
            self._microphone[: len(noise)] = noise
        self._echo = echo
        self.network_ms = network_ms
        self._in_flight = []
        self._buffer = np.zeros(0)
        self._marks = []
        self._send(start_message(**parameters))

    def say(self, speech):
        """Start speaking now, and give the span that it will take."""
        self._add(speech, self.now_ms)
        return Span(self.now_ms, self.now_ms + len(speech) // PER_MS)

    def press(self, digit):
        self._send(json.dumps({"event": "dtmf", "dtmf": {"digit": digit}}))

    def run_until(self, at_ms):
        while self.now_ms < at_ms:
            self._tick()
        return self

    def utterances(self, gap_ms=140):
        """When the agent was heard."""
        sounding_ms = np.flatnonzero(self.played) // PER_MS
        runs = np.split(sounding_ms, np.flatnonzero(np.diff(sounding_ms) > gap_ms) + 1)
        return [Span(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]

    def _tick(self):
        while self._in_flight and self._in_flight[0][0] <= self.now_ms:
            self._deliver(self._in_flight.pop(0)[1])
        self._return_marks()
        at = self.now_ms * PER_MS
        frame, self._buffer = self._buffer[:FRAME], self._buffer[FRAME:]
        self._marks = [(ahead - FRAME, name) for ahead, name in self._marks]
        self.played[at : at + len(frame)] = frame
        if self._echo is not None and len(frame):
            self._add(fftconvolve(frame, self._echo), self.now_ms)
        self.now_ms += FRAME // PER_MS
        samples = (self._microphone[at : at + FRAME] * 32768).clip(-32768, 32767).astype(np.int16)
        payload = b64encode(encode_ulaw(samples).tobytes()).decode()
        self._send(json.dumps({"event": "media", "media": {"payload": payload}}))

    def _add(self, sound, at_ms):
        self._microphone[at_ms * PER_MS : at_ms * PER_MS + len(sound)] += sound

    def _send(self, message):
        due_ms = self.now_ms + self.network_ms
        self._in_flight += [(due_ms, json.loads(reply)) for reply in self.session.receive(message)]

    def _deliver(self, message):
        assert message["streamSid"] == "MZ1"
        if message["event"] == "media":
            audio = decode_ulaw(np.frombuffer(b64decode(message["media"]["payload"]), np.uint8)) / 32768
            self._buffer = np.concatenate((self._buffer, audio))
            self.most_buffered_ms = max(self.most_buffered_ms, len(self._buffer) // PER_MS)
        elif message["event"] == "mark":
            self._marks.append((len(self._buffer), message["mark"]["name"]))
        else:
            assert message["event"] == "clear"
            self.clears_ms.append(self.now_ms)
            self._buffer = self._buffer[:0]
            self._marks = [(0, name) for _, name in self._marks]

    def _return_marks(self):
        while self._marks and self._marks[0][0] <= 0:
            self._send(json.dumps({"event": "mark", "mark": {"name": self._marks.pop(0)[1]}}))
