"""The agent's end of a Twilio Media Stream, with no I/O."""

from base64 import b64decode, b64encode
from collections.abc import Mapping

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from reference_agent.audio import Samples
from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, SettingsError
from reference_agent.trace import Event

NORMAL_CLOSURE = 1000
POLICY_VIOLATION = 1008


class TwilioSession:
    """One call. Once `closed` holds a reason, close the socket with it and with `close_code`."""

    def __init__(self, resources: Resources, defaults: CallSettings | None = None) -> None:
        self.closed: str | None = None
        self.close_code = NORMAL_CLOSURE
        self.trace_url: str | None = None
        self._resources = resources
        self._defaults = defaults or CallSettings()
        self._agent: Agent | None = None
        self._stream_sid = ""

    def receive(self, message: str | bytes) -> list[str]:
        """Take one message from the carrier, and give those to send back at once."""
        if self.closed:
            return []
        try:
            outputs = self._handle(_parse(message))
        except _BadMessage as error:
            self.close(str(error), POLICY_VIOLATION)
            return []
        if self._agent and self._agent.hung_up:
            self.close("the agent hung up")
        return [self._encode(output) for output in outputs]

    def take_trace(self) -> list[Event]:
        """The agent's events since it was last asked."""
        return self._agent.take_trace() if self._agent else []

    def close(self, reason: str, code: int = NORMAL_CLOSURE) -> None:
        """End the call and free what it holds. The first reason stands."""
        if not self.closed:
            self.closed, self.close_code = reason, code
        if self._agent:
            self._agent.hang_up()

    def _handle(self, message: object) -> list[Output]:
        match message, self._agent:
            case {"event": "media", "media": {"payload": str(payload)}}, Agent() as agent:
                return agent.hear(_decode_audio(payload))
            case {"event": "mark", "mark": {"name": str(name)}}, Agent() as agent:
                agent.mark_returned(name)
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}, Agent() as agent:
                return agent.key_pressed(key)
            case {"event": "start", "start": {"streamSid": str()} as start}, None:
                self._start(start)
            case {"event": "stop"}, _:
                self.close("the caller hung up")
            case {"event": "start" | "media" | "mark" | "dtmf" as event}, _:
                raise _BadMessage(f"{event}: the message lacks a field, or is out of order")
            case {"event": str()}, _:
                pass  # "connected", or an event that the carrier has added since.
            case _:
                raise _BadMessage('a message must be a JSON object with an "event"')
        return []

    def _start(self, start: Mapping[str, object]) -> None:
        parameters = start.get("customParameters") or {}
        if not isinstance(parameters, dict):
            raise _BadMessage("customParameters: should be an object")
        try:
            settings = self._defaults.overridden_by(parameters)
            call_id = str(start.get("callSid", start["streamSid"]))
            self._agent = Agent(self._resources, settings, call_id=call_id)
        except SettingsError as error:
            raise _BadMessage(str(error)) from error
        self.trace_url = settings.trace_url
        self._stream_sid = str(start["streamSid"])

    def _encode(self, output: Output) -> str:
        body: dict[str, object]
        match output:
            case Audio(samples):
                body = {
                    "event": "media",
                    "media": {"payload": b64encode(encode_ulaw(samples).tobytes()).decode()},
                }
            case Mark(name):
                body = {"event": "mark", "mark": {"name": name}}
            case Clear():
                body = {"event": "clear"}
        return orjson.dumps(body | {"streamSid": self._stream_sid}).decode()


class _BadMessage(Exception):
    pass


def _parse(message: str | bytes) -> object:
    try:
        return orjson.loads(message)
    except orjson.JSONDecodeError as error:
        raise _BadMessage("a message is not JSON") from error


def _decode_audio(payload: str) -> Samples:
    try:
        return decode_ulaw(np.frombuffer(b64decode(payload, validate=True), np.uint8))
    except ValueError as error:
        raise _BadMessage("media.payload: should be base64") from error
