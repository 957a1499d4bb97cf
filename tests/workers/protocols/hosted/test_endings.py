"""Who ended a hosted call: its agent, or the platform. Each reason is one that the platform's SDK lists."""

import asyncio
import json
from contextlib import suppress

import pytest
from aiohttp import web

from reference_agent.sip.answering import read, write
from tests.support.conformance import order, place_here
from workers.realtime.messages import Failed, Finished

# Each with what the error must say, or None for the agent's own hang-up.
ENDINGS = [
    ("elevenlabs", "1000", None),
    ("elevenlabs", "1011", "close code 1011"),
    ("elevenlabs", "lost", "the connection was lost"),
    ("vapi", "1000", None),
    ("vapi", "1012", "close code 1012"),
    ("vapi", "assistant-said-end-call-phrase", None),
    ("vapi", "silence-timed-out", None),
    ("vapi", "worker-shutdown", "worker-shutdown"),
    ("vapi", "assistant-not-valid", "assistant-not-valid"),
    ("vapi", "call.start.error-subscription-concurrency-limit-reached", "too many calls"),
    ("retell", "agent_hangup", None),
    ("retell", "credit_exhausted", "credit_exhausted"),
    ("retell", "error_no_audio_received", "error_no_audio_received"),
    ("retell", "no_concurrency_fallback", "too many calls"),
]
FORMATS = {"user_input_audio_format": "pcm_16000", "agent_output_audio_format": "pcm_16000"}
ELEVENLABS = [
    {"type": "conversation_initiation_metadata", "conversation_initiation_metadata_event": FORMATS},
    {"type": "audio", "audio_event": {"audio_base_64": "AQAB" * 800, "event_id": 1}},
]


class Platforms(asyncio.DatagramProtocol):
    """Each call makes a sound, and then ends as its agent's id says. Retell says why after its BYE."""

    def __init__(self):
        self._hung_up = {ending: asyncio.Event() for _, ending, _ in ENDINGS}
        self._tasks = []

    async def serve(self, request):
        if request.method == "POST" or "signed" in request.path:
            asked = await request.json() if request.method == "POST" else request.query
            ending = asked.get("agent_id") or asked["assistantId"]
            url = f"ws://{request.host}/{'vapi' if 'assistantId' in asked else 'elevenlabs'}/{ending}"
            return web.json_response(
                {"call_id": ending, "signed_url": url, "transport": {"websocketCallUrl": url}}
            )
        *_, kind, ending = request.path.split("/")
        await (socket := web.WebSocketResponse(protocols=["bearer"])).prepare(request)
        if kind == "monitor-call":
            await self._hung_up[ending].wait()
            await socket.send_json({"type": "call_ended", "disconnection_reason": ending})
            await socket.close()
            return socket
        await socket.receive()
        for message in ELEVENLABS if kind == "elevenlabs" else ():
            await socket.send_str(json.dumps(message))
        if kind == "vapi":
            await socket.send_bytes(b"\1" * 3200)
        await asyncio.sleep(0.3)
        if ending.isdecimal():
            await socket.close(code=int(ending))
            return socket
        if kind == "vapi":
            await socket.send_json({"type": "status-update", "status": "ended", "endedReason": ending})
            await asyncio.sleep(0.1)
        with suppress(AttributeError):
            request.transport.close()
        return socket

    def connection_made(self, transport):
        self.transport, self.port = transport, transport.get_extra_info("sockname")[1]

    def datagram_received(self, data, address):
        if data.startswith(b"INVITE"):
            self._tasks.append(asyncio.create_task(self._answer(read(data), address)))
        elif data.startswith(b"SIP/2.0 200"):
            self._hung_up[read(data)["from"].partition(":")[2].partition("@")[0]].set()

    async def _answer(self, invite, address):
        sdp = f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=audio {self.port} RTP/AVP 0\r\n"
        contact = f"Contact: <sip:127.0.0.1:{self.port}>"
        self.transport.sendto(invite.reply(200, "OK", "t", contact, body=sdp), address)
        audio = "127.0.0.1", int(invite.body.partition("m=audio ")[2].split()[0])
        for n in range(25):
            header = b"\x80\0" + n.to_bytes(2) + (160 * n).to_bytes(4) + bytes(4)
            self.transport.sendto(header + b"\x20\xa0" * 80, audio)
            await asyncio.sleep(0.02)
        bye = write(
            "BYE sip:127.0.0.1 SIP/2.0",
            f"Via: SIP/2.0/UDP 127.0.0.1:{self.port};branch=z9hG4bK1",
            f"From: {invite['to']};tag=t",
            f"To: {invite['from']}",
            f"Call-ID: {invite['call-id']}",
            "CSeq: 1 BYE",
        )
        self.transport.sendto(bye, address)


@pytest.fixture(scope="module")
def reports():
    async def calls():
        transport, platforms = await asyncio.get_running_loop().create_datagram_endpoint(
            Platforms, ("127.0.0.1", 0)
        )
        await (runner := web.ServerRunner(web.Server(platforms.serve), shutdown_timeout=0.1)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url, orders = f"http://127.0.0.1:{runner.addresses[0][1]}", []
        for protocol, ending, _ in ENDINGS:
            options = {"assistant_id" if protocol == "vapi" else "agent_id": ending, "api_key": "{secret.K}"}
            options |= {"sip_url": f"sip:127.0.0.1:{platforms.port}"} if protocol == "retell" else {}
            route = {"protocol": protocol, "url": url, "options": options}
            orders.append(order(f"{protocol} {ending}", route, limits={"max_call_s": 20}))
        try:
            return await place_here(orders)
        finally:
            transport.close()
            await runner.cleanup()

    return asyncio.run(calls())


@pytest.mark.parametrize(("protocol", "ending", "told"), ENDINGS)
def test_only_the_agents_own_hang_up_is_held_against_it(reports, protocol, ending, told):
    report = reports[f"{protocol} {ending}"]

    assert isinstance(report, Failed if told else Finished), report
    if told:
        assert told in report.reason
        assert (report.retry_after_s is not None) == (told == "too many calls")
