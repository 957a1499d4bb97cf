import json
from typing import ClassVar

import numpy as np

from reference_agent.sessions.pcm import PcmSession
from tests.support.stopwatch import Stopwatch
from tests.support.wires.base import Wire
from tests.support.wires.carriers import linear
from workers.protocols.pcm import Pcm


class PcmStopwatch(Stopwatch):
    def receive(self, message):
        if isinstance(message, bytes):
            return self.hear(np.frombuffer(message, "<i2")[:: self.start["rate_hz"] // 8000])
        body = json.loads(message)
        if body["type"] == "start":
            self.start = body
            return self.begin()
        return self.press() if body["type"] == "dtmf" else []

    def audio_message(self, ulaw):
        return linear(ulaw).repeat(self.start["output_rate_hz"] // 8000).astype("<i2").tobytes()

    def clear_message(self):
        return '{"type": "clear"}'


class PcmWire(Wire):
    protocol, path = "pcm", "/pcm"
    dialect_class, session_class, stopwatch_class = Pcm, PcmSession, PcmStopwatch
    garbage = ("{", '{"type": "transcript"}')


class ResampledPcmWire(PcmWire):
    name, is_variant = "pcm-48k-24k", True
    options: ClassVar = {"rate_hz": 48000, "output_rate_hz": 24000}


WIRES = [PcmWire(), ResampledPcmWire()]
