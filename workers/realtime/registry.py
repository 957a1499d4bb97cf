"""How a call is connected, for each of the audio protocols that planning accepts."""

from workers.protocols.openai_realtime import OpenAIRealtime
from workers.protocols.pcm import Pcm
from workers.protocols.pipecat import Pipecat
from workers.realtime import mrcp, sip
from workers.realtime.carriers import CARRIERS
from workers.realtime.connection import Connect
from workers.realtime.websocket import speaking

CONNECT: dict[str, Connect] = {
    **CARRIERS,
    "pipecat": speaking(Pipecat, parameters_in_query=True),
    "openai-realtime": speaking(OpenAIRealtime, parameters_in_query=True),
    "pcm": speaking(Pcm),
    "sip": sip.connect,
    "mrcp": mrcp.connect,
}
