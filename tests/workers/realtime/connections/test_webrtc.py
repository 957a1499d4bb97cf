"""Calls over WebRTC and LiveKit on real sockets, to agents that work and to agents that do not."""

import asyncio
import re
import socket
import ssl
import threading
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import jwt
import numpy as np
import pytest
import trustme
from aiohttp import web
from aioice import stun
from livekit.protocol import agent, room

from reference_agent import webrtc
from reference_agent.webrtc import Offers
from scenarios.record.recording import HungUp
from tests.support.cli import start
from tests.support.conformance import order, place_here, stopwatch_scoring
from tests.support.scripts import script_of
from tests.support.sip import CUT_IN
from tests.support.sockets import dead_port, free_port
from tests.support.stopwatch import utterance
from tests.support.webrtc import OpusStopwatch, answering, serving, working
from tests.support.wires.webrtc import WIRES
from workers.realtime.connections import livekit
from workers.realtime.messages import Failed, Finished

pytestmark = pytest.mark.filterwarnings("ignore::jwt.warnings.InsecureKeyLengthWarning")

SECRET = "a-secret-of-this-test-that-is-long-enough"


def stopwatch(settings):
    return OpusStopwatch(replies=(utterance((300,)),), **{name: float(n) for name, n in settings.items()})


@pytest.mark.alone
def test_known_stop_times_are_measured_on_real_sockets_with_no_thread_for_a_call():
    """The median, since a busy machine may spoil a call. `benchmarks.webrtc` gives the p95."""
    script, stops_ms = script_of("interrupt", steps=CUT_IN), (147, 333, 612)

    async def calls():
        async with answering(stopwatch) as web_origin, working(stopwatch) as room_url:
            orders = [
                order(
                    f"{wire.name} {ms}", wire.route(origin, stop_ms=str(ms)), script, limits={"max_call_s": 7}
                )
                for wire, origin in zip(WIRES, (web_origin, room_url), strict=True)
                for ms in stops_ms
            ]
            placing = asyncio.create_task(place_here(orders))
            await asyncio.sleep(3)
            decoders = [each for each in threading.enumerate() if "decoder" in each.name]
            return orders[0].rules, await placing, len(decoders)

    rules, reports, decoders = asyncio.run(calls())

    for wire in WIRES:
        recordings = {ms: reports[f"{wire.name} {ms}"].recording for ms in stops_ms}
        measured = {
            ms: stopwatch_scoring(wire, each, script, rules).stop_ms for ms, each in recordings.items()
        }
        assert sorted(abs((got or 0) - ms) for ms, got in measured.items())[1] < 20, (wire.name, measured)
    assert decoders <= len(reports)  # The agent's own, which aiortc starts for each of its calls.


def test_the_reference_agent_answers_both_and_tells_its_trace_in_band(tmp_path):
    room_url = f"ws://127.0.0.1:{free_port()}"

    with start(tmp_path, "agent", "--port", "0", "--livekit-url", room_url) as process:
        try:
            origin = process.stdout.readline().split()[-1].removesuffix("/ws").replace("ws", "http")
            routes = (
                WIRES[0].route(origin, understands="false"),
                WIRES[1].route(room_url, understands="false"),
            )
            reports = asyncio.run(
                place_here([order(each["protocol"], each, limits={"max_call_s": 3}) for each in routes])
            )
        finally:
            process.terminate()

    for report in reports.values():
        assert np.abs(report.recording.agent).max() > 1000
        assert {"state", "prompt_started"} <= {event.type for event in report.recording.trace}
    assert process.returncode == 0


# Agents that cannot be called.


def answers_with(status=200, **body):
    async def handler(request):
        return web.Response(status=status, **body)

    return handler


def tampered(stack, change):
    """A real agent, whose answer is changed and which has not been told where we are."""
    offers = Offers(stopwatch)

    class Blind:
        def __init__(self, request):
            self.query, self.transport, self._request = {}, request.transport, request

        async def json(self):
            offer = (await self._request.json())["sdp"]
            return {"sdp": re.sub(r"a=(candidate|end-of-candidates).*\n", "", offer)}

    async def handler(request):
        return web.Response(text=change((await offers.answer(Blind(request))).text))

    return stack.enter_async_context(serving(handler, offers.hang_up))


def udp_port(stack, host="127.0.0.1"):
    """Ours, and never answered."""
    held = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    held.bind((host, 0))
    held.setblocking(False)
    return held


def moved_to(held):
    host, port = held.getsockname()
    return lambda answer: re.sub(r"127\.0\.0\.1 \d+ typ", f"{host} {port} typ", answer)


class Stun(asyncio.DatagramProtocol):
    asked = 0

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        self.asked += 1
        reply = stun.Message(
            stun.Method.BINDING, stun.Class.RESPONSE, stun.parse_message(data).transaction_id
        )
        reply.attributes["XOR-MAPPED-ADDRESS"] = address
        self.transport.sendto(bytes(reply), address)


def bearer(grants, secret="secret"):
    token = jwt.encode({"iss": "devkey", "exp": 2**33, "video": grants}, secret)
    return {"Authorization": f"Bearer {token}"}


async def idle_worker(url, **availability):
    """Answers each job, and does no more."""
    async with aiohttp.ClientSession(headers=bearer({"agent": True})) as http:
        while True:
            try:
                server = await http.ws_connect(f"{url}/agent")
                break
            except aiohttp.ClientError:
                await asyncio.sleep(0.05)
        await server.send_bytes(agent.WorkerMessage(register={}).SerializeToString())
        async for frame in server:
            if job_id := agent.ServerMessage.FromString(frame.data).availability.job.id:
                answer = agent.WorkerMessage(availability={"job_id": job_id, **availability})
                await server.send_bytes(answer.SerializeToString())


@pytest.fixture(scope="module")
def failed():
    """How each call ended, and what the bystanders were sent."""

    async def calls(stack):
        enter, loop = stack.enter_async_context, asyncio.get_running_loop()
        ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ca.issue_cert("127.0.0.1").configure_cert(tls)
        deaf, forbidden = udp_port(stack), udp_port(stack, "127.0.0.2")
        transport, stun_server = await loop.create_datagram_endpoint(Stun, ("127.0.0.1", 0))
        stack.callback(transport.close)
        origins = {
            "no server": f"http://127.0.0.1:{stack.enter_context(dead_port())}",
            "no answer": f"http://127.0.0.1:{stack.enter_context(dead_port(listening=True))}",
            "wrong key": await enter(serving(answers_with(401))),
            "full": await enter(serving(answers_with(429, headers={"Retry-After": "7"}))),
            "a page": await enter(serving(answers_with(text="<html>"))),
            "bad sdp": await enter(serving(answers_with(text='{"sdp": "v=0\\nm=audio x"}'))),
            "bad certificate": (await enter(serving(answers_with(), ssl_context=tls))).replace(
                "http", "https"
            ),
            "no opus": await tampered(stack, lambda answer: answer.replace("opus/48000/2", "speex/8000")),
            "deaf": await tampered(stack, lambda answer: answer.replace("a=sendrecv", "a=sendonly")),
            "failed ice": await tampered(stack, moved_to(deaf)),
            "no address": await tampered(stack, lambda answer: answer.replace("127.0.0.1 ", "agent.local ")),
            "wrong fingerprint": await tampered(
                stack, lambda a: re.sub(r"(sha-\d+ )..:..", r"\g<1>00:00", a)
            ),
            "guarded forbidden": await tampered(stack, moved_to(forbidden)),
            "guarded allowed": await enter(answering(stopwatch)),
        }
        routes = {name: WIRES[0].route(origin) for name, origin in origins.items()}
        stun_url = f"stun:127.0.0.1:{transport.get_extra_info('sockname')[1]}"
        routes["stun"] = routes["wrong key"] | {"options": {"stun_url": stun_url}}
        rooms = {
            "no worker": f"ws://127.0.0.1:{free_port()}",
            "port in use": f"ws://127.0.0.1:{stack.enter_context(dead_port(listening=True))}",
            "another secret": await enter(working(stopwatch, secret=SECRET)),
            "another api key": await enter(working(stopwatch, key="other")),
            "another name": await enter(working(stopwatch, name="sales")),
            "its own keys": await enter(working(stopwatch, "mine", SECRET, "sales")),
        }
        for name, answer in {
            "never joins": {"available": True},
            "busy": {},
            "rejects": {"terminate": True},
        }.items():
            rooms[name] = f"ws://127.0.0.1:{free_port()}"
            stack.callback(asyncio.create_task(idle_worker(rooms[name], **answer)).cancel)
        routes |= {name: WIRES[1].route(url) for name, url in rooms.items()}
        routes["another name"]["options"] = {"agent_name": "support"}
        orders = {
            name: order(name, route, limits={"connect_s": 5}, guarded=name.startswith("guarded"))
            for name, route in routes.items()
        }
        keys = {"api_key": "mine", "api_secret": SECRET, "agent_name": "sales"}
        own = orders["its own keys"]
        orders["its own keys"] = replace(own, route=own.route.model_copy(update={"options": keys}))
        reports = await place_here(orders.values())
        return reports, {
            "deaf": was_sent_to(deaf),
            "forbidden": was_sent_to(forbidden),
            "stun": stun_server.asked,
        }

    async def in_a_stack():
        async with AsyncExitStack() as stack:
            return await calls(stack)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TALKOVER_ALLOWED_HOSTS", "127.0.0.1")
        # Only loopback, so that the STUN server is asked from nowhere else.
        patch.setattr("aioice.ice.get_host_addresses", lambda **_: [])
        return asyncio.run(in_a_stack())


def was_sent_to(held):
    try:
        return bool(held.recv(2000))
    except BlockingIOError:
        return False


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no server", "connection refused"),
        ("no answer", "no answer within 5 s"),
        ("wrong key", "HTTP 401. Fix: check the credentials"),
        ("a page", "not with JSON that holds `sdp`"),
        ("bad sdp", "its SDP cannot be used"),
        ("bad certificate", "its certificate is not trusted"),
        ("no opus", "it refuses Opus"),
        ("deaf", "it would not hear the caller"),
        ("failed ice", "ICE failed: nothing answered at 127.0.0.1:"),
        ("no address", "named no UDP address"),
        ("wrong fingerprint", "DTLS"),
        ("guarded forbidden", "add 127.0.0.2 to TALKOVER_ALLOWED_HOSTS"),
        (
            "no worker",
            "no worker registered within 5 s. Fix: start the agent with LIVEKIT_URL=ws://127.0.0.1:",
        ),
        ("port in use", "address already in use"),
        ("another secret", "signed with another secret"),
        ("another api key", "of another API key"),
        ("another name", "no worker is named 'support', only ['sales']"),
        ("never joins", "it took the job, and did not join the room within 5 s"),
    ],
)
def test_an_agent_that_cannot_be_reached_is_an_error_that_names_the_cause(failed, name, cause):
    report = failed[0][name]

    assert isinstance(report, Failed)
    assert cause in report.reason
    assert "Fix: " in report.reason
    assert report.unreachable


def test_an_agent_that_is_full_is_waited_for_and_one_that_rejects_the_job_is_not(failed):
    ends = [
        (failed[0][name].retry_after_s, failed[0][name].unreachable) for name in ("full", "busy", "rejects")
    ]

    assert ends == [(7, False), (0, False), (None, False)]


@pytest.mark.parametrize("name", ["guarded allowed", "its own keys"])
def test_an_agent_that_is_allowed_is_heard(failed, name):
    assert isinstance(report := failed[0][name], Finished), report
    assert report.recording.agent.any()


def test_nothing_is_sent_to_an_address_that_the_operator_has_not_listed(failed):
    assert (failed[1]["deaf"], failed[1]["forbidden"]) == (True, False)


def test_the_stun_server_that_a_route_names_is_asked(failed):
    assert failed[1]["stun"]


def test_an_agent_hangs_up_by_closing_its_connection_or_its_room_and_nobody_else_can():
    async def delete_room(url, headers):
        """As `ctx.delete_room` does."""
        name = await names.get()
        await asyncio.sleep(4)
        body = room.DeleteRoomRequest(room=name).SerializeToString()
        path = f"{url.replace('ws', 'http')}/twirp/livekit.RoomService/DeleteRoom"
        async with aiohttp.ClientSession() as http:
            return [(await http.post(path, data=body, headers=each)).status for each in headers]

    async def calls(patch):
        async def join(http, url, job, make_callee):
            if not job.job.metadata:
                names.put_nowait(job.job.room.name)
            await real_join(http, url, job, make_callee)

        real_join = webrtc._join
        patch.setattr(webrtc, "_join", join)
        async with answering(stopwatch) as origin, working(stopwatch) as url:
            routes = {
                "closes": WIRES[0].route(origin, hang_up_ms="1000"),
                "leaves": WIRES[1].route(url, hang_up_ms="1000"),
                "deletes": WIRES[1].route(url),
            }
            orders = [order(name, route, limits={"max_call_s": 20}) for name, route in routes.items()]
            headers = {}, bearer({"roomCreate": True}, "wrong"), bearer({}), bearer({"roomCreate": True})
            return await asyncio.gather(place_here(orders), delete_room(url, headers))

    names = asyncio.Queue()
    with pytest.MonkeyPatch.context() as patch:
        reports, statuses = asyncio.run(calls(patch))

    ends = {
        name: next(event for event in report.recording.events if isinstance(event, HungUp))
        for name, report in reports.items()
    }
    assert {end.by for end in ends.values()} == {"agent"}
    assert ends["deletes"].detail == "it closed the room"
    assert statuses == [404, 404, 404, 200]


def test_a_fault_in_our_signalling_is_not_taken_for_the_agent_leaving_the_room(monkeypatch):
    async def call():
        async def answer(self, signal):
            await real_answer(self, signal)
            if signal.HasField("offer"):
                await asyncio.sleep(4)  # Sooner than 3 s, any end is an error.
                raise RuntimeError("ours")

        real_answer = livekit._Room._answer
        monkeypatch.setattr(livekit._Room, "_answer", answer)
        async with working(stopwatch) as url:
            return await place_here([order("call", WIRES[1].route(url), limits={"max_call_s": 20})])

    report = asyncio.run(call())["call"]

    assert isinstance(report, Failed)
    assert "talkover broke" in report.reason
