"""The agent as ElevenLabs, Vapi and Retell would run it. A call's variables are its settings."""

from asyncio import Queue
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson

from reference_agent.audio import Samples
from reference_agent.core import Agent
from reference_agent.resources import Resources
from reference_agent.sessions.base import BadMessage, Message, parse_json
from reference_agent.sessions.in_band import InBandSession
from reference_agent.sessions.linear import Linear
from reference_agent.sessions.sip import SipSession
from reference_agent.settings import CallSettings
from reference_agent.sip.answering import Offer
from reference_agent.trace import Event

_INPUT_HZ, _OUTPUT_HZ = 16000, 24000
_PING_EVERY_MS = 2000
_MAX_UNREAD_EVENTS = 5000


def _json(kind: str, **fields: object) -> str:
    return orjson.dumps({"type": kind, **fields}).decode()


class ElevenLabsSession(InBandSession):
    def _prepare(self) -> None:
        self._inbound, self._outbound = Linear(_INPUT_HZ), Linear(_OUTPUT_HZ)
        self._event_id = self._pings = self._tools = 0
        self._has_sounded = self._is_over = True

    def _answer(self, message: Message) -> list[Message]:
        match parse_json(message), self._agent:
            case {"type": "conversation_initiation_client_data", **start}, None:
                if not isinstance(variables := start.get("dynamic_variables") or {}, dict):
                    raise BadMessage("dynamic_variables: should be an object")
                self._start(variables, repr([self._query, variables]))
                event = {
                    "conversation_id": "conv_reference",
                    "user_input_audio_format": f"pcm_{_INPUT_HZ}",
                    "agent_output_audio_format": f"pcm_{_OUTPUT_HZ}",
                }
                return [
                    _json("conversation_initiation_metadata", conversation_initiation_metadata_event=event)
                ]
            case {"user_audio_chunk": str(chunk)}, Agent() as agent:
                try:
                    samples = self._inbound.decode(b64decode(chunk, validate=True))
                except ValueError:
                    raise BadMessage("user_audio_chunk: should be base64") from None
                self._is_over |= self._has_sounded and not self._buffer.playing
                return self._ping() + self._hear(agent, samples)
            case {"type": str()}, Agent():
                return []
        raise BadMessage("a message is unknown, or comes before conversation_initiation_client_data")

    def _ping(self) -> list[Message]:
        if self._buffer.now_ms < self._pings * _PING_EVERY_MS:
            return []
        self._pings += 1
        return [_json("ping", ping_event={"event_id": self._pings, "ping_ms": None})]

    def _response_id(self) -> int:
        if self._is_over:
            self._event_id, self._is_over, self._has_sounded = self._event_id + 1, False, False
        return self._event_id

    def _cut(self) -> list[Message]:
        self._outbound, self._is_over = Linear(_OUTPUT_HZ), True
        return [_json("interruption", interruption_event={"event_id": self._event_id})]

    def _speak(self, samples: Samples) -> list[Message]:
        audio = b64encode(self._outbound.encode(samples)).decode()
        event = {"audio_base_64": audio, "event_id": self._response_id()}
        self._has_sounded = True
        return [_json("audio", audio_event=event)]

    def _tell(self, event: Event) -> list[Message]:
        told: dict[str, object]
        match event:
            case {"type": "transcript", "text": text, "final": final}:
                told, how = (
                    {"user_transcript": text, "event_id": self._event_id},
                    "" if final else "tentative_",
                )
                return [_json(f"{how}user_transcript", **{f"{how}user_transcription_event": told})]
            case {"type": "no_match"}:
                return self._tell({"type": "transcript", "text": "...", "final": True})
            case {"type": "prompt_started", "text": text}:
                told = {"agent_response": text, "event_id": self._response_id()}
                return [_json("agent_response", agent_response_event=told)]
            case {"type": "tool_call", "name": name, "arguments": arguments}:
                self._tools += 1
                told = {"tool_name": name, "tool_call_id": f"tool_{self._tools}", "parameters": arguments}
                return [_json("client_tool_call", client_tool_call=told | {"event_id": self._event_id})]
        return []


class VapiSession(InBandSession):
    """The request that opened the call has put its settings in the query."""

    def _prepare(self) -> None:
        self._tools = 0

    def _answer(self, message: Message) -> list[Message]:
        if isinstance(message, str):
            if parse_json(message) in ({"type": "end-call"}, {"type": "hangup"}):
                self.close("the caller hung up")
            return []
        if not (agent := self._agent):
            self._rate_hz = self._query.get("sample_rate", _INPUT_HZ)
            self._inbound, self._outbound = Linear(self._rate_hz), Linear(self._rate_hz)
            agent = self._start({}, repr(self._query))
        return self._hear(agent, self._inbound.decode(message))

    def _cut(self) -> list[Message]:
        self._outbound = Linear(self._rate_hz)
        return [_json("user-interrupted")]

    def _speak(self, samples: Samples) -> list[Message]:
        return [self._outbound.encode(samples)]

    def _tell(self, event: Event) -> list[Message]:
        match event:
            case {"type": "speech_started" | "speech_ended" | "prompt_started" | "prompt_ended" as kind}:
                role = "user" if kind.startswith("speech") else "assistant"
                return [
                    _json("speech-update", role=role, status="started" if "started" in kind else "stopped")
                ]
            case {"type": "transcript", "text": text, "final": final}:
                how = "final" if final else "partial"
                return [_json("transcript", role="user", transcriptType=how, transcript=text)]
            case {"type": "no_match"}:
                return self._tell({"type": "transcript", "text": "", "final": True})
            case {"type": "tool_call", "name": name, "arguments": arguments}:
                self._tools += 1
                function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
                call = {"id": f"tool_{self._tools}", "type": "function", "function": function}
                return [_json("tool-calls", toolCallList=[call], toolWithToolCallList=[])]
        return []


@dataclass
class RegisteredCall:
    """What Retell's API, its SIP server and its monitor socket share. None ends `told`."""

    settings: Mapping[str, object]
    told: Queue[str | None] = field(default_factory=Queue)
    is_live: bool = False


class RetellSession(SipSession):
    def __init__(
        self, resources: Resources, defaults: CallSettings | None, offer: Offer, call: RegisteredCall
    ) -> None:
        super().__init__(resources, (defaults or CallSettings()).overridden_by(call.settings), offer)
        self._call, call.is_live = call, True
        self._unposted: deque[Event] = deque(maxlen=_MAX_UNREAD_EVENTS)
        self._items = 0

    def take_trace(self) -> list[Event]:
        self._report()
        events = list(self._unposted)
        self._unposted.clear()
        return events

    def tick(self) -> list[bytes]:
        self._report()
        return super().tick()

    def close(self, reason: str, code: int = 1000) -> None:
        if not self.closed:
            self._report()
            self._call.told.put_nowait(None)
        super().close(reason, code)

    def _report(self) -> None:
        for event in self._talker.take_trace():
            self._unposted.append(event)
            item: dict[str, object]
            match event:
                case {"type": "transcript", "text": text}:
                    item = {"role": "user", "content": text}
                case {"type": "no_match"}:
                    item = {"role": "user", "content": ""}
                case {"type": "prompt_started", "text": text}:
                    item, self._items = {"role": "agent", "content": text}, self._items + 1
                case {"type": "tool_call", "name": name, "arguments": arguments}:
                    self._items += 1
                    item = {
                        "role": "tool_call_invocation",
                        "tool_call_id": f"tool_{self._items}",
                        "name": name,
                    }
                    item["arguments"] = orjson.dumps(arguments).decode()
                case _:
                    continue
            item |= {"id": str(self._items), "time_sec": float(str(event["at_ms"])) / 1000}
            self._items += bool(event.get("final", True))
            self._call.told.put_nowait(_json("transcript_updated", transcripts=[item]))


ELEVENLABS_PATH, VAPI_PATH = "/v1/convai/conversation", "/vapi/transport"
SESSIONS = {ELEVENLABS_PATH: ElevenLabsSession, VAPI_PATH: VapiSession}
