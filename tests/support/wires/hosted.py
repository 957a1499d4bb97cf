import base64
import json
from functools import cache

import numpy as np

from orchestrator.plan.protocols.sip import CallerOptions
from reference_agent.platforms import retell_settings, vapi_settings
from reference_agent.sessions.hosted import ElevenLabsSession, RegisteredCall, RetellSession, VapiSession
from reference_agent.sip.answering import Offer, read
from tests.support.platform_api import start_api
from tests.support.stopwatch import Stopwatch
from tests.support.wires.base import Wire
from tests.support.wires.carriers import linear
from tests.support.wires.sip import SipWire
from workers.protocols.hosted import elevenlabs, retell, vapi
from workers.protocols.sip.requests import Requests
from workers.protocols.sip.signalling import Negotiation


class ElevenLabsStopwatch(Stopwatch):
    def receive(self, message):
        body = json.loads(message)
        if "user_audio_chunk" in body:
            return self.hear(np.frombuffer(base64.b64decode(body["user_audio_chunk"]), "<i2")[::2])
        event = {"user_input_audio_format": "pcm_16000", "agent_output_audio_format": "ulaw_8000"}
        start = {"type": "conversation_initiation_metadata", "conversation_initiation_metadata_event": event}
        return [json.dumps(start), *self.begin()]

    def audio_message(self, ulaw):
        event = {"audio_base_64": base64.b64encode(ulaw).decode(), "event_id": self._turns + 1}
        return json.dumps({"type": "audio", "audio_event": event})

    def clear_message(self):
        return json.dumps({"type": "interruption", "interruption_event": {"event_id": self._turns + 1}})


class ElevenLabsWire(Wire):
    protocol, path = "elevenlabs", "/v1/convai/conversation"
    dialect_class, session_class = elevenlabs.ElevenLabs, ElevenLabsSession
    stopwatch_class = ElevenLabsStopwatch
    shows = Wire.shows - {"keys"}
    garbage = ("{", b"\xff\xff", '{"type": "audio"}')


class VapiStopwatch(Stopwatch):
    def opening(self):
        return self.begin()

    def receive(self, message):
        return self.hear(np.frombuffer(message, "<i2")[::2]) if isinstance(message, bytes) else []

    def audio_message(self, ulaw):
        return linear(ulaw).repeat(2).astype("<i2").tobytes()

    def clear_message(self):
        return '{"type": "user-interrupted"}'


@cache
def _api():
    """Vapi's and Retell's at once. It takes an assistant's id for the address of its stream."""

    def answer(asked):
        stream = {"websocketCallUrl": (asked.body or {}).get("assistantId")}
        return (201, {"call_id": "call_1", "transport": stream}) if asked.body else (404, {})

    return start_api(answer).url


def _apart_from(native, settings):
    """These must reach the agent by the platform's own fields."""
    return {name: value for name, value in settings.items() if name not in native}


class VapiWire(Wire):
    protocol = "vapi"
    dialect_class, session_class, stopwatch_class = vapi.Vapi, VapiSession, VapiStopwatch
    shows = Wire.shows - {"keys"}
    garbage = ("{", "[]")

    def route(self, origin="ws://agent", **settings):
        options, parameters = {"assistant_id": origin}, _apart_from(["endpointing_ms"], settings)
        return {"protocol": "vapi", "url": _api(), "options": options, "parameters": parameters}

    def reference(self, setup, resources):
        query = vapi_settings(vapi.opening_request(setup).body)
        return vapi.Vapi(setup), self.session_class(resources, None, query)


class Monitored(RetellSession):
    def tick(self, now_ms):
        packets, told = super().tick(), self._call.told
        return [*packets, *filter(None, (told.get_nowait() for _ in range(told.qsize())))]


class RetellWire(SipWire):
    protocol, dialect_class, session_class = "retell", retell.Retell, Monitored

    def route(self, origin="sip:agent@127.0.0.1", **settings):
        options = {"agent_id": "a", "sip_url": origin.replace("agent@", "")}
        options |= {"stt_provider": "deepgram"} if "endpointing_ms" in settings else {}
        parameters = _apart_from(["endpointing_ms", "bargein"], settings)
        return {"protocol": "retell", "url": _api(), "options": options, "parameters": parameters}

    def reference(self, setup, resources):
        dialect, call = (
            retell.Retell(setup),
            RegisteredCall(retell_settings(retell.opening_request(setup).body)),
        )
        media = Negotiation(dialect, (), "127.0.0.1", 4000, 1)
        route = setup.route.model_copy(update={"url": "sip:call_1@127.0.0.1", "parameters": {}})
        requests = Requests(route, CallerOptions(), "127.0.0.1", 5060, setup.id)
        offer = Offer(read(bytes(requests.invite(media.offer()))), "127.0.0.1")
        session = self.session_class(resources, None, offer, call)
        media.take(offer.answered_by(session, 4002).encode())
        return dialect, session


WIRES = [ElevenLabsWire(), VapiWire(), RetellWire()]
