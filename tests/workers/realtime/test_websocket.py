import asyncio
import socket
from contextlib import suppress
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.conformance import order, place_together
from tests.support.sockets import serving
from workers.realtime.process import CallProcess


@pytest.fixture(scope="module")
def call():
    with CallProcess() as process:

        def place(url):
            dial = order("a", {"protocol": "pcm", "url": "ws://agent"}, limits={"max_call_s": 4})
            dial = replace(dial, route=dial.route.model_copy(update={"url": url}))
            return place_together(process, [dial])["a"]

        yield place


def test_a_burst_of_small_frames_is_played_whole_and_in_order_and_a_ping_is_answered(call):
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
        recording = call(url.replace("//", "//me:p%40ss@")).recording

    headers, pong = answered
    assert recording.agent[recording.agent != 0].tolist() == samples.tolist()
    assert (pong, recording.events[-1].detail) == ("pong", "close code 4000: 'done'")
    assert (headers["Authorization"], headers["Host"]) == ("Basic bWU6cEBzcw==", url.split("/")[2])


def test_a_port_that_closes_without_a_word_is_unreachable(call):
    def hang_up():
        with server.accept()[0] as connection:
            connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=hang_up, daemon=True).start()
        report = call(f"ws://127.0.0.1:{server.getsockname()[1]}/")

    assert report.unreachable
    assert "closed the connection instead of opening a WebSocket" in report.reason
