"""The agent's end of a WebRTC call, with no I/O: Opus packets, and RTVI or LiveKit's events beside them."""

import secrets
from abc import abstractmethod
from collections import deque
from typing import Any

import numpy as np
import opuslib_next
import orjson
from google.protobuf.message import DecodeError
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as events

from reference_agent.audio import FRAME_SAMPLES, RATE_HZ, Samples
from reference_agent.sessions.base import BadMessage, Message, parse_json
from reference_agent.sessions.in_band import InBandSession
from reference_agent.sessions.pipecat import PipecatSession, rtvi_text
from reference_agent.trace import Event

# An Opus stream each way, with audio at the agent's own rate.

_TICKS_A_SAMPLE = 48_000 // RATE_HZ
_SILENCE: Samples = np.zeros(FRAME_SAMPLES, np.int16)
_LONGEST_GAP_FRAMES = 100


class OpusEnd:
    """Packets have a plain RTP header."""

    def __init__(self) -> None:
        self._encoder = opuslib_next.Encoder(RATE_HZ, 1, opuslib_next.APPLICATION_AUDIO)
        self._encoder.bitrate, self._encoder.complexity = 48_000, 1
        self._decoder = opuslib_next.Decoder(RATE_HZ, 1)
        self._sent, self._first_time = 0, secrets.randbits(31)
        self._expected: int | None = None

    def hear(self, packet: bytes) -> list[Samples]:
        """Gives audio, with any that was lost made up. A late packet gives nothing."""
        number = int.from_bytes(packet[2:4])
        lost = 0 if self._expected is None else (number - self._expected) % 2**16
        if lost >= 2**15:
            return []
        self._expected = number + 1
        payloads = [b""] * min(lost, _LONGEST_GAP_FRAMES) + [packet[12:]]
        try:
            sizes = (6 * FRAME_SAMPLES if each else FRAME_SAMPLES for each in payloads)
            return [np.frombuffer(each, np.int16) for each in map(self._decoder.decode, payloads, sizes)]
        except opuslib_next.OpusError as error:
            raise BadMessage("a packet is not Opus") from error

    def packet(self, frame: Samples = _SILENCE) -> bytes:
        """The next 20 ms."""
        number, time = self._sent % 2**16, self._first_time + self._sent * FRAME_SAMPLES * _TICKS_A_SAMPLE
        self._sent += 1
        header = b"\x80\x6f" + number.to_bytes(2) + (time % 2**32).to_bytes(4) + b"\0\0\0\1"
        return header + bytes(self._encoder.encode(frame.tobytes(), FRAME_SAMPLES))


class Data(bytes):
    """A binary message on a data channel. Other bytes are RTP, and text goes on the channel too."""


class PacedSession(InBandSession):
    """Nobody buffers its audio, so it sends a packet at each `tick`."""

    def _prepare(self) -> None:
        self._opus, self._count = OpusEnd(), 0
        self._unplayed: deque[Samples] = deque()

    def tick(self) -> list[Message]:
        if self.closed or not self._agent:
            return []
        return [self._opus.packet(self._unplayed.popleft() if self._unplayed else _SILENCE)]

    def _answer(self, message: Message) -> list[Message]:
        if isinstance(message, str | Data):
            return self._answer_data(message)
        if not (agent := self._agent):
            return []
        return [each for samples in self._opus.hear(message) for each in self._hear(agent, samples)]

    def _speak(self, samples: Samples) -> list[Message]:
        self._unplayed.extend(samples.reshape(-1, FRAME_SAMPLES))
        return []

    def _cut(self) -> list[Message]:
        self._unplayed.clear()
        return []

    @abstractmethod
    def _answer_data(self, message: Message) -> list[Message]: ...


class WebRtcSession(PacedSession, PipecatSession):
    """As a Pipecat bot on SmallWebRTC."""

    def _rtvi(self, kind: str, **fields: object) -> Message:
        return rtvi_text(kind, **fields)

    def _answer_data(self, message: Message) -> list[Message]:
        return self._answer_rtvi(parse_json(message if isinstance(message, str) else bytes(message)))

    def _cut(self) -> list[Message]:
        return [*super()._cut(), rtvi_text("bot-interrupted")]


_STATES = {"listening": "AS_LISTENING", "thinking": "AS_THINKING", "speaking": "AS_SPEAKING"}


class LiveKitSession(PacedSession):
    """As a LiveKit `AgentSession`. The job's metadata is its query."""

    def _prepare(self) -> None:
        super()._prepare()
        self._remembered = 0

    def opening(self) -> list[Message]:
        """Raises SettingsError."""
        self._start({}, repr(self._query))
        return []

    def _answer_data(self, message: Message) -> list[Message]:
        try:
            packet = models.DataPacket.FromString(
                message.encode() if isinstance(message, str) else bytes(message)
            )
        except DecodeError as error:
            raise BadMessage("a message is not a DataPacket") from error
        if not (self._agent and packet.HasField("sip_dtmf")):
            return []
        return self._send(self._agent, self._agent.key_pressed(packet.sip_dtmf.digit))

    def _tell(self, event: Event) -> list[Message]:
        match event:
            case {"type": "speech_started" | "speech_ended" as kind}:
                state = "US_SPEAKING" if kind == "speech_started" else "US_LISTENING"
                return self._stream(user_state_changed={"new_state": state})
            case {"type": "transcript", "text": text, "final": final}:
                return self._stream(user_input_transcribed={"transcript": text, "is_final": final})
            case {"type": "state", "state": str(state)}:
                return self._stream(agent_state_changed={"new_state": _STATES[state]})
            case {"type": "history", "messages": list(messages)}:
                new, self._remembered = messages[self._remembered :], len(messages)
                return [packet for each in new for packet in self._item(each)]
            case {"type": "tool_call", "name": name, "arguments": arguments}:
                call = {
                    "call_id": str(self._count),
                    "name": name,
                    "arguments": orjson.dumps(arguments).decode(),
                }
                return self._stream(tool_execution_updated={"started": {"function_call": call}})
        return []

    def _item(self, message: dict[str, Any]) -> list[Message]:
        role = "USER" if message["role"] in ("user", "caller") else "ASSISTANT"
        said = {
            "role": role,
            "content": [{"text": message["text"]}],
            "interrupted": bool(message.get("interrupted")),
        }
        return self._stream(conversation_item_added={"item": {"message": said}})

    def _stream(self, **event: Any) -> list[Message]:
        self._count += 1
        return [*streamed(str(self._count), **event)]


def streamed(id_: str, **event: Any) -> list[Data]:
    """The packets that carry one event of a session."""
    content = events.AgentSessionMessage(event=events.AgentSessionEvent(**event)).SerializeToString()
    packets = (
        models.DataPacket(stream_header={"stream_id": id_, "topic": "lk.agent.session", "byte_header": {}}),
        models.DataPacket(stream_chunk={"stream_id": id_, "content": content}),
        models.DataPacket(stream_trailer={"stream_id": id_}),
    )
    return [Data(packet.SerializeToString()) for packet in packets]
