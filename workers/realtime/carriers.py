"""How each carrier's call is connected."""

from time import time

from workers.protocols.exotel import Exotel
from workers.protocols.plivo import Plivo
from workers.protocols.telnyx import Telnyx
from workers.realtime.connection import Connect
from workers.realtime.twilio import connect_twilio
from workers.realtime.websocket import speaking

CARRIERS: dict[str, Connect] = {
    "twilio": connect_twilio,
    "telnyx": speaking(Telnyx),
    "plivo": speaking(lambda setup: Plivo(setup, start_unix_ms=round(time() * 1000))),
    "exotel": speaking(Exotel),
}
