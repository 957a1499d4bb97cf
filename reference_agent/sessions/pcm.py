"""The agent's end of plain PCM, with its trace in-band."""

from collections.abc import Mapping

import orjson

from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.sessions.base import BadMessage, Message, Session, parse_json
from reference_agent.sessions.linear import Linear

_USUAL_RATE_HZ = 16000


class PcmSession(Session):
    def _answer(self, message: Message) -> list[Message]:
        if isinstance(message, bytes):
            # A caller that sends only audio can name its rates in the query.
            agent = self._agent or self._begin(self._query)
            outputs = agent.hear(self._in.decode(message))
        else:
            outputs = self._handle(parse_json(message))
        # Given a URL to post to, it does not tell everything twice.
        events = [] if self.trace_url else self.take_trace()
        return [*map(self._encode, outputs), *(orjson.dumps(event).decode() for event in events)]

    def _handle(self, message: object) -> list[Output]:
        match message, self._agent:
            case dict({"type": "start"}) as start, None:
                self._begin(start)
            case {"type": "mark", "name": str(name)}, Agent() as agent:
                agent.mark_returned(name)
            case {"type": "dtmf", "digit": str(key)}, Agent() as agent:
                return agent.key_pressed(key)
            case {"type": "stop"}, _:
                self.close("the caller hung up")
            case {"type": "start" | "mark" | "dtmf" as kind}, _:
                raise BadMessage(f"{kind}: the message lacks a field, or is out of order")
            case {"type": str()}, _:
                pass
            case _:
                raise BadMessage('a text frame must be a JSON object with a "type"')
        return []

    def _begin(self, start: Mapping[str, object]) -> Agent:
        if not isinstance(parameters := start.get("parameters", {}), dict):
            raise BadMessage("parameters: should be an object")
        rate_hz = start.get("rate_hz", _USUAL_RATE_HZ)
        self._in, self._out = Linear(rate_hz), Linear(start.get("output_rate_hz", rate_hz))
        return self._start(parameters, str(start.get("call_id", "")))

    def _encode(self, output: Output) -> Message:
        match output:
            case Audio(samples):
                return self._out.encode(samples)
            case Mark(name):
                return orjson.dumps({"type": "mark", "name": name}).decode()
            case Clear():
                return '{"type":"clear"}'


SESSIONS = {"/pcm": PcmSession}
