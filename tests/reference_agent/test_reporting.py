"""The trace on its way to `trace_url`, over real sockets."""

import asyncio

from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from reference_agent.server import serving
from tests.reference_agent.phone import SILENCE, start_message


def test_audio_flows_while_the_trace_is_held_up_and_the_rest_is_posted_at_hang_up(resources):
    async def call():
        batches, released = asyncio.Queue(), asyncio.Event()

        async def take(request):
            batches.put_nowait(await request.json())
            await released.wait()
            return web.Response(status=503)

        app = web.Application()
        app.router.add_post("/trace", take)
        async with TestServer(app) as receiver, serving(resources) as url, ClientSession() as client:
            async with client.ws_connect(url) as socket:
                await socket.send_str(start_message(trace_url=str(receiver.make_url("/trace"))))
                first = await batches.get()
                for _ in range(20):
                    await socket.send_str(SILENCE)
                mark = await socket.receive_json()
                await socket.send_json(mark)
                await socket.send_str(SILENCE)
            released.set()
            return first, await batches.get()

    first, last = asyncio.run(asyncio.wait_for(call(), 30))

    assert [event["type"] for event in first] == ["config", "state"]
    assert [event["type"] for event in last] == ["prompt_started", "state"]
