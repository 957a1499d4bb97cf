"""A conversation with an ElevenLabs agent. It sends its audio ahead, and its client plays and cuts it."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from orchestrator.plan.protocols.hosted import ElevenLabsOptions, found
from presets.model import FRAME_MS
from scenarios.record.recording import Samples, Signalled
from scenarios.record.trace import PromptEnded, PromptStarted, Signal, TraceEvent, Transcript
from workers.protocols.base import (
    Audio,
    Clear,
    Dialect,
    Ended,
    FromAgent,
    Malformed,
    Refused,
    Reply,
    Setup,
    Traced,
    provider_failed,
    provider_trouble,
    tool_call,
)
from workers.protocols.hosted.base import Line, Request, given, read_json, unless_clean

LONGEST_START_MS = 15_000
_FORMAT = re.compile("ulaw_8000|pcm_(?:8000|16000|22050|24000|44100|48000)")
_FRAMES_AT_ONCE = 10
_MAX_RESPONSES, _MAX_TEXT_CHARS, _MAX_TOOL_CALLS = 2000, 4000, 200
_USUAL_RESULT = {"status": "ok"}
_OF_THE_ROUTE = re.compile("override_error|missing_.*|invalid_message|value_error")
_OF_THE_PLATFORM = re.compile("(llm|cascade_brain|asr|vad|turn_probability|tts|redis|asyncio|unknown_web).*")


def opening_request(setup: Setup) -> Request:
    options = ElevenLabsOptions.model_validate(setup.route.options)
    key = given(**{"xi-api-key": options.api_key})
    return Request("/v1/convai/conversation/get-signed-url", key, options.choice)


@dataclass
class _Response:
    """Where it lies in our playback buffer."""

    start_ms: float | None = None
    end_ms: float = 0
    text: str = ""
    is_cut: bool = False


class ElevenLabs(Dialect):
    keeps_time = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options = ElevenLabsOptions.model_validate(setup.route.options)
        self._to_agent: Line | None = None
        self._from_agent: Line | None = None
        self._unsent: list[bytes] = []
        self._responses: dict[int, _Response] = {}
        self._tool_calls: set[str] = set()
        self._end_ms, self._dropped_below = 0.0, 0

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [row.tobytes() for row in frames]

    def opening(self) -> Sequence[bytes]:
        fields = given(
            conversation_config_override=self._options.overrides,
            dynamic_variables=self.setup.route.parameters,
        )
        return [orjson.dumps({"type": "conversation_initiation_client_data", **fields})]

    def audio(self, payload: bytes) -> Sequence[bytes]:
        """Held until the server has named its format, so that it still hears all of the call."""
        self._unsent.append(payload)
        if not self._to_agent:
            return ()
        frames, self._unsent = self._unsent[:_FRAMES_AT_ONCE], self._unsent[_FRAMES_AT_ONCE:]
        return [b'{"user_audio_chunk":"%s"}' % b64encode(self._to_agent.encode(b"".join(frames)))]

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        return (
            [_NOT_STARTED] if not self._to_agent and len(self._unsent) * FRAME_MS > LONGEST_START_MS else ()
        )

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return [Malformed("the platform sent a binary frame, and ElevenLabs sends only text")]
        if isinstance(body := read_json(message), Malformed):
            return [body]
        match body.get("type"), body:
            case "audio", {"audio_event": {"audio_base_64": str(data), "event_id": int(id_)}}:
                return self._play(data, id_, at_ms)
            case "interruption", {"interruption_event": {"event_id": int(id_)}}:
                return self._interrupt(id_, at_ms)
            case "ping", {"ping_event": {"event_id": int(id_)}}:
                return [Reply(orjson.dumps({"type": "pong", "event_id": id_}))]
            case "conversation_initiation_metadata", {"conversation_initiation_metadata_event": dict(event)}:
                return self._start(event, at_ms)
            case ("audio" | "interruption" | "ping" | "conversation_initiation_metadata") as kind, _:
                return [Malformed(f"the platform's {kind} message lacks a field")]
            case "error", {"error_event": dict(event)}:
                return [_error(event, at_ms)]
        return self._read_account(body, at_ms)

    def dropped(self, detail: str) -> Refused | None:
        return unless_clean(detail)

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        """No message says that a response is complete, so only a cut is known."""
        events: list[TraceEvent] = []
        for id_, each in self._responses.items():
            if each.text and each.start_ms is not None and each.start_ms < min(each.end_ms, end_ms):
                events.append(PromptStarted(at_ms=each.start_ms, id=str(id_), text=each.text))
                if each.end_ms <= end_ms:
                    events.append(
                        PromptEnded(at_ms=each.end_ms, id=str(id_), interrupted=each.is_cut or None)
                    )
        return events

    def _start(self, event: dict[str, Any], at_ms: float) -> list[FromAgent]:
        names = event.get("user_input_audio_format") or "pcm_16000", event.get("agent_output_audio_format")
        for name in names:
            if not _FORMAT.fullmatch(str(name)):
                fix = "set the agent's input and output formats to PCM or mu-law"
                return [Refused(f"the agent's audio format is {name!r:.40}. Fix: {fix}")]
        self._to_agent, self._from_agent = (
            Line(self.setup.route.rate_hz, int(str(name).partition("_")[2]), ulaw=name == "ulaw_8000")
            for name in names
        )
        fields = {"id": str(event.get("conversation_id"))[:200], "in": str(names[0]), "out": str(names[1])}
        return [Signalled(at_ms, "agent", "conversation", fields)]

    def _play(self, data: str, id_: int, at_ms: float) -> list[FromAgent]:
        if not self._from_agent:
            return [Malformed("the platform sent audio before it named the format")]
        response = self._response(id_)
        if id_ < self._dropped_below:
            return []
        try:
            samples = self._from_agent.decode(b64decode(data, validate=True))
        except ValueError:
            return [Malformed("the platform's audio is not base64")]
        from_ms = max(self._end_ms, at_ms)
        response.start_ms = from_ms if response.start_ms is None else response.start_ms
        response.end_ms = self._end_ms = from_ms + len(samples) * 1000 / self.setup.route.rate_hz
        return [Audio(samples)] if len(samples) else []

    def _interrupt(self, id_: int, at_ms: float) -> list[FromAgent]:
        # Of audio with this very id, ElevenLabs' Python client drops all and its JavaScript one none.
        # It is the cut response if it has begun, and otherwise the next.
        has_begun = id_ in self._responses and self._responses[id_].start_ms is not None
        self._dropped_below = max(self._dropped_below, id_ + has_begun)
        was_playing, self._end_ms = self._end_ms > at_ms, min(self._end_ms, at_ms)
        for each in self._responses.values():
            if each.end_ms > at_ms:
                each.end_ms, each.is_cut = at_ms, True
        if self._from_agent:
            self._from_agent.restart()
        return [Clear(), Traced(Signal(type="barge_in", at_ms=at_ms))] if was_playing else [Clear()]

    def _read_account(self, body: dict[str, Any], at_ms: float) -> list[FromAgent]:
        match body:
            case {"user_transcription_event": {"user_transcript": str(text)}}:
                # Dots stand for a turn in which nothing was made out.
                return [Traced(Transcript(at_ms=at_ms, text=text if text.strip(". …") else ""))]
            case {"tentative_user_transcription_event": {"user_transcript": str(text)}}:
                return [Traced(Transcript(at_ms=at_ms, text=text, final=False))]
            case {"agent_response_event": {"agent_response": str(text), "event_id": int(id_)}}:
                response = self._response(id_)
                response.text = f"{response.text} {text}".strip()[:_MAX_TEXT_CHARS]
            case {"client_tool_call": {"tool_name": str(name), "tool_call_id": str(id_)} as call}:
                return [*self._tool(id_, name, found(call, "parameters"), at_ms), self._answer(id_, name)]
            case {"mcp_tool_call": {"tool_name": str(name), "tool_call_id": str(id_)} as call}:
                return self._tool(id_, name, found(call, "parameters"), at_ms)
            case {"agent_tool_response": {"tool_name": str(name), "tool_call_id": str(id_)} as call}:
                # The platform's own tools only steer the conversation.
                if found(call, "tool_type") != "system" and found(call, "is_called") is not False:
                    return self._tool(id_, name, None, at_ms)
        return []

    def _tool(self, id_: str, name: str, arguments: object, at_ms: float) -> list[FromAgent]:
        if (id_ := id_[:200]) in self._tool_calls:
            return []
        self._tool_calls.add(id_)
        if len(self._tool_calls) > _MAX_TOOL_CALLS:
            return [Malformed(f"the agent called over {_MAX_TOOL_CALLS} tools")]
        return [Traced(tool_call(at_ms, name, arguments))]

    def _answer(self, id_: str, name: str) -> Reply:
        result = self._options.tool_results.get(name, _USUAL_RESULT)
        text = result if isinstance(result, str) else orjson.dumps(result).decode()
        fields = {"tool_call_id": id_, "result": text, "is_error": False}
        return Reply(orjson.dumps({"type": "client_tool_result", **fields}))

    def _response(self, id_: int) -> _Response:
        if id_ in self._responses or len(self._responses) < _MAX_RESPONSES:
            return self._responses.setdefault(id_, _Response())
        return _Response()


_NOT_STARTED = Refused(
    f"the server did not start the conversation within {LONGEST_START_MS // 1000} s. "
    "Fix: check that the url is ElevenLabs' API, and its status"
)


def _error(event: dict[str, Any], at_ms: float) -> FromAgent:
    kind = str(event.get("error_type"))[:100]
    message = str(event.get("message") or event.get("reason") or kind)[:1000]
    if kind == "max_duration_exceeded":
        return Ended("the conversation reached the agent's longest duration")
    if _OF_THE_ROUTE.fullmatch(kind):
        fix = "give each dynamic variable as a parameter, and allow the overrides in the agent's settings"
        return Refused(f"ElevenLabs refused the conversation ({message[:300]!r}). Fix: {fix}")
    trouble = provider_trouble(message, kind) or (
        _OF_THE_PLATFORM.fullmatch(kind) and provider_failed(message)
    )
    return trouble or Signalled(at_ms, "agent", "error", {"error": message})
