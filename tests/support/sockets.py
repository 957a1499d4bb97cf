"""Agents on real loopback sockets, served by a WebSocket library that the product does not use."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


class Served:
    """Runs an in-memory agent for each call, and counts the calls as an agent would."""

    def __init__(self, make_agent):
        self.make_agent = make_agent
        self.requests, self.first_messages = [], []
        self.live = self.peak = 0

    async def __call__(self, websocket):
        agent = self.make_agent()
        self.requests.append(websocket.request)
        self.live += 1
        self.peak = max(self.peak, self.live)
        try:
            with suppress(ConnectionClosed):
                for answer in agent.opening() if hasattr(agent, "opening") else ():
                    await websocket.send(answer)
                async for message in websocket:
                    text = message if isinstance(message, str) else ""
                    if '"event":"start"' in text:
                        self.first_messages.append(message)
                    if '"event":"stop"' in text:
                        break
                    for answer in agent.receive(message):
                        if isinstance(answer, tuple):
                            await asyncio.sleep(answer[0] / 1000)
                        await websocket.send(answer[1] if isinstance(answer, tuple) else answer)
                    if agent.closed:
                        break
        finally:
            self.live -= 1


@contextmanager
def serving(handler, **options):
    """Gives the URL of a server that runs `handler` in a thread."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        return await serve(handler, "127.0.0.1", 0, close_timeout=1, **options)

    async def stop():
        server.close()
        await server.wait_closed()

    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws"
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def dead_port(*, listening=False):
    """A port of our own that refuses connections, or takes them and never answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen(64)
        yield held.getsockname()[1]


def free_port():
    with dead_port() as port:
        return port
