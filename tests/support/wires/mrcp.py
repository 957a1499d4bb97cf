from contextlib import contextmanager
from typing import ClassVar

from tests.support.sip import sip_agent
from tests.support.speech_server import URL, InMemory, joined
from tests.support.speech_stopwatch import CHANNELS, OnSockets, SpeechStopwatch
from tests.support.wires.base import Wire
from tests.support.wires.sip import WORTH_A_RETRY
from workers.protocols.mrcp.platform import Mrcp


class MrcpWire(Wire):
    protocol, is_websocket = "mrcp", False
    dialect_class, session_class, stopwatch_class = Mrcp, InMemory, SpeechStopwatch
    shows = Wire.shows - {"clear"}
    garbage = ("MRCP/2.0 12 ", b"\xff\xff\xff")
    own_kinds: ClassVar = {
        "slow-detector": "detected-late",
        "never-stops": "played-after-barge-in",
    }

    def route(self, origin=URL, **settings):
        return {"protocol": "mrcp", "url": origin, "parameters": settings}

    def reference(self, setup, resources):
        return joined(setup, resources)

    def stopwatch(self, setup, **times):
        dialect = Mrcp(setup)
        dialect.use_channels(CHANNELS)
        # With no control calls, only an answer close to the stop shows that the audio was cut.
        return dialect, SpeechStopwatch(detect_ms=times.get("stop_ms", 300) - 100, **times)

    @contextmanager
    def live_stopwatch(self, **times):
        with sip_agent(lambda offer: OnSockets(SpeechStopwatch(**times | WORTH_A_RETRY), offer)) as url:
            yield self.route(url)


WIRES = [MrcpWire()]
