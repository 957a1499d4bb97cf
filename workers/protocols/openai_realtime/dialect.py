"""The server sends its reply ahead of time. Playing and cutting it is the client's job, and so ours."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from orchestrator.plan.protocols.openai_realtime import RealtimeOptions
from presets.g711 import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from presets.model import FRAME_MS
from scenarios.recording import Cleared, Samples, Signalled
from scenarios.trace import Signal, TraceEvent
from workers.protocols.base import Audio, Clear, Dialect, FromAgent, Malformed, Refused, Reply, Setup, Traced
from workers.protocols.openai_realtime.session import PCM_HZ, config_of, interrupts, other_format, session_for
from workers.protocols.openai_realtime.speech import Item, Speech
from workers.protocols.openai_realtime.stubs import Stubs
from workers.protocols.openai_realtime.turns import Turns
from workers.protocols.providers import provider_failed, provider_trouble
from workers.protocols.resampling import Resampler

_G711 = {"pcmu": (encode_ulaw, decode_ulaw), "pcma": (encode_alaw, decode_alaw)}
_APPEND = b'{"type":"input_audio_buffer.append","audio":"%s"}'
_RESPOND = b'{"type":"response.create"}'
_UPDATE_ID = "talkover-session"


class OpenAIRealtime(Dialect):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options = RealtimeOptions.model_validate(setup.route.options)
        self._g711 = _G711.get(self._options.audio_format)
        self._wire_hz = 8000 if self._g711 else PCM_HZ
        self._outbound = Resampler(setup.route.rate_hz, self._wire_hz)
        self._inbound = Resampler(self._wire_hz, setup.route.rate_hz)
        self._half_sample = b""
        self._last_item: Item | None = None
        self._speech, self._turns, self._stubs = Speech(), Turns(), Stubs(self._options.tool_results)
        self._sent_ms = 0
        self._is_configured = False

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [row.tobytes() for row in frames]

    def opening(self) -> Sequence[bytes]:
        session = session_for(self._options, self.setup.settings)
        update = orjson.dumps({"type": "session.update", "event_id": _UPDATE_ID, "session": session})
        return [update, _RESPOND] if self.setup.script.greets else [update]

    def audio(self, payload: bytes) -> Sequence[bytes]:
        samples = np.frombuffer(payload, np.int16)
        # With barge-in off, input during a prompt is dropped. The server cannot know when one plays.
        if self.setup.settings.bargein is False and self._sent_ms < self._speech.end_ms:
            samples = np.zeros_like(samples)
        self._sent_ms += FRAME_MS
        coded = self._g711[0](samples) if self._g711 else self._outbound.process(samples).astype("<i2")
        return [_APPEND % b2a_base64(coded.tobytes(), newline=False)]

    def cleared(self, cleared: Cleared) -> Sequence[bytes]:
        return [_truncate(item) for item in self._speech.cut(cleared)]

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        return list(self._speech.prompts(end_ms))

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return [Malformed("the agent sent a binary frame, and the Realtime API has only JSON text")]
        try:
            body = orjson.loads(message)
            if not isinstance(body, dict) or not isinstance(body.get("type"), str):
                return [Malformed("the agent sent JSON that names no type")]
            return self._read(body["type"], body, at_ms)
        except ValueError as error:  # broken JSON, broken base64, or past a limit
            return [Malformed(f"the agent sent a message that cannot be taken: {error}")]

    def _read(self, kind: str, body: dict[str, Any], at_ms: float) -> Sequence[FromAgent]:
        speech = self._speech
        match kind, body:
            case "response.output_audio.delta", {"delta": str(), "item_id": str(), "response_id": str()}:
                return self._play(body, at_ms)
            case "response.output_audio.done", {"item_id": str(id_), "response_id": str(response_id)}:
                speech.item(id_, response_id).is_complete = True
            case "response.output_audio_transcript.done", {"item_id": str(id_), "transcript": str(text)}:
                speech.write(speech.item(id_, str(body.get("response_id"))), text)
            case "input_audio_buffer.speech_started", _:
                return [Traced(self._turns.start(body, at_ms)), *self._give_way(at_ms)]
            case "input_audio_buffer.speech_stopped", _:
                self._stubs.begin_turn()
                return [Traced(self._turns.stop(body, at_ms))]
            case "conversation.item.input_audio_transcription.completed", {"transcript": str(text)}:
                return [Traced(self._turns.transcript(body, text, at_ms))]
            case "conversation.item.input_audio_transcription.failed", _:
                return [_noted(kind, body.get("error"), at_ms)]
            case "response.function_call_arguments.done", {
                "call_id": str(),
                "name": str(),
                "arguments": str(),
            }:
                self._stubs.note(body["call_id"], body["name"], body["arguments"])
            case "response.created", {"response": {"id": str(id_)}}:
                speech.begin_response(id_)
            case "response.done", {"response": dict(response)}:
                return self._end_response(response, at_ms)
            case "session.updated", {"session": dict(session)}:
                return self._configured(session, at_ms)
            case "error", {"error": dict(error)}:
                return [self._judge_error(error, at_ms)]
            case "response.output_audio.delta" | "response.done" | "session.updated" | "error", _:
                return [Malformed(f"the agent's {kind} event lacks a field that it must have")]
            case "response.audio.delta", _:
                fix = "remove the OpenAI-Beta header, or use a server with the generally available API"
                return [Refused(f"the agent speaks the beta Realtime API. Fix: {fix}")]
        return []

    def _play(self, delta: dict[str, Any], at_ms: float) -> list[FromAgent]:
        item = self._speech.item(delta["item_id"], delta["response_id"])
        if type(index := delta.get("content_index")) is int:
            item.content_index = index
        if self._speech.is_late(item):
            was_told, item.is_cut = item.is_cut, True
            return [] if was_told else [Reply(_truncate(item))]
        if item is not self._last_item:
            self._inbound = Resampler(self._wire_hz, self.setup.route.rate_hz)
            self._last_item, self._half_sample = item, b""
        samples = self._decode(a2b_base64(delta["delta"], strict_mode=True))
        self._speech.queue(item, len(samples) * 1000 / self.setup.route.rate_hz, at_ms)
        return [Audio(samples)]

    def _decode(self, data: bytes) -> Samples:
        if self._g711:
            return self._g711[1](np.frombuffer(data, np.uint8))
        data = self._half_sample + data
        self._half_sample = data[len(data) // 2 * 2 :]
        return self._inbound.process(np.frombuffer(data, "<i2", len(data) // 2))

    def _give_way(self, at_ms: float) -> list[FromAgent]:
        if not interrupts(self.setup.settings):
            return []
        self._speech.abandon_response()
        if not self._speech.is_playing(at_ms):
            return []
        return [Traced(Signal(type="barge_in", at_ms=at_ms)), Clear()]

    def _end_response(self, response: dict[str, Any], at_ms: float) -> list[FromAgent]:
        self._speech.end_response(str(response.get("id")))
        calls = self._stubs.take()
        match response:
            case {"status": "failed", "status_details": {"error": dict(error)}}:
                message, names = _told(error)
                return [provider_trouble(message, names) or provider_failed(message)]
            case {"status": "failed"}:
                return [provider_failed("a response failed, with no cause given")]
            # A cancelled response announces its calls too, and no client would make them.
            case {"status": "completed"} if calls:
                events = self._stubs.answer(calls, at_ms)
                # If the caller is speaking, the end of that turn draws the next response.
                asks = self._stubs.may_go_on and not self._turns.is_open
                return [*events, Reply(_RESPOND)] if asks else events
        return []

    def _configured(self, session: dict[str, Any], at_ms: float) -> list[FromAgent]:
        self._is_configured = True
        if other := other_format(session, self._options):
            return [Refused(f"the agent uses {other}. Fix: set options.audio_format to one that it takes")]
        if config := config_of(session, at_ms):
            return [Traced(config)]
        return [Malformed("the agent's session.updated event has no valid silence_duration_ms")]

    def _judge_error(self, error: dict[str, Any], at_ms: float) -> FromAgent:
        """An error of the provider, the account or our settings says nothing about the agent."""
        message, names = _told(error)
        if trouble := provider_trouble(message, names):
            return trouble
        if error.get("event_id") == _UPDATE_ID or not (self._is_configured or self._speech.end_ms):
            fix = "check the route's options.session, its model and its Authorization header"
            return Refused(f"the agent refused the session ({message!r}). Fix: {fix}")
        return _noted("error", error, at_ms)


def _told(error: dict[str, Any]) -> tuple[str, str]:
    """Its message, and its type and code."""
    names = " ".join(str(error[name])[:100] for name in ("type", "code") if error.get(name))
    return str(error.get("message") or names)[:1000], names


def _truncate(item: Item) -> bytes:
    # Rounded down, since the server refuses a time past the end of its audio.
    where = {"item_id": item.id, "content_index": item.content_index, "audio_end_ms": int(item.length_ms)}
    return orjson.dumps({"type": "conversation.item.truncate", **where})


def _noted(kind: str, error: object, at_ms: float) -> Signalled:
    fields = error if isinstance(error, dict) else {}
    told = {name: str(fields[name])[:1000] for name in ("type", "code", "message") if fields.get(name)}
    return Signalled(at_ms, "agent", kind, told)
