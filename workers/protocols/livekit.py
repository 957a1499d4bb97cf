"""A LiveKit agent's data packets, and what its session's events tell of the call."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson
from google.protobuf.message import DecodeError
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as session

from scenarios.record.recording import Signalled
from scenarios.record.trace import (
    History,
    Message,
    PromptEnded,
    PromptStarted,
    Signal,
    State,
    TraceEvent,
    Transcript,
)
from workers.protocols.base import FromAgent, Malformed, Setup, Traced, provider_trouble, tool_call
from workers.protocols.webrtc import OpusRtp

# What the events of an `AgentSession` tell of the call.

_STATES = {
    session.AS_LISTENING: "listening",
    session.AS_THINKING: "thinking",
    session.AS_SPEAKING: "speaking",
}
_ROLES = {session.USER: "user", session.ASSISTANT: "assistant"}


@dataclass
class _Prompt:
    start_ms: float
    stopped_ms: float | None = None
    """Set while the agent has stopped speaking and has not said what became of it."""
    was_paused: bool = False


class Account:
    """A prompt's text and fate come with its item in the conversation, so it is told once it has ended.

    LiveKit first pauses for a voice. It cuts the prompt if words follow, and resumes it otherwise.
    """

    def __init__(self) -> None:
        self._prompts: list[_Prompt] = []
        """One that is stopped, one that plays, or both: a resumption is announced after it has begun."""
        self._count = 0
        self._caller_speaks = self._resumes = False
        self._messages: list[Message] = []
        self._tool_calls: set[str] = set()

    def read(self, event: session.AgentSessionEvent, at_ms: float) -> list[TraceEvent]:
        match event.WhichOneof("event"):
            case "user_state_changed":
                spoke = self._caller_speaks
                self._caller_speaks = event.user_state_changed.new_state == session.US_SPEAKING
                if spoke != self._caller_speaks:
                    return [Signal(type="speech_ended" if spoke else "speech_started", at_ms=at_ms)]
            case "user_input_transcribed":
                heard = event.user_input_transcribed
                return [Transcript(at_ms=at_ms, text=heard.transcript, final=heard.is_final)]
            case "agent_state_changed" if state := _STATES.get(event.agent_state_changed.new_state):
                return [*self._enter(state, at_ms), State.model_validate({"at_ms": at_ms, "state": state})]
            case "agent_false_interruption" if event.agent_false_interruption.resumed:
                return self._resume()
            case "conversation_item_added" if event.conversation_item_added.item.HasField("message"):
                return self._remember(event.conversation_item_added.item.message, at_ms)
            case "tool_execution_updated" if event.tool_execution_updated.HasField("started"):
                return self._call([event.tool_execution_updated.started.function_call], at_ms)
            case "function_tools_executed":
                return self._call(event.function_tools_executed.function_calls, at_ms)
        return []

    def unfinished(self) -> list[TraceEvent]:
        return [event for prompt in self._prompts for event in self._tell(prompt, prompt.stopped_ms)]

    def _enter(self, state: str, at_ms: float) -> list[TraceEvent]:
        playing = next((prompt for prompt in self._prompts if prompt.stopped_ms is None), None)
        if state != "speaking":
            if playing:
                playing.stopped_ms = at_ms
            if state == "thinking":  # It will not go back to what it was saying.
                told, self._prompts, self._resumes = self.unfinished(), [], False
                return told
            return [Signal(type="barge_in", at_ms=at_ms)] if playing and self._caller_speaks else []
        if playing:
            return []
        older, self._prompts = self._prompts[:-1], [*self._prompts[-1:], _Prompt(at_ms)]
        told = [event for prompt in older for event in self._tell(prompt, prompt.stopped_ms)]
        return told + self._resume() if self._resumes else told

    def _resume(self) -> list[TraceEvent]:
        self._resumes = len(self._prompts) == 1 and self._prompts[0].stopped_ms is not None
        if len(self._prompts) < 2:
            return []
        paused, going_on = self._prompts
        self._prompts = [_Prompt(paused.start_ms, going_on.stopped_ms, was_paused=True)]
        return [State(at_ms=going_on.start_ms, state="speaking", resumes=True)]

    def _remember(self, item: session.ChatMessage, at_ms: float) -> list[TraceEvent]:
        if (role := _ROLES.get(item.role)) is None:
            return []
        text = " ".join(part.text for part in item.content).strip()
        self._messages.append(Message(role=role, text=text, interrupted=item.interrupted))
        told: list[TraceEvent] = []
        if role == "assistant" and self._prompts:
            prompt = self._prompts.pop()
            told, self._prompts, self._resumes = self.unfinished(), [], False
            if item.interrupted and prompt.stopped_ms is None and self._caller_speaks:
                told.append(Signal(type="barge_in", at_ms=at_ms))
            # To say that a paused prompt was not interrupted would make the pause pass for its own.
            interrupted = item.interrupted or (None if prompt.was_paused else False)
            end_ms = at_ms if prompt.stopped_ms is None else prompt.stopped_ms
            told += self._tell(prompt, end_ms, None if item.interrupted else text, interrupted)
        return [*told, History(at_ms=at_ms, messages=tuple(self._messages))]

    def _tell(
        self, prompt: _Prompt, end_ms: float | None, text: str | None = None, interrupted: bool | None = None
    ) -> list[TraceEvent]:
        self._count += 1
        started = PromptStarted(at_ms=prompt.start_ms, id=str(self._count), text=text or None)
        if end_ms is None:
            return [started]
        return [started, PromptEnded(at_ms=end_ms, id=started.id, interrupted=interrupted)]

    def _call(self, calls: Sequence[session.FunctionCall], at_ms: float) -> list[TraceEvent]:
        """Each is told as it starts, and again once it has run."""
        new = [call for call in calls if call.call_id not in self._tool_calls]
        self._tool_calls.update(call.call_id for call in new if call.call_id)
        return [tool_call(at_ms, call.name, _parsed(call.arguments)) for call in new]


def _parsed(arguments: str) -> object:
    try:
        return orjson.loads(arguments)
    except ValueError:
        return None


# The packets on a room's data channels.

CALLER, CALLER_SID = "caller", "PA_caller"
_SESSION_TOPIC = "lk.agent.session"
_KEYS = "0123456789*#"
_MAX_OPEN_STREAMS = 100
_MAX_STREAM_BYTES = 2**20


class LiveKit(OpusRtp):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._account = Account()
        self._streams: dict[str, bytearray] = {}

    def key(self, key: str) -> Sequence[bytes]:
        pressed = models.SipDTMF(code=_KEYS.index(key), digit=key)
        packet = models.DataPacket(participant_identity=CALLER, participant_sid=CALLER_SID, sip_dtmf=pressed)
        return [packet.SerializeToString()]

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        return self._account.unfinished()

    def _read_data(self, message: bytes, at_ms: float) -> Sequence[FromAgent]:
        try:
            whole = self._assemble(models.DataPacket.FromString(message))
            event = session.AgentSessionMessage.FromString(whole or b"").event
        except DecodeError:
            return [Malformed("the agent sent a data packet that is not LiveKit's protobuf")]
        except OverflowError:
            return [Malformed("the agent sent session events that are too long, or that it never ends")]
        if event.HasField("error"):
            why = event.error.message
            return [provider_trouble(why) or Signalled(at_ms, "agent", "error", {"error": why[:1000]})]
        return [*map(Traced, self._account.read(event, at_ms))]

    def _assemble(self, packet: models.DataPacket) -> bytes | None:
        """Each event is a stream of its own: a header, chunks and a trailer."""
        match packet.WhichOneof("value"):
            case "stream_header" if packet.stream_header.topic == _SESSION_TOPIC:
                if len(self._streams) == _MAX_OPEN_STREAMS:
                    raise OverflowError
                self._streams[packet.stream_header.stream_id] = bytearray()
            case "stream_chunk" if (id_ := packet.stream_chunk.stream_id) in self._streams:
                self._streams[id_] += packet.stream_chunk.content
                if len(self._streams[id_]) > _MAX_STREAM_BYTES:
                    del self._streams[id_]
                    raise OverflowError
            case "stream_trailer":
                return bytes(self._streams.pop(packet.stream_trailer.stream_id, b""))
        return None
