import asyncio
import re
import socket
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from scenarios.record.recording import Cleared
from scenarios.script.model import Limits
from tests.support.conformance import order, place_together
from tests.support.scripts import script_of
from tests.support.sockets import serving
from workers.realtime.process import CallProcess

PCM_PAGE = Path(__file__).parents[3] / "docs" / "reference" / "protocols" / "pcm.md"


@pytest.fixture(scope="module")
def process():
    with CallProcess() as process:
        yield process


def call(process, url):
    """Planning would refuse a password that is not a secret."""
    dial = order("a", {"protocol": "pcm", "url": "ws://agent"}, limits={"max_call_s": 20})
    return place_together(process, [replace(dial, route=dial.route.model_copy(update={"url": url}))])["a"]


def test_a_burst_of_small_frames_is_played_whole_and_in_order_and_a_ping_is_answered(process):
    samples, answered = np.arange(1, 4001, dtype="<i2"), []

    async def agent(websocket):
        answered.append(websocket.request.headers)
        await websocket.recv()
        websocket.transport.write(b"".join(b"\x82\x02" + sample.tobytes() for sample in samples))
        with suppress(ConnectionClosed):
            await asyncio.wait_for(await websocket.ping(), 30)
            answered.append("pong")
            await websocket.send(bytes(3200))
            await asyncio.sleep(0.5)
            await websocket.close(4000, "done")

    with serving(agent, max_queue=None) as url:
        recording = call(process, url.replace("//", "//me:p%40ss@")).recording

    headers, pong = answered
    assert recording.agent[recording.agent != 0].tolist() == samples.tolist()
    assert (pong, recording.events[-1].detail) == ("pong", "close code 4000: 'done'")
    assert (headers["Authorization"], headers["Host"]) == ("Basic bWU6cEBzcw==", url.split("/")[2])


def test_a_port_that_closes_without_a_word_is_unreachable(process):
    def hang_up():
        with server.accept()[0] as connection:
            connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=hang_up, daemon=True).start()
        report = call(process, f"ws://127.0.0.1:{server.getsockname()[1]}/")

    assert report.unreachable
    assert "closed the connection instead of opening a WebSocket" in report.reason


def test_the_smallest_agent_in_the_docs_is_played_and_cut_and_tells_its_trace(process):
    example = {"__name__": "example"}
    exec(re.search("```python\n(.*?)```", PCM_PAGE.read_text(), re.DOTALL)[1], example)

    with serving(example["answer"]) as url:
        route = {"protocol": "pcm", "url": url, "options": {"output_rate_hz": 24000}}
        script = script_of("interrupt-greeting")
        call = order("a", route, script, limits={"max_call_s": 3, "audible_dbfs": -45})
        recording = place_together(process, [call])["a"].recording

    (cleared,) = (event for event in recording.events if isinstance(event, Cleared))
    assert cleared.dropped_audible
    assert [event.type for event in recording.trace] == ["barge_in"]


def handshake(process, before, headers=None):
    """How a call ended whose upgrade went through `before`, and which the agent then closes."""

    async def agent(websocket):
        await websocket.close(4000, "opened")

    with serving(agent, process_request=before) as url:
        return place_together(
            process, [order("a", {"protocol": "pcm", "url": url, "headers": headers or {}})]
        )["a"]


def test_an_upgrade_is_awaited_while_the_agent_starts(process):
    report = handshake(process, lambda *_: asyncio.sleep(4.5))

    assert ("opened" in report.reason, report.unreachable) == (True, False)
    assert Limits().connect_s > 30


@pytest.mark.parametrize("status", [502, 503, 504])
def test_a_platform_whose_agent_is_not_ready_is_waited_for(process, status):
    report = handshake(process, lambda connection, _: connection.respond(HTTPStatus(status), ""))

    assert (report.retry_after_s, report.unreachable) == (0, False)


@pytest.mark.parametrize(("headers", "sent"), [({}, "talkover"), ({"user-agent": "mine"}, "mine")])
def test_the_upgrade_has_one_user_agent(process, headers, sent):
    seen = []

    handshake(process, lambda _, request: seen.extend(request.headers.get_all("User-Agent")), headers)

    assert seen == [sent]
