from contextlib import contextmanager
from typing import ClassVar

from orchestrator.plan.protocols.sip import CallerOptions
from reference_agent.sessions.sip import SipSession
from reference_agent.sip.answering import Offer, read
from tests.support.sip import Answering, RtpStopwatch, sip_agent
from tests.support.stopwatch import utterance
from tests.support.wires.base import Wire
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.requests import Requests
from workers.protocols.sip.signalling import Negotiation

# On a busy machine a stop can fall in late RTP, and the caller then cuts into a reply.
WORTH_A_RETRY = {"replies": (utterance((3000,), seed=1),)}


class Ticked(SipSession):
    def tick(self, now_ms):
        return super().tick()


class SipWire(Wire):
    protocol, is_websocket = "sip", False
    dialect_class, session_class, stopwatch_class = Rtp, Ticked, RtpStopwatch
    shows = Wire.shows - {"clear"}
    garbage = (b"\x80\x00\x01", b"\xff\xff\xff")

    def route(self, origin="sip:agent@127.0.0.1", **settings):
        return {"protocol": "sip", "url": origin, "options": self.options, "parameters": settings}

    def reference(self, setup, resources):
        """The settings and the codec reach the agent in a real INVITE, and its answer is taken."""
        dialect = Rtp(setup)
        media = Negotiation(dialect, (), "127.0.0.1", 4000, 1)
        requests = Requests(setup.route, CallerOptions(**setup.route.options), "127.0.0.1", 5060, setup.id)
        offer = Offer(read(bytes(requests.invite(media.offer()))), "127.0.0.1")
        session = Ticked(resources, None, offer)
        media.take(offer.answered_by(session, 4002).encode())
        return dialect, session

    @contextmanager
    def live_stopwatch(self, **times):
        with sip_agent(lambda offer: Answering(RtpStopwatch(**times | WORTH_A_RETRY), offer)) as url:
            yield self.route(url)


class AlawWire(SipWire):
    name, is_variant, stopwatch_class = "sip-alaw", True, None
    options: ClassVar = {"codec": "g711-alaw"}


class G722Wire(AlawWire):
    name = "sip-g722"
    options: ClassVar = {"codec": "g722"}


WIRES = [SipWire(), AlawWire(), G722Wire()]
