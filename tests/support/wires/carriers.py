"""The four carriers. Each stopwatch is written from its carrier's documents, not from our dialect."""

import base64
import json
from typing import ClassVar

import numpy as np

from presets.g711 import decode_alaw, decode_ulaw, encode_alaw
from reference_agent.sessions.carriers import ExotelSession, PlivoSession, TelnyxSession
from reference_agent.sessions.twilio import TwilioSession
from tests.support.stopwatch import Stopwatch
from tests.support.wires.base import Wire
from workers.protocols.carriers import Exotel, Plivo, Telnyx, Twilio


def linear(ulaw):
    return decode_ulaw(np.frombuffer(ulaw, np.uint8))


def _text(data):
    return base64.b64encode(data).decode()


class _CarrierStopwatch(Stopwatch):
    def receive(self, message):
        body = json.loads(message)
        if body["event"] == "start":
            self.start = body["start"]
            return self.begin()
        if body["event"] == "media":
            return self.hear(self.decode(base64.b64decode(body["media"]["payload"])))
        return self.press() if body["event"] == "dtmf" else []


class TelnyxStopwatch(_CarrierStopwatch):
    @property
    def alaw(self):
        return self.start["media_format"]["encoding"] == "PCMA"

    def decode(self, data):
        return decode_alaw(np.frombuffer(data, np.uint8)) if self.alaw else linear(data)

    def audio_message(self, ulaw):
        data = encode_alaw(linear(ulaw)).tobytes() if self.alaw else ulaw
        return json.dumps({"event": "media", "media": {"payload": _text(data)}})

    def clear_message(self):
        return '{"event": "clear"}'


class PlivoStopwatch(_CarrierStopwatch):
    def decode(self, data):
        return linear(data)

    def audio_message(self, ulaw):
        media = {"contentType": "audio/x-mulaw", "sampleRate": 8000, "payload": _text(ulaw)}
        return json.dumps({"event": "playAudio", "media": media})

    def clear_message(self):
        return json.dumps({"event": "clearAudio", "streamId": self.start["streamId"]})


class ExotelStopwatch(_CarrierStopwatch):
    @property
    def factor(self):
        return int(self.start["media_format"]["sample_rate"]) // 8000

    def decode(self, data):
        return np.frombuffer(data, "<i2")[:: self.factor]

    def audio_message(self, ulaw):
        media = {"payload": _text(linear(ulaw).repeat(self.factor).astype("<i2").tobytes())}
        return json.dumps({"event": "media", "stream_sid": self.start["stream_sid"], "media": media})

    def clear_message(self):
        return json.dumps({"event": "clear", "stream_sid": self.start["stream_sid"]})


class TwilioWire(Wire):
    protocol, dialect_class, session_class, stopwatch_class = "twilio", Twilio, TwilioSession, Stopwatch


class TelnyxWire(Wire):
    protocol, path = "telnyx", "/telnyx"
    dialect_class, session_class, stopwatch_class = Telnyx, TelnyxSession, TelnyxStopwatch


class AlawTelnyxWire(TelnyxWire):
    name, is_variant = "telnyx-alaw", True
    options: ClassVar = {"codec": "g711-alaw"}


class PlivoWire(Wire):
    protocol, path = "plivo", "/plivo"
    dialect_class, session_class, stopwatch_class = Plivo, PlivoSession, PlivoStopwatch


class ExotelWire(Wire):
    protocol, path, takes_parameters = "exotel", "/exotel", False
    dialect_class, session_class, stopwatch_class = Exotel, ExotelSession, ExotelStopwatch


class WideExotelWire(ExotelWire):
    name, is_variant = "exotel-16k", True
    options: ClassVar = {"rate_hz": 16000}


WIRES = [TwilioWire(), TelnyxWire(), AlawTelnyxWire(), PlivoWire(), ExotelWire(), WideExotelWire()]
