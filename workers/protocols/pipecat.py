"""Pipecat's protobuf frames and RTVI, from the client's side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from orchestrator.plan.protocols.pipecat import PipecatOptions
from scenarios.record.recording import Samples, Signalled
from scenarios.record.trace import PromptEnded, PromptStarted, Signal, State, TraceEvent, Transcript
from workers.protocols.base import (
    Audio,
    Binary,
    Clear,
    Dialect,
    FromAgent,
    Malformed,
    Setup,
    Traced,
    provider_trouble,
    tool_call,
)
from workers.protocols.resampling import Resampler

# The parts of Pipecat's `frames.proto` that a caller needs. The library skips the rest as unknown.


def _frame_class() -> Any:
    # Built here, since generated code is tied to one release of the compiler.
    file = FileDescriptorProto(name="frames.proto", syntax="proto3")
    audio = file.message_type.add(name="Audio")
    audio.field.add(name="audio", number=3, type=Field.TYPE_BYTES)
    audio.field.add(name="sample_rate", number=4, type=Field.TYPE_UINT32)
    audio.field.add(name="num_channels", number=5, type=Field.TYPE_UINT32)
    file.message_type.add(name="Message").field.add(name="data", number=1, type=Field.TYPE_STRING)
    file.message_type.add(name="Interruption")
    frame = file.message_type.add(name="Frame")
    frame.oneof_decl.add(name="kind")
    for number, name in ((2, "audio"), (4, "message"), (5, "interruption")):
        frame.field.add(name=name, number=number, type_name=name.title(), oneof_index=0)
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("Frame"))


Frame = _frame_class()


# What a bot's RTVI messages tell of the call, as trace events.

MAX_PROMPT_CHARS = 20_000
# A frame that slips out after an interruption has Pipecat say that it speaks, and go on saying so for 3 s.
SHORTEST_PROMPT_MS = 100


@dataclass
class _Prompt:
    id: str
    start_ms: float
    segments: dict[int, str] = field(default_factory=dict)
    chars: int = 0
    is_whole: bool = True
    """Whether the segments are all of its text."""
    interrupted: bool = False


class Account:
    """A prompt's text comes as it is spoken, so the prompt is told once it has ended."""

    def __init__(self) -> None:
        self._prompt: _Prompt | None = None
        self._count = 0
        self._audio_end_ms = 0.0
        self._wordless_ms: list[float] = []
        """When each turn ended that got no transcript."""
        self._transcribes = self._turn_has_words = self._turn_is_listed = False

    def note_audio(self, length_ms: float, at_ms: float) -> None:
        self._audio_end_ms = max(self._audio_end_ms, at_ms) + length_ms

    def note_clear(self, at_ms: float) -> None:
        self._audio_end_ms = min(self._audio_end_ms, at_ms)

    def read(self, kind: str, data: object, at_ms: float) -> list[TraceEvent]:
        prompt = self._prompt
        match kind, data:
            case "user-started-speaking", _:
                self._turn_has_words = self._turn_is_listed = False
                return [Signal(type="speech_started", at_ms=at_ms)]
            case "user-stopped-speaking", _:
                if not (self._turn_has_words or self._turn_is_listed):
                    self._wordless_ms.append(at_ms)
                    self._turn_is_listed = True
                return [Signal(type="speech_ended", at_ms=at_ms)]
            case "user-transcription", {"text": str(text), "final": bool(final)}:
                if self._turn_is_listed:
                    self._wordless_ms.pop()
                self._transcribes, self._turn_has_words, self._turn_is_listed = True, True, False
                return [Transcript(at_ms=at_ms, text=text, final=final)]
            case "llm-function-call-in-progress", {"function_name": str(name), **rest}:
                return [tool_call(at_ms, name, rest.get("arguments"))]
            case "bot-started-speaking", _ if not prompt:
                self._count += 1
                self._prompt = _Prompt(str(self._count), at_ms)
                return [State(at_ms=at_ms, state="speaking")]
            case "bot-output", {"text": str(text), "segment_id": int(id_), "will_be_spoken": True} if prompt:
                _add_segment(prompt, id_, text)
            case "bot-stopped-speaking", _ if prompt:
                self._prompt = None
                return [*self._tell(prompt, at_ms), State(at_ms=at_ms, state="listening")]
        return []

    def interrupt(self, at_ms: float) -> list[TraceEvent]:
        """Pipecat interrupts at the start of every turn. It is a barge-in only if the bot was speaking."""
        if not self._prompt or self._prompt.interrupted:
            return []
        self._prompt.interrupted = True
        return [Signal(type="barge_in", at_ms=at_ms)] if self._has_sounded(self._prompt) else []

    def wordless_turns(self) -> list[TraceEvent]:
        """RTVI has no no-match, and a turn of which the recogniser made nothing must not look lost."""
        return [Transcript(at_ms=at_ms, text="") for at_ms in self._wordless_ms if self._transcribes]

    def unfinished(self) -> list[TraceEvent]:
        if not self._prompt or not self._has_sounded(self._prompt):
            return []
        return [PromptStarted(at_ms=self._prompt.start_ms, id=self._prompt.id)]

    def _tell(self, prompt: _Prompt, end_ms: float) -> list[TraceEvent]:
        if not self._has_sounded(prompt):
            return []
        said = " ".join(prompt.segments.values()) if prompt.is_whole and not prompt.interrupted else ""
        return [
            PromptStarted(at_ms=prompt.start_ms, id=prompt.id, text=said or None),
            PromptEnded(at_ms=end_ms, id=prompt.id, interrupted=prompt.interrupted),
        ]

    def _has_sounded(self, prompt: _Prompt) -> bool:
        return self._audio_end_ms >= prompt.start_ms + SHORTEST_PROMPT_MS


def _add_segment(prompt: _Prompt, id_: int, text: str) -> None:
    # A segment is told again as it is spoken, word by word.
    if id_ not in prompt.segments:
        prompt.chars += len(text) + 1
        prompt.is_whole = prompt.chars <= MAX_PROMPT_CHARS
        if prompt.is_whole:
            prompt.segments[id_] = text.strip()


# RTVI's messages, whatever carries them.

RTVI_VERSION = "2.0.0"
CLIENT_READY = {"version": RTVI_VERSION, "about": {"library": "talkover"}}


def rtvi(kind: str, id_: int, data: object) -> bytes:
    return orjson.dumps({"label": "rtvi-ai", "type": kind, "id": str(id_), "data": data})


def read_rtvi(body: object, account: Account, at_ms: float) -> list[FromAgent]:
    """All but an interruption, whose effect depends on who holds the audio."""
    match body:
        case {"label": "rtvi-ai", "type": "error" | "error-response" as kind, "data": {"error": str(why)}}:
            # A bot passes on its services' errors as text.
            return [provider_trouble(why) or Signalled(at_ms, "agent", kind, {"error": why[:1000]})]
        case {"label": "rtvi-ai", "type": str(kind), **rest}:
            return [*map(Traced, account.read(kind, rest.get("data"), at_ms))]
    return []  # A bot may send messages of its own design.


# Frames to and from a bot that uses `ProtobufFrameSerializer`.

RATES_HZ = frozenset((8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000))
_WAV_HEADER_BYTES = 44


class Pipecat(Dialect):
    parameters_in_query = True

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
        return [self._rtvi("client-ready", CLIENT_READY)]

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
        return read_rtvi(body, self._account, at_ms)

    def _clear(self, at_ms: float) -> Clear:
        self._account.note_clear(at_ms)
        self._inbound = None
        return Clear()

    def _rtvi(self, kind: str, data: object) -> Binary:
        self._sent += 1
        return Binary(Frame(message={"data": rtvi(kind, self._sent, data).decode()}).SerializeToString())


OVER_WEBSOCKET = {"pipecat": Pipecat}
