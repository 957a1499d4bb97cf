"""The agent's end of Telnyx, Plivo and Exotel, as they differ from Twilio."""

from base64 import b64encode
from collections.abc import Mapping

import numpy as np

from presets.g711 import decode_alaw, encode_alaw
from reference_agent.audio import RATE_HZ, Samples
from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.sessions.linear import Linear
from reference_agent.sessions.twilio import Body, TwilioSession


def _media_format(start: Body) -> Body:
    return found if isinstance(found := start.get("media_format"), dict) else {}


class TelnyxSession(TwilioSession):
    _alaw = False

    def _read_start(self, message: Mapping[str, Body]) -> tuple[object, object, object]:
        start = message["start"]
        self._alaw = _media_format(start).get("encoding") == "PCMA"
        return message.get("stream_id"), start.get("call_control_id"), start.get("custom_parameters")

    def _decode(self, data: bytes) -> Samples:
        return decode_alaw(np.frombuffer(data, np.uint8)) if self._alaw else super()._decode(data)

    def _payload(self, samples: Samples) -> str:
        return b64encode(encode_alaw(samples).tobytes()).decode() if self._alaw else super()._payload(samples)

    def _envelope(self) -> Body:
        return {}


class PlivoSession(TwilioSession):
    def _handle(self, message: object) -> list[Output]:
        match message, self._agent:
            case {"event": "playedStream", "name": str(name)}, Agent() as agent:
                agent.mark_returned(name)
                return []
        return super()._handle(message)

    def _read_start(self, message: Mapping[str, Body]) -> tuple[object, object, object]:
        pairs = (pair.partition("=") for pair in str(message.get("extra_headers", "")).split(";"))
        start = message["start"]
        return start.get("streamId"), start.get("callId"), {name: value for name, _, value in pairs}

    def _body(self, output: Output) -> Body:
        match output:
            case Audio(samples):
                media = {"contentType": "audio/x-mulaw", "sampleRate": RATE_HZ}
                return {"event": "playAudio", "media": media | {"payload": self._payload(samples)}}
            case Mark(name):
                return {"event": "checkpoint", "streamId": self._stream_id, "name": name}
            case Clear():
                return {"event": "clearAudio", "streamId": self._stream_id}


class ExotelSession(TwilioSession):
    def _read_start(self, message: Mapping[str, Body]) -> tuple[object, object, object]:
        start = message["start"]
        rate_hz = _media_format(start).get("sample_rate", RATE_HZ)
        self._in, self._out = Linear(rate_hz), Linear(rate_hz)
        return start.get("stream_sid"), start.get("call_sid"), start.get("custom_parameters")

    def _decode(self, data: bytes) -> Samples:
        return self._in.decode(data)

    def _payload(self, samples: Samples) -> str:
        return b64encode(self._out.encode(samples)).decode()

    def _envelope(self) -> Body:
        return {"stream_sid": self._stream_id}


SESSIONS = {"/telnyx": TelnyxSession, "/plivo": PlivoSession, "/exotel": ExotelSession}
