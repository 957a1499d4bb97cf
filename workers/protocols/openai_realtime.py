"""OpenAI's Realtime API over WebSocket, from the client's side."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import JsonValue, ValidationError

from orchestrator.plan.protocols.openai_realtime import RealtimeOptions
from orchestrator.spec import AgentSettings
from presets.g711 import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from presets.model import FRAME_MS
from scenarios.record.recording import Cleared, Samples, Signalled
from scenarios.record.trace import Config, PromptEnded, PromptStarted, Signal, TraceEvent, Transcript
from workers.protocols.base import (
    Audio,
    Clear,
    Dialect,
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
from workers.protocols.resampling import Resampler

# The session that a call asks for, and what the server says that it got.

PCM_HZ = 24000
TRANSCRIBER = "gpt-transcribe"


def interrupts(settings: AgentSettings) -> bool:
    return settings.bargein is not False and settings.kill_on_barge_in is not False


def session_for(options: RealtimeOptions, settings: AgentSettings) -> dict[str, Any]:
    session: dict[str, Any] = {"type": "realtime", **deepcopy(options.session)}
    if options.instructions is not None:
        session["instructions"] = options.instructions
    audio, rate = session.setdefault("audio", {}), {"rate": PCM_HZ} if options.audio_format == "pcm" else {}
    for direction in ("input", "output"):
        audio.setdefault(direction, {})["format"] = {"type": f"audio/{options.audio_format}", **rate}
    audio["input"].setdefault("transcription", {"model": TRANSCRIBER})
    turns = audio["input"].setdefault("turn_detection", {})
    turns.setdefault("type", "server_vad")
    turns |= {"create_response": True, "interrupt_response": interrupts(settings)}
    if settings.endpointing_ms is not None:
        turns["silence_duration_ms"] = settings.endpointing_ms
    return session


def other_format(session: object, options: RealtimeOptions) -> str | None:
    """A format in force that is not the one asked for, and would turn the call to noise."""
    for direction in ("input", "output"):
        kind, rate_hz = (_at(session, "audio", direction, "format", name) for name in ("type", "rate"))
        if kind not in (None, f"audio/{options.audio_format}"):
            return f"{kind!s:.40} for {direction}"
        if options.audio_format == "pcm" and rate_hz not in (None, PCM_HZ):
            return f"{rate_hz!s:.40} Hz for {direction}"
    return None


def config_of(session: object, at_ms: float) -> Config | None:
    """None if the server's values make no sense."""
    turns = _at(session, "audio", "input", "turn_detection")
    more = {
        "model": _at(session, "model"),
        "turn_detection": _at(turns, "type"),
        **{name: _at(turns, name) for name in ("interrupt_response", "threshold", "eagerness")},
    }
    known = {
        "at_ms": at_ms,
        "bargeintype": "speech" if turns else None,
        "supported_bargeintypes": ["speech"],
        "endpointing_ms": _at(turns, "silence_duration_ms"),
    }
    try:
        return Config.model_validate(
            known | {name: value for name, value in more.items() if isinstance(value, str | int | float)}
        )
    except ValidationError:
        return None


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


# The agent's spoken items: where each lies in our playback buffer, and how much of it was heard.

MAX_ITEMS = 500
MAX_ID_CHARS = 200
MAX_TEXT_CHARS = 1_000_000


@dataclass
class Item:
    id: str
    response_id: str
    content_index: int = 0
    start_ms: float | None = None
    end_ms: float = 0
    length_ms: float = 0
    """Of its audio that has played or is queued."""
    text: str | None = None
    is_complete: bool = False
    is_cut: bool = False


class Speech:
    def __init__(self) -> None:
        self.end_ms = 0.0
        """When the buffer runs out."""
        self._items: dict[str, Item] = {}
        self._cut_responses: set[str] = set()
        self._open_response: str | None = None
        self._text_chars = 0

    def item(self, id_: str, response_id: str) -> Item:
        """Raises ValueError past the limits."""
        if id_ not in self._items:
            if len(self._items) >= MAX_ITEMS or max(len(id_), len(response_id)) > MAX_ID_CHARS:
                raise ValueError(f"over {MAX_ITEMS} spoken items, or an id of over {MAX_ID_CHARS} characters")
            self._items[id_] = Item(id_, response_id)
        return self._items[id_]

    def begin_response(self, id_: str) -> None:
        self._open_response = id_[:MAX_ID_CHARS]

    def end_response(self, id_: str) -> None:
        if id_ == self._open_response:
            self._open_response = None
        for item in self._items.values():
            item.is_complete |= item.response_id == id_

    def is_late(self, item: Item) -> bool:
        """Whether it belongs to a response that the caller has cut."""
        return item.is_cut or item.response_id in self._cut_responses

    def queue(self, item: Item, length_ms: float, at_ms: float) -> None:
        from_ms = max(self.end_ms, at_ms)
        item.start_ms = from_ms if item.start_ms is None else item.start_ms
        item.length_ms += length_ms
        item.end_ms = self.end_ms = from_ms + length_ms

    def write(self, item: Item, text: str) -> None:
        """The text of a cancelled item stops where generation did, and must not pass for all of it."""
        self._text_chars += len(text)
        if not self.is_late(item) and self._text_chars <= MAX_TEXT_CHARS:
            item.text = text

    def is_playing(self, at_ms: float) -> bool:
        """True too while the buffer waits for more of an item."""
        return any(self._unfinished(at_ms))

    def abandon_response(self) -> None:
        """The server cancels it, but some of its audio may be on the way."""
        if self._open_response is not None and len(self._cut_responses) < MAX_ITEMS:
            self._cut_responses.add(self._open_response)

    def cut(self, cleared: Cleared) -> list[Item]:
        """Takes what was dropped off the items at the buffer's end, and gives those that need truncating."""
        items = sorted(self._unfinished(cleared.at_ms), key=lambda item: item.end_ms, reverse=True)
        dropped_ms = cleared.dropped_ms
        for item in items:
            lost_ms = min(item.length_ms, dropped_ms)
            dropped_ms -= lost_ms
            item.length_ms -= lost_ms
            item.end_ms, item.is_cut = cleared.at_ms, True
        self.end_ms = min(self.end_ms, cleared.at_ms)
        return items[::-1]

    def prompts(self, end_ms: float) -> Iterator[TraceEvent]:
        """Each item that began to play before the call's end, at the times when it did."""
        for item in self._items.values():
            if item.start_ms is not None and item.start_ms < end_ms and item.length_ms >= 1:
                yield PromptStarted(at_ms=item.start_ms, id=item.id, text=item.text)
                if (item.is_cut or item.is_complete) and item.end_ms <= end_ms:
                    yield PromptEnded(at_ms=item.end_ms, id=item.id, interrupted=item.is_cut)

    def _unfinished(self, at_ms: float) -> Iterator[Item]:
        for item in self._items.values():
            if (
                item.start_ms is not None
                and not item.is_cut
                and (item.end_ms > at_ms or not item.is_complete)
            ):
                yield item


# Answers the model's tool calls, which a Realtime client must do. No tool is run.

USUAL_RESULT = {"status": "ok"}
MAX_ROUNDS = 8
"""In one turn. A model that calls tools in a loop would run up a bill."""
MAX_PENDING_CHARS = 1_000_000
_CALL_COST_CHARS = 1000


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Stubs:
    def __init__(self, results: Mapping[str, JsonValue]) -> None:
        self._results = results
        self._pending: list[Call] = []
        self._pending_chars = self._rounds = 0

    @property
    def may_go_on(self) -> bool:
        return self._rounds <= MAX_ROUNDS

    def begin_turn(self) -> None:
        self._rounds = 0

    def note(self, id_: str, name: str, arguments: str) -> None:
        """Raises ValueError past the limit."""
        self._pending_chars += len(id_) + len(name) + len(arguments) + _CALL_COST_CHARS
        if self._pending_chars > MAX_PENDING_CHARS:
            raise ValueError("one response has too many tool calls, or too long ones")
        self._pending.append(Call(id_, name, arguments))

    def take(self) -> list[Call]:
        calls, self._pending, self._pending_chars = self._pending, [], 0
        return calls

    def answer(self, calls: list[Call], at_ms: float) -> list[FromAgent]:
        self._rounds += 1
        events: list[FromAgent] = []
        for call in calls:
            result = self._results.get(call.name, USUAL_RESULT)
            output = result if isinstance(result, str) else orjson.dumps(result).decode()
            item = {"type": "function_call_output", "call_id": call.id, "output": output}
            events.append(Traced(tool_call(at_ms, call.name, _parsed(call.arguments))))
            events.append(Reply(orjson.dumps({"type": "conversation.item.create", "item": item})))
        return events


def _parsed(arguments: str) -> object:
    try:
        return orjson.loads(arguments)
    except ValueError:
        return arguments  # A model may write broken JSON, and that is what it asked for.


# The caller's turns, as the server's voice detector tells them.

_MAX_ID_CHARS = 200


class Turns:
    def __init__(self) -> None:
        self.is_open = False
        self._from_ms: int | None = None
        self._ended: dict[str, tuple[float, int | None]] = {}

    def start(self, event: Mapping[str, object], at_ms: float) -> Signal:
        self.is_open, self._from_ms = True, _time(event.get("audio_start_ms"), at_ms)
        return Signal(type="speech_started", at_ms=at_ms)

    def stop(self, event: Mapping[str, object], at_ms: float) -> Signal:
        """The model is given the audio between the two times, whatever the transcript makes of it."""
        from_ms, self._from_ms, self.is_open = self._from_ms, None, False
        self._ended[_item(event)] = at_ms, from_ms
        span = {"audio_from_ms": from_ms, "audio_to_ms": _time(event.get("audio_end_ms"), at_ms)}
        return Signal.model_validate({"type": "speech_ended", "at_ms": at_ms, **span})

    def transcript(self, event: Mapping[str, object], text: str, at_ms: float) -> Transcript:
        """It may come after the reply, or in a later turn. It is timed as when the model had the words."""
        ended_ms, from_ms = self._ended.get(_item(event), (at_ms, None))
        return Transcript(at_ms=ended_ms, text=text, start_ms=from_ms)


def _item(event: Mapping[str, object]) -> str:
    return str(event.get("item_id"))[:_MAX_ID_CHARS]


def _time(value: object, at_ms: float) -> int | None:
    """The server cannot have heard audio that is still to be sent."""
    return value if type(value) is int and 0 <= value <= at_ms + 1000 else None


# The server sends its reply ahead of time. Playing and cutting it is the client's job, and so ours.

_G711 = {"pcmu": (encode_ulaw, decode_ulaw), "pcma": (encode_alaw, decode_alaw)}
_APPEND = b'{"type":"input_audio_buffer.append","audio":"%s"}'
_RESPOND = b'{"type":"response.create"}'
_UPDATE_ID = "talkover-session"


class OpenAIRealtime(Dialect):
    parameters_in_query = True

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


OVER_WEBSOCKET = {"openai-realtime": OpenAIRealtime}
