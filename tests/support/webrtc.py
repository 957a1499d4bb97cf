"""Agents with known times, on WebRTC and as LiveKit workers."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import numpy as np
from aiohttp import web

from presets.g711 import decode_ulaw
from reference_agent.sessions.webrtc import Data, OpusEnd
from reference_agent.webrtc import Offers, work_for
from tests.support.sockets import free_port
from tests.support.stopwatch import Stopwatch


class OpusStopwatch(Stopwatch):
    """Answers each frame with the next of its own. Its times are those within its codec."""

    trace_url = None

    def __post_init__(self):
        super().__post_init__()
        self.clears, self.ahead_ms, self._unsent = False, 20, self.greeting
        self._opus = OpusEnd()

    def opening(self):
        return []

    def tick(self, now_ms=None):
        return []

    def close(self, reason):
        self.closed = self.closed or reason

    def receive(self, message):
        if isinstance(message, str | Data):
            if isinstance(message, Data) or json.loads(message)["type"] == "dtmf":
                self._arm(self.now_ms)
            return []
        packets = []
        for samples in self._opus.hear(message):
            frame = decode_ulaw(np.frombuffer(b"".join(self.hear(samples)).ljust(160, b"\xff"), np.uint8))
            packets.append(self._opus.packet(frame))
        return packets

    def audio_message(self, ulaw):
        return ulaw


@asynccontextmanager
async def serving(handler, on_shutdown=None, **site):
    """Gives the origin of a server that takes posts at /api/offer."""
    app = web.Application()
    app.router.add_post("/api/offer", handler)
    app.on_shutdown.extend(filter(None, [on_shutdown]))
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, **site).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def answering(make_callee):
    offers = Offers(make_callee)
    return serving(offers.answer, offers.hang_up)


@asynccontextmanager
async def working(make_callee, key="devkey", secret="secret", name="", url=None):
    """Gives the URL that a worker keeps trying."""
    url = url or f"ws://127.0.0.1:{free_port()}"
    worker = asyncio.create_task(work_for(url, make_callee, key, secret, name))
    try:
        yield url
    finally:
        worker.cancel()
        with suppress(asyncio.CancelledError):
            await worker


@contextmanager
def in_a_thread(manager):
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(stack.enter_async_context(manager), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
