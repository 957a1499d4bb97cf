"""Serves the agent's sessions over WebSockets, each at its path."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from xml.etree.ElementTree import Element, SubElement, tostring

from aiohttp import ClientSession, TCPConnector, WSCloseCode, WSMsgType, web
from yarl import URL

from reference_agent import platforms, sessions
from reference_agent.resources import Resources
from reference_agent.sessions.base import Message, Session
from reference_agent.sessions.webrtc import WebRtcSession
from reference_agent.settings import CallSettings
from reference_agent.text import text_routes
from reference_agent.trace import reporting
from reference_agent.webrtc import Offers

# Which session answers at which path.


def mounted() -> dict[str, type[Session]]:
    """A module of `sessions` that is served over WebSocket lists its paths in `SESSIONS`."""
    modules = (import_module(each.name) for each in iter_modules(sessions.__path__, f"{sessions.__name__}."))
    return {path: kind for module in modules for path, kind in getattr(module, "SESSIONS", {}).items()}


# Serves the agent's sessions over WebSockets.

_PATH, _WEBHOOK_PATH = "/ws", "/voice"
# About 6 s of audio. All calls share one thread, so no message may keep it for long.
_MAX_MESSAGE_BYTES = 64 * 1024
_MAX_CLOSE_REASON_BYTES = 123
_CLOSE_TIMEOUT_S = 1


@asynccontextmanager
async def serving(
    resources: Resources, defaults: CallSettings | None = None, *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Answer calls beside the URL given, which is Twilio's, and hang up on any that are left at the end."""
    sockets: set[web.WebSocketResponse] = set()

    async def answer(kind: type[Session], request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            compress=False, max_msg_size=_MAX_MESSAGE_BYTES, timeout=_CLOSE_TIMEOUT_S
        )
        await socket.prepare(request)
        sockets.add(socket)
        session = kind(resources, defaults, request.query)
        try:
            async with reporting(session, client):
                await _converse(socket, session)
        finally:
            sockets.discard(socket)
        return socket

    async def hang_up(_: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=WSCloseCode.GOING_AWAY) for socket in sockets))

    app = web.Application()
    for path, kind in mounted().items():
        app.router.add_get(path, partial(answer, kind))
    app.router.add_post(_WEBHOOK_PATH, _twiml)
    offers = Offers(partial(WebRtcSession, resources, defaults))
    app.router.add_post("/api/offer", offers.answer)
    app.on_shutdown.append(offers.hang_up)
    app.add_routes(platforms.ROUTES)
    app.add_routes(text_routes(defaults))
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


async def _twiml(request: web.Request) -> web.Response:
    """Twilio's voice webhook. Settings in its query go on to the stream."""
    response = Element("Response")
    stream = SubElement(SubElement(response, "Connect"), "Stream", url=f"ws://{request.host}{_PATH}")
    for name, value in request.query.items():
        SubElement(stream, "Parameter", name=name, value=value)
    return web.Response(text=tostring(response, "unicode"), content_type="text/xml")


async def _converse(socket: web.WebSocketResponse, session: Session) -> None:
    async def send(replies: list[Message]) -> None:
        for reply in replies:
            await (socket.send_str(reply) if isinstance(reply, str) else socket.send_bytes(reply))

    try:
        await send(session.opening())
        async for message in socket:
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                break
            await send(session.receive(message.data))
            if session.closed:
                await socket.close(
                    code=session.close_code, message=session.closed.encode()[:_MAX_CLOSE_REASON_BYTES]
                )
    except ConnectionError:
        pass  # The caller left while the agent was sending.
    finally:
        session.close("the connection ended")
