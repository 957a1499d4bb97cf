import base64
import json

import numpy as np

from presets.g711 import decode_ulaw
from reference_agent.sessions.openai_realtime import RealtimeSession
from reference_agent.sessions.pipecat import Frame, PipecatSession
from tests.support.stopwatch import Stopwatch
from tests.support.wires.base import Wire
from workers.protocols.openai_realtime import OpenAIRealtime
from workers.protocols.pipecat import Pipecat


def _at_24_khz(ulaw):
    """Each sample three times, which moves no edge."""
    return decode_ulaw(np.frombuffer(ulaw, np.uint8)).repeat(3).astype("<i2").tobytes()


class PipecatStopwatch(Stopwatch):
    def receive(self, message):
        frame = Frame.FromString(message)
        if frame.HasField("audio"):
            return self.hear(np.frombuffer(frame.audio.audio, "<i2")[:: frame.audio.sample_rate // 8000])
        return {"client-ready": self.begin, "dtmf": self.press}[json.loads(frame.message.data)["type"]]()

    def audio_message(self, ulaw):
        audio = {"audio": _at_24_khz(ulaw), "sample_rate": 24000, "num_channels": 1}
        return Frame(audio=audio).SerializeToString()

    def clear_message(self):
        return Frame(interruption={}).SerializeToString()


class RealtimeStopwatch(Stopwatch):
    def receive(self, message):
        body = json.loads(message)
        if body["type"] == "input_audio_buffer.append":
            return self.hear(np.frombuffer(base64.b64decode(body["audio"]), "<i2")[::3])
        return self.begin() if body["type"] == "session.update" else []

    def audio_message(self, ulaw):
        ids = {"response_id": f"resp_{self._turns}", "item_id": f"item_{self._turns}", "content_index": 0}
        delta = base64.b64encode(_at_24_khz(ulaw)).decode()
        return json.dumps({"type": "response.output_audio.delta", **ids, "delta": delta})

    def clear_message(self):
        return json.dumps({"type": "input_audio_buffer.speech_started", "item_id": "turn"})


class PipecatWire(Wire):
    protocol, path, takes_parameters = "pipecat", "/pipecat", False
    dialect_class, session_class, stopwatch_class = Pipecat, PipecatSession, PipecatStopwatch


class RealtimeWire(Wire):
    protocol, path, takes_parameters = "openai-realtime", "/v1/realtime", False
    dialect_class, session_class, stopwatch_class = OpenAIRealtime, RealtimeSession, RealtimeStopwatch
    shows = frozenset({"clear", "words"})


WIRES = [PipecatWire(), RealtimeWire()]
