"""The agent as a Realtime server. It has no flush: the client cuts when told that speech has started."""

import hashlib
from base64 import b64decode, b64encode
from typing import Any

import numpy as np
import orjson

from presets.g711 import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from reference_agent.audio import Samples
from reference_agent.sessions.base import BadMessage, Message, parse_json
from reference_agent.sessions.in_band import InBandSession
from reference_agent.sessions.linear import Linear
from reference_agent.settings import SettingsError
from reference_agent.trace import Event

_PCM = {"type": "audio/pcm", "rate": 24000}
_G711 = {"audio/pcmu": (encode_ulaw, decode_ulaw), "audio/pcma": (encode_alaw, decode_alaw)}
# The agent may weigh a short word for this long before it takes it as speech, and keeps all of it.
_PREFIX_PADDING_MS = 1200
# With no trace to say so, a response is over once the client has had nothing to play for this long.
_IDLE_MS = 400
_MAX_ITEMS = 100


class RealtimeSession(InBandSession):
    def _prepare(self) -> None:
        self._inbound, self._outbound = Linear(24000), Linear(24000)
        self._formats: dict[str, dict[str, Any]] = {"input": _PCM, "output": _PCM}
        self._asked: dict[str, object] = {}
        self._transcription: object = None
        self._greeting_asked = False
        self._count = 0
        self._speaking: dict[str, object] | None = None
        """What names the item being spoken, in each event about it."""
        self._sent_ms: dict[str, float] = {}
        self._turn, self._turn_is_told, self._turn_start_ms = "", False, 0

    def opening(self) -> list[Message]:
        try:
            return [self._event("session.created", session=self._session())]
        except SettingsError:
            return []  # The first message meets the same error, and closes the call with it.

    def _answer(self, message: Message) -> list[Message]:
        match parse_json(message):
            case {"type": "input_audio_buffer.append", "audio": str(audio)}:
                return self._append(audio)
            case {"type": "session.update", "session": dict(session), **rest} if not self._agent:
                return self._update(session, rest.get("event_id"))
            case {"type": "conversation.item.truncate", "item_id": str(id_), "audio_end_ms": int(end_ms)}:
                if not 0 <= end_ms <= self._sent_ms.get(id_, -1):
                    return [self._error("audio_end_ms: should lie within the audio of an assistant's item")]
                where = {"item_id": id_, "content_index": 0, "audio_end_ms": end_ms}
                return [self._event("conversation.item.truncated", **where)]
            case {"type": "response.create"}:
                self._greeting_asked = True  # After a tool call the agent goes on unasked.
            case {"type": "conversation.item.create"}:
                pass
            case {"type": str(kind)}:
                return [self._error(f"{kind!a:.40} is unknown, lacks a field, or is out of order")]
            case _:
                raise BadMessage('a message must be a JSON object with a "type"')
        return []

    def _update(self, session: dict[str, Any], event_id: object) -> list[Message]:
        try:
            audio = session.get("audio", {})
            formats = {side: audio.get(side, {}).get("format", _PCM) for side in ("input", "output")}
            turns = audio.get("input", {}).get("turn_detection", {})
            known = all(each == _PCM or each["type"] in _G711 for each in formats.values())
            if not known or turns.get("type", "server_vad") != "server_vad":
                return [self._error("this server has server_vad, with pcm, pcmu or pcma", event_id)]
            asked = {"endpointing_ms": turns.get("silence_duration_ms")}
            if turns.get("interrupt_response") is False:
                asked["kill_on_barge_in"] = False
            self._defaults.overridden_by(asked)
        except SettingsError as error:
            return [self._error(str(error), event_id)]
        except (AttributeError, KeyError, TypeError):
            return [self._error("session.audio: is not as the API has it", event_id)]
        self._formats, self._asked = formats, asked
        self._transcription = audio.get("input", {}).get("transcription")
        return [self._event("session.updated", session=self._session())]

    def _session(self) -> dict[str, object]:
        settings = self._defaults.overridden_by(self._query).overridden_by(self._asked)
        turns = {
            "type": "server_vad",
            "silence_duration_ms": settings.endpointing_ms,
            "prefix_padding_ms": _PREFIX_PADDING_MS,
            "create_response": True,
            "interrupt_response": settings.kill_on_barge_in,
        }
        heard = {
            "format": self._formats["input"],
            "turn_detection": turns,
            "transcription": self._transcription,
        }
        return {"type": "realtime", "audio": {"input": heard, "output": {"format": self._formats["output"]}}}

    def _append(self, audio: str) -> list[Message]:
        try:
            data = b64decode(audio, validate=True)
        except ValueError as error:
            raise BadMessage("audio: should be base64") from error
        agent = self._agent or self._start(
            self._asked | ({} if self._greeting_asked else {"greets": False}),
            hashlib.sha256(repr(self._query).encode()).hexdigest(),
        )
        g711 = _G711.get(self._formats["input"]["type"])
        samples = g711[1](np.frombuffer(data, np.uint8)) if g711 else self._inbound.decode(data)
        messages = self._hear(agent, samples)
        if self._buffer.now_ms >= self._buffer.end_ms + _IDLE_MS:
            messages += self._end_response("completed")
        return messages

    def _cut(self) -> list[Message]:
        self._outbound = Linear(24000)
        self._begin_turn()
        return [*self._tell_turn(), *self._end_response("cancelled")]

    def _speak(self, samples: Samples) -> list[Message]:
        messages = []
        if not self._speaking:
            self._speaking, created = self._begin_response()
            self._speaking["content_index"] = 0
            self._sent_ms = dict(list(self._sent_ms.items())[-_MAX_ITEMS:])
            messages.append(created)
        item_id = str(self._speaking["item_id"])
        self._sent_ms[item_id] = self._sent_ms.get(item_id, 0) + len(samples) / 8
        g711 = _G711.get(self._formats["output"]["type"])
        coded = g711[0](samples).tobytes() if g711 else self._outbound.encode(samples)
        delta = b64encode(coded).decode()
        return [*messages, self._event("response.output_audio.delta", **self._speaking, delta=delta)]

    def _tell(self, event: Event) -> list[Message]:
        match event:
            case {"type": "speech_started"} if not self._has_cut:
                self._begin_turn()
                return self._tell_turn() if self._may_tell_turn else []
            case {"type": "speech_ended"} if self._turn_is_told or self._may_tell_turn:
                started, end_ms = self._tell_turn(), int(self._buffer.now_ms)
                stopped = self._event(
                    "input_audio_buffer.speech_stopped", item_id=self._turn, audio_end_ms=end_ms
                )
                return [*started, stopped]
            case {"type": "transcript", "final": True, "text": text} if self._transcription:
                usage = {"type": "duration", "seconds": (self._buffer.now_ms - self._turn_start_ms) / 1000}
                heard = {"item_id": self._turn, "content_index": 0, "transcript": text, "usage": usage}
                return [self._event("conversation.item.input_audio_transcription.completed", **heard)]
            case {"type": "prompt_started", "text": text} if self._speaking:
                return [
                    self._event("response.output_audio_transcript.done", **self._speaking, transcript=text)
                ]
            case {"type": "prompt_ended"}:
                return self._end_response("completed")
            case {"type": "tool_call", "name": name, "arguments": arguments}:
                where, created = self._begin_response()
                call = {"call_id": f"call_{self._count}", "name": name}
                call["arguments"] = orjson.dumps(arguments).decode()
                done = self._event("response.function_call_arguments.done", **where, **call)
                return [created, done, self._done(where["response_id"], "completed")]
        return []

    @property
    def _may_tell_turn(self) -> bool:
        """Telling it would have the client cut a prompt that the agent means to go on with."""
        return not self._buffer.playing or self._asked.get("kill_on_barge_in") is False

    def _begin_turn(self) -> None:
        self._turn, self._turn_is_told = f"turn_{self._count}", False
        self._turn_start_ms = max(0, int(self._buffer.now_ms) - _PREFIX_PADDING_MS)

    def _tell_turn(self) -> list[Message]:
        was_told, self._turn_is_told = self._turn_is_told, True
        turn = {"item_id": self._turn, "audio_start_ms": self._turn_start_ms}
        return [] if was_told else [self._event("input_audio_buffer.speech_started", **turn)]

    def _begin_response(self) -> tuple[dict[str, object], Message]:
        id_ = f"resp_{self._count}"
        where = {"response_id": id_, "item_id": f"item_{self._count}", "output_index": 0}
        return where, self._event("response.created", response={"id": id_, "status": "in_progress"})

    def _end_response(self, status: str) -> list[Message]:
        speaking, self._speaking = self._speaking, None
        if not speaking:
            return []
        return [
            self._event("response.output_audio.done", **speaking),
            self._done(speaking["response_id"], status),
        ]

    def _done(self, id_: object, status: str) -> Message:
        details = {"type": status, "reason": "turn_detected"} if status == "cancelled" else None
        return self._event("response.done", response={"id": id_, "status": status, "status_details": details})

    def _error(self, message: str, about: object = None) -> Message:
        return self._event(
            "error", error={"type": "invalid_request_error", "message": message, "event_id": about}
        )

    def _event(self, kind: str, **fields: object) -> Message:
        self._count += 1
        return orjson.dumps({"type": kind, "event_id": f"event_{self._count}", **fields}).decode()


SESSIONS = {"/v1/realtime": RealtimeSession}
