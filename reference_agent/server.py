"""Serves the agent's sessions over WebSockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import ClientSession, TCPConnector, WSCloseCode, WSMsgType, web
from yarl import URL

from reference_agent.reporting import reporting
from reference_agent.resources import Resources
from reference_agent.sessions.twilio import TwilioSession
from reference_agent.settings import CallSettings

_PATH = "/ws"
# About 6 s of audio. All calls share one thread, so no message may keep it for long.
_MAX_MESSAGE_BYTES = 64 * 1024
_MAX_CLOSE_REASON_BYTES = 123
_CLOSE_TIMEOUT_S = 1


@asynccontextmanager
async def serving(
    resources: Resources, defaults: CallSettings | None = None, *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Answer calls at the URL given, and hang up on any that are left at the end."""
    sockets: set[web.WebSocketResponse] = set()

    async def answer(request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=_MAX_MESSAGE_BYTES, timeout=_CLOSE_TIMEOUT_S
        )
        await socket.prepare(request)
        sockets.add(socket)
        session = TwilioSession(resources, defaults)
        try:
            async with reporting(session, client):
                await _converse(socket, session)
        finally:
            sockets.discard(socket)
        return socket

    async def hang_up(_: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in sockets))

    app = web.Application()
    app.router.add_get(_PATH, answer)
    app.on_shutdown.append(hang_up)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_CLOSE_TIMEOUT_S)
    await runner.setup()
    # With no limit on connections, one call's slow trace cannot hold up another's.
    client = ClientSession(connector=TCPConnector(limit=0))
    try:
        await web.TCPSite(runner, host, port).start()
        bound_host, bound_port = runner.addresses[0][:2]
        yield str(URL.build(scheme="ws", host=bound_host, port=bound_port, path=_PATH))
    finally:
        await runner.cleanup()
        await client.close()


async def _converse(socket: web.WebSocketResponse, session: TwilioSession) -> None:
    try:
        async for message in socket:
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                break
            for reply in session.receive(message.data):
                await socket.send_str(reply)
            if session.closed:
                await socket.close(
                    code=session.close_code, message=session.closed.encode()[:_MAX_CLOSE_REASON_BYTES]
                )
    except ConnectionError:
        pass  # The caller left while the agent was sending.
    finally:
        session.close("the connection ended")
