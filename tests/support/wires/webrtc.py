from contextlib import contextmanager

from reference_agent.sessions.webrtc import Data, LiveKitSession, WebRtcSession
from tests.support.webrtc import OpusStopwatch, answering, in_a_thread, working
from tests.support.wires.base import Wire
from tests.support.wires.sip import WORTH_A_RETRY
from workers.protocols.livekit import LiveKit
from workers.protocols.webrtc import WebRtc


class Ticked(WebRtcSession):
    def tick(self, now_ms):
        return super().tick()


class WebRtcWire(Wire):
    protocol, path, is_websocket = "webrtc", "/api/offer", False
    dialect_class, session_class, stopwatch_class = WebRtc, Ticked, OpusStopwatch
    shows = Wire.shows - {"clear"}
    serve = staticmethod(answering)

    def route(self, origin="http://agent", **settings):
        return super().route(origin, **settings)

    def reference(self, setup, resources):
        return self.dialect_class(setup), self.session_class(resources, None, setup.route.parameters)

    @contextmanager
    def live_stopwatch(self, **times):
        with in_a_thread(self.serve(lambda settings: OpusStopwatch(**times | WORTH_A_RETRY))) as origin:
            yield self.route(origin)


# On virtual time a call's second channel holds text, so LiveKit's protobuf crosses it in hexadecimal.


class HexDialect(LiveKit):
    def key(self, key):
        return [each.hex().encode() for each in super().key(key)]

    def receive(self, message, at_ms, *, is_text):
        return super().receive(
            bytes.fromhex(message.decode()) if is_text else message, at_ms, is_text=is_text
        )


class InHex:
    def receive(self, message):
        answers = super().receive(Data.fromhex(message) if isinstance(message, str) else message)
        return [each.hex() if isinstance(each, Data) else each for each in answers]


class HexSession(InHex, LiveKitSession):
    def tick(self, now_ms):
        return super().tick()


class HexStopwatch(InHex, OpusStopwatch):
    pass


class LiveKitWire(WebRtcWire):
    protocol, path = "livekit", ""
    dialect_class, session_class, stopwatch_class = HexDialect, HexSession, HexStopwatch
    serve = staticmethod(working)

    def route(self, origin="ws://127.0.0.1:7880", **settings):
        return super().route(origin, **settings)


WIRES = [WebRtcWire(), LiveKitWire()]
