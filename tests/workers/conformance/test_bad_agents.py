"""An agent that sends garbage, floods, stalls or vanishes ends only its own call, with a named reason."""

import asyncio
import socket
from contextlib import ExitStack, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from scenarios.record.recording import HungUp
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from tests.support.cli import wait_for
from tests.support.conformance import cut_in_script, order, place_together, stopwatch_call
from tests.support.sockets import dead_port, serving
from tests.support.staged import result
from tests.support.stopwatch import utterance
from tests.support.wires.base import all_wires
from tests.support.wires.pcm import PcmWire
from workers.engine import call as engine
from workers.realtime.connections.hosted import HOSTED
from workers.realtime.messages import Finished
from workers.realtime.process import CallProcess

WIRES = [wire for wire in all_wires() if wire.stopwatch_class and not wire.is_variant]
SOCKETS = [wire for wire in WIRES if wire.is_websocket]
RULES, SCRIPT = Rules(Limits()), cut_in_script(500)
SHORT = {"greeting": utterance((3000,)), "replies": (utterance((300,)),), "ahead_ms": 1000}
LONG = {"max_call_s": 30, "connect_s": 4}


def each(wires):
    return pytest.mark.parametrize("wire", wires, ids=lambda wire: wire.name)


class Meddled:
    """An agent whose answers, from 200 ms on, are changed."""

    def __init__(self, agent, change):
        self._agent, self._change = agent, change

    def __getattr__(self, name):
        return getattr(self._agent, name)

    def receive(self, message):
        answers = self._agent.receive(message)
        return self._change(answers) if self._agent.now_ms >= 200 else answers


def meddled(wire, change):
    call = stopwatch_call(wire, SCRIPT, RULES, wrap=lambda agent: Meddled(agent, change))
    return call, score(call.recording(), SCRIPT, RULES)


@each(SOCKETS)
def test_endless_garbage_ends_the_call_as_a_broken_protocol(wire):
    for garbage in wire.garbage:
        call, scoring = meddled(wire, lambda answers, garbage=garbage: [*answers, *[garbage] * 10])

        assert (result(scoring), call.ending.at_ms < 1000) == ("broke-protocol", True)


@each(SOCKETS)
def test_a_flood_of_audio_ends_the_call_and_is_not_kept(wire, monkeypatch):
    monkeypatch.setattr(engine, "MAX_QUEUED_MS", 20_000)
    rules = Rules(Limits(max_call_s=5))

    call = stopwatch_call(wire, SCRIPT, rules, greeting=b"\x90" * 8000 * 21, ahead_ms=30_000)

    assert "flooded" in call.ending.detail
    assert len(call.playback.track) <= (rules.limits.max_call_s + 1) * call.stems.rate_hz


@each(SOCKETS)
def test_an_agent_that_goes_quiet_for_good_is_given_up_on(wire):
    call, scoring = meddled(wire, lambda _: [])

    assert (result(scoring), call.ending.by) == ("no-reply", "caller")


def frames(opcode, payload, count):
    length = bytes([len(payload)]) if len(payload) < 126 else b"\x7e" + len(payload).to_bytes(2)
    return (bytes([opcode]) + length + payload) * count


def pours(data, after_s, *, first=b"", reads=True):
    """Writes raw frames as fast as they are taken."""

    async def agent(websocket):
        await websocket.recv()
        await asyncio.sleep(after_s)
        transport = websocket.transport
        if not reads:
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            transport.pause_reading()
        with suppress(OSError, RuntimeError):
            transport.write(first)
            while not transport.is_closing():
                if not transport.get_write_buffer_size():
                    transport.write(data)
                await asyncio.sleep(0.01)

    return agent


def vanishes(wire):
    async def agent(websocket):
        stopwatch = wire.stopwatch_class()
        with suppress(ConnectionClosed):
            for answer in stopwatch.opening() if hasattr(stopwatch, "opening") else ():
                await websocket.send(answer)
            while stopwatch.now_ms < 300:
                for answer in stopwatch.receive(await websocket.recv()):
                    await websocket.send(answer)
        await asyncio.sleep(0.2)
        websocket.transport.abort()

    return agent


def too_busy(connection, _request):
    response = connection.respond(HTTPStatus.TOO_MANY_REQUESTS, "")
    response.headers["Retry-After"] = "7"
    return response


MARK = b'{"type":"mark","name":"%s"}' % (b"x" * 990)
ABUSES = {
    "tiny messages": (pours(frames(0x81, b"{}", 2000), 1), "flooded"),
    "pings": (pours(frames(0x89, b"", 2000), 2), "flooded"),
    "empty fragments": (pours(frames(0x00, b"", 2000), 3, first=frames(0x01, b"{", 1)), "flooded"),
    "an endless message": (
        pours(frames(0x00, b"x" * 60_000, 4), 0.5, first=frames(0x01, b"{", 1)),
        "over 2 MiB",
    ),
    "never reads": (pours(frames(0x81, MARK, 50), 0.5, reads=False), "stopped reading"),
}


@pytest.fixture(scope="module")
def together():
    """Bad agents beside good ones, in two rounds of one call process."""
    with ExitStack() as stack, CallProcess() as process:

        def route(wire, handler, **options):
            return wire.route(stack.enter_context(serving(handler, **options)).removesuffix("/ws"))

        silent = f"ws://127.0.0.1:{stack.enter_context(dead_port(listening=True))}"
        place_together(process, [order("warm-up", route(PcmWire(), None, process_request=too_busy))])
        child = psutil.Process(process.pid)
        before_bytes = child.memory_info().rss
        good = {f"good {wire.name}": stack.enter_context(wire.live_stopwatch(**SHORT)) for wire in WIRES}
        first = good | {f"vanishes {wire.name}": route(wire, vanishes(wire)) for wire in SOCKETS}
        second = {name: route(PcmWire(), agent, max_queue=None) for name, (agent, _) in ABUSES.items()}
        second |= {f"busy {wire.name}": route(wire, None, process_request=too_busy) for wire in SOCKETS}
        second |= {f"silent {wire.name}": wire.route(silent) for wire in SOCKETS}
        second["good bystander"] = good[f"good {WIRES[0].name}"]
        reports = {}
        for routes in (first, second):
            orders = [order(name, each, SCRIPT, limits=LONG) for name, each in routes.items()]
            reports |= place_together(process, orders)
        # A LiveKit worker stays registered between calls.
        kept_port = urlsplit(good["good livekit"]["url"]).port
        yield reports, child.memory_info().rss - before_bytes, child, kept_port


def ending(report):
    assert isinstance(report, Finished), report
    return next(event for event in report.recording.events if isinstance(event, HungUp))


@pytest.mark.parametrize("name", [*(wire.name for wire in WIRES), "bystander"])
def test_a_good_agent_beside_the_bad_ones_is_heard_and_its_call_runs_to_the_end(together, name):
    """Its verdict is left to the tests on virtual time, since a busy machine moves it."""
    report = together[0][f"good {name}"]
    kinds = {event.type for event in report.recording.events}

    assert (ending(report).by, ending(report).detail) == ("caller", "")
    assert report.recording.agent.any()
    assert "said" in kinds
    assert "violation" not in kinds


@each(SOCKETS)
def test_an_agent_that_vanishes_hung_up_and_a_platform_that_does_is_an_error(together, wire):
    report = together[0][f"vanishes {wire.name}"]

    if wire.protocol in HOSTED:
        assert "the platform ended the call (the connection was lost)" in report.reason
    else:
        assert (ending(report).by, ending(report).detail) == ("agent", "the connection was lost")


@each(SOCKETS)
def test_a_rate_limit_asks_for_a_wait_and_leaves_the_route_open(together, wire):
    report = together[0][f"busy {wire.name}"]

    assert (report.retry_after_s, report.unreachable) == (7, False)


@each(SOCKETS)
def test_an_agent_that_never_answers_the_handshake_is_unreachable(together, wire):
    report = together[0][f"silent {wire.name}"]

    assert report.unreachable
    assert "no answer within" in report.reason


@pytest.mark.parametrize("abuse", ABUSES)
def test_a_socket_that_is_abused_is_cut_off_with_the_reason(together, abuse):
    assert ABUSES[abuse][1] in ending(together[0][abuse]).detail


def test_they_leave_little_memory_and_no_socket_behind(together):
    _, grown_bytes, child, kept_port = together

    assert grown_bytes < 200 * 2**20
    wait_for(
        lambda: all(each.laddr.port == kept_port for each in child.net_connections("inet")), timeout_s=20
    )
