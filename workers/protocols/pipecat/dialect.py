"""Frames to and from a bot that uses `ProtobufFrameSerializer`."""

from collections.abc import Sequence

import numpy as np
import orjson
from google.protobuf.message import DecodeError

from orchestrator.plan.protocols.pipecat import PipecatOptions
from scenarios.recording import Samples, Signalled
from scenarios.trace import TraceEvent
from workers.protocols.base import Audio, Binary, Clear, Dialect, FromAgent, Malformed, Setup, Traced
from workers.protocols.pipecat.frames import Frame
from workers.protocols.pipecat.rtvi import Account
from workers.protocols.providers import provider_trouble
from workers.protocols.resampling import Resampler

RTVI_VERSION = "2.0.0"
RATES_HZ = frozenset((8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000))
_WAV_HEADER_BYTES = 44


class Pipecat(Dialect):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._wire_hz = PipecatOptions.model_validate(setup.route.options).rate_hz
        self._outbound = Resampler(setup.route.rate_hz, self._wire_hz)
        self._inbound: Resampler | None = None
        self._account = Account()
        self._sent = 0
        self._sends_interruption_frames = False

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [row.tobytes() for row in frames]

    def opening(self) -> Sequence[bytes]:
        return [self._rtvi("client-ready", {"version": RTVI_VERSION, "about": {"library": "talkover"}})]

    def audio(self, payload: bytes) -> Sequence[bytes]:
        pcm = self._outbound.process(np.frombuffer(payload, np.int16)).astype("<i2").tobytes()
        frame = Frame(audio={"audio": pcm, "sample_rate": self._wire_hz, "num_channels": 1})
        return [Binary(frame.SerializeToString())]

    def key(self, key: str) -> Sequence[bytes]:
        return [self._rtvi("dtmf", {"buttons": [key]})]

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        return [*self._account.wordless_turns(), *self._account.unfinished()]

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if is_text:
            return [Malformed("the agent sent a text frame, and ProtobufFrameSerializer sends only binary")]
        try:
            frame = Frame.FromString(message)
        except DecodeError:
            return [Malformed("the agent sent a frame that is not Pipecat's protobuf")]
        match frame.WhichOneof("kind"):
            case "audio":
                audio = frame.audio
                return [self._read_audio(audio.audio, audio.sample_rate, audio.num_channels, at_ms)]
            case "message":
                return self._read_message(frame.message.data, at_ms)
            case "interruption":
                self._sends_interruption_frames = True
                return [self._clear(at_ms), *map(Traced, self._account.interrupt(at_ms))]
        return []

    def _read_audio(self, pcm: bytes, rate_hz: int, channels: int, at_ms: float) -> FromAgent:
        if pcm.startswith(b"RIFF") and pcm[8:12] == b"WAVE":  # The transport's add_wav_header.
            pcm = pcm[_WAV_HEADER_BYTES:]
        if rate_hz not in RATES_HZ or channels not in (1, 2):
            return Malformed(f"the agent's audio cannot be played: {rate_hz} Hz, {channels} channels")
        if len(pcm) % (2 * channels):
            return Malformed("the agent's audio is not a whole number of 16-bit samples")
        samples = np.frombuffer(pcm, "<i2")
        if channels > 1:
            samples = samples.reshape(-1, channels).mean(axis=1).astype(np.int16)
        if not self._inbound or self._inbound.from_hz != rate_hz:
            self._inbound = Resampler(rate_hz, self.setup.route.rate_hz)
        self._account.note_audio(len(samples) * 1000 / rate_hz, at_ms)
        return Audio(self._inbound.process(samples))

    def _read_message(self, text: str, at_ms: float) -> list[FromAgent]:
        try:
            body = orjson.loads(text)
        except ValueError:
            return [Malformed("the agent sent a message frame that is not JSON")]
        match body:
            case {"label": "rtvi-ai", "type": "bot-interrupted"}:
                # This travels apart from the audio, so it may trail the next prompt. The frame cannot.
                clear = [] if self._sends_interruption_frames else [self._clear(at_ms)]
                return [*clear, *map(Traced, self._account.interrupt(at_ms))]
            case {
                "label": "rtvi-ai",
                "type": "error" | "error-response" as kind,
                "data": {"error": str(why)},
            }:
                # A bot passes on its services' errors as text.
                return [provider_trouble(why) or Signalled(at_ms, "agent", kind, {"error": why[:1000]})]
            case {"label": "rtvi-ai", "type": str(kind)}:
                return [*map(Traced, self._account.read(kind, body.get("data"), at_ms))]
        return []  # A bot may send messages of its own design.

    def _clear(self, at_ms: float) -> Clear:
        self._account.note_clear(at_ms)
        self._inbound = None
        return Clear()

    def _rtvi(self, kind: str, data: object) -> Binary:
        self._sent += 1
        body = {"label": "rtvi-ai", "type": kind, "id": str(self._sent), "data": data}
        return Binary(Frame(message={"data": orjson.dumps(body).decode()}).SerializeToString())
