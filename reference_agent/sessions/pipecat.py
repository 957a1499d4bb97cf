"""The agent as a Pipecat bot: protobuf frames, with RTVI messages in them."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from reference_agent.audio import Samples
from reference_agent.core import Agent
from reference_agent.sessions.base import BadMessage, Message, parse_json
from reference_agent.sessions.in_band import InBandSession
from reference_agent.sessions.linear import Linear
from reference_agent.trace import Event

OUTPUT_HZ = 24000
_EPOCH = datetime.fromtimestamp(0, UTC)
_SCHEMA = """
    name: "bot.proto" syntax: "proto3"
    message_type { name: "Audio"
        field { name: "audio" number: 3 type: TYPE_BYTES }
        field { name: "sample_rate" number: 4 type: TYPE_UINT32 }
        field { name: "num_channels" number: 5 type: TYPE_UINT32 } }
    message_type { name: "Json" field { name: "data" number: 1 type: TYPE_STRING } }
    message_type { name: "Interruption" field { name: "id" number: 1 type: TYPE_UINT64 } }
    message_type { name: "Frame"
        field { name: "audio" number: 2 type_name: "Audio" }
        field { name: "message" number: 4 type_name: "Json" }
        field { name: "interruption" number: 5 type_name: "Interruption" } }
"""
_POOL = DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
Frame: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Frame"))


class PipecatSession(InBandSession):
    def _prepare(self) -> None:
        self._inbound: Linear | None = None
        self._outbound = Linear(OUTPUT_HZ)
        self._count = 0

    def _answer(self, message: Message) -> list[Message]:
        if isinstance(message, str):
            raise BadMessage("a message must be a binary frame")
        try:
            frame = Frame.FromString(message)
        except DecodeError as error:
            raise BadMessage("a message is not a protobuf Frame") from error
        if frame.HasField("message"):
            return self._answer_rtvi(parse_json(frame.message.data))
        if not frame.HasField("audio") or not self._agent:
            return []
        if frame.audio.num_channels != 1:
            raise BadMessage("num_channels: should be 1")
        self._inbound = self._inbound or Linear(frame.audio.sample_rate)
        return self._hear(self._agent, self._inbound.decode(frame.audio.audio))

    def _answer_rtvi(self, body: object) -> list[Message]:
        match body, self._agent:
            case {"type": "client-ready", "id": str(id_)}, None:
                # The protocol names no call, so the query is all that tells one from another.
                self._start({}, hashlib.sha256(repr(self._query).encode()).hexdigest())
                return [self._rtvi("bot-ready", id=id_, data={"version": "2.0.0"})]
            case {"type": "dtmf", "data": {"buttons": [str(key)]}}, Agent() as agent:
                return self._send(agent, agent.key_pressed(key))
            case {"type": "disconnect-bot"}, _:
                self.close("the caller hung up")
        return []

    def _cut(self) -> list[Message]:
        self._outbound = Linear(OUTPUT_HZ)
        return [Frame(interruption={"id": 1}).SerializeToString(), self._rtvi("bot-interrupted")]

    def _speak(self, samples: Samples) -> list[Message]:
        pcm = self._outbound.encode(samples)
        return [Frame(audio={"audio": pcm, "sample_rate": OUTPUT_HZ, "num_channels": 1}).SerializeToString()]

    def _tell(self, event: Event) -> list[Message]:
        self._count += 1
        data: dict[str, object]
        match event:
            case {"type": "speech_started"}:
                return [self._rtvi("user-started-speaking")]
            case {"type": "speech_ended"}:
                return [self._rtvi("user-stopped-speaking")]
            case {"type": "transcript", "text": text, "final": final}:
                timestamp = (_EPOCH + timedelta(milliseconds=self._buffer.now_ms)).isoformat()
                data = {"text": text, "final": final, "user_id": "", "timestamp": timestamp}
                return [self._rtvi("user-transcription", data=data)]
            case {"type": "prompt_started", "text": text}:
                data = {"text": text, "output_type": "sentence", "segment_id": self._count}
                return [
                    self._rtvi("bot-started-speaking"),
                    self._rtvi("bot-output", data=data | {"will_be_spoken": True}),
                ]
            case {"type": "prompt_ended"}:
                return [self._rtvi("bot-stopped-speaking")]
            case {"type": "tool_call", "name": name, "arguments": arguments}:
                data = {"tool_call_id": f"call-{self._count}", "function_name": name, "arguments": arguments}
                return [self._rtvi("llm-function-call-in-progress", data=data)]
        return []

    def _rtvi(self, kind: str, **fields: object) -> Message:
        return rtvi(kind, **fields)


def rtvi_text(kind: str, **fields: object) -> str:
    return orjson.dumps({"label": "rtvi-ai", "type": kind, **fields}).decode()


def rtvi(kind: str, **fields: object) -> bytes:
    return bytes(Frame(message={"data": rtvi_text(kind, **fields)}).SerializeToString())


SESSIONS = {"/pipecat": PipecatSession}
