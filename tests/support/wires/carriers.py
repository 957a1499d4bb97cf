from reference_agent.sessions.twilio import TwilioSession
from tests.support.stopwatch import Stopwatch
from tests.support.wires.base import Wire
from workers.protocols.twilio import Twilio


class TwilioWire(Wire):
    protocol, dialect_class, session_class, stopwatch_class = "twilio", Twilio, TwilioSession, Stopwatch


WIRES = [TwilioWire()]
