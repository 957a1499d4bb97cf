"""The agent's end of a Twilio Media Stream, which the other carriers vary."""

from base64 import b64decode, b64encode
from collections.abc import Mapping

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from reference_agent.audio import Samples
from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.sessions.base import BadMessage, Message, Session, parse_json

Body = dict[str, object]


class TwilioSession(Session):
    _stream_id = ""

    def _answer(self, message: Message) -> list[Message]:
        outputs = self._handle(parse_json(message))
        return [orjson.dumps(self._body(output)).decode() for output in outputs]

    def _handle(self, message: object) -> list[Output]:
        match message, self._agent:
            case {"event": "media", "media": {"payload": str(payload)}}, Agent() as agent:
                try:
                    samples = self._decode(b64decode(payload, validate=True))
                except ValueError as error:
                    raise BadMessage("media.payload: should be base64 of whole samples") from error
                return agent.hear(samples)
            case {"event": "mark", "mark": {"name": str(name)}}, Agent() as agent:
                agent.mark_returned(name)
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}, Agent() as agent:
                return agent.key_pressed(key)
            case dict({"event": "start", "start": dict()}) as start, None:
                self._begin(*self._read_start(start))
            case {"event": "stop"}, _:
                self.close("the caller hung up")
            case {"event": "start" | "media" | "mark" | "dtmf" as event}, _:
                raise BadMessage(f"{event}: the message lacks a field, or is out of order")
            case {"event": str()}, _:
                pass  # "connected", or an event that the carrier has added since.
            case _:
                raise BadMessage('a message must be a JSON object with an "event"')
        return []

    def _begin(self, stream_id: object, call_id: object, parameters: object) -> None:
        if not isinstance(stream_id, str):
            raise BadMessage("start: the message lacks the stream's id")
        if not isinstance(parameters := parameters or {}, dict):
            raise BadMessage("start: the custom parameters should be an object")
        self._start(parameters, str(call_id or stream_id))
        self._stream_id = stream_id

    def _read_start(self, message: Mapping[str, Body]) -> tuple[object, object, object]:
        """The stream's id, the call's id and its parameters."""
        start = message["start"]
        return start.get("streamSid"), start.get("callSid"), start.get("customParameters")

    def _decode(self, data: bytes) -> Samples:
        return decode_ulaw(np.frombuffer(data, np.uint8))

    def _payload(self, samples: Samples) -> str:
        return b64encode(encode_ulaw(samples).tobytes()).decode()

    def _envelope(self) -> Body:
        return {"streamSid": self._stream_id}

    def _body(self, output: Output) -> Body:
        body: Body
        match output:
            case Audio(samples):
                body = {"event": "media", "media": {"payload": self._payload(samples)}}
            case Mark(name):
                body = {"event": "mark", "mark": {"name": name}}
            case Clear():
                body = {"event": "clear"}
        return body | self._envelope()


SESSIONS = {"/ws": TwilioSession}
