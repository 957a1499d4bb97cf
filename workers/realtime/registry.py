"""How a call is connected, for each of the audio protocols that planning accepts."""

from workers.protocols.twilio import Twilio
from workers.realtime.lines import Connect
from workers.realtime.websocket import speaking

CONNECT: dict[str, Connect] = {"twilio": speaking(Twilio)}
