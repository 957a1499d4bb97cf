"""A call's WebSocket."""

import asyncio
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlencode, urlsplit

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from workers.protocols.base import Binary, Dialect, Setup
from workers.realtime.connection import Connect, Declined, Receiver, Surroundings, Unreachable
from workers.realtime.intake import Intake
from workers.realtime.messages import Dial
from workers.realtime.refusals import NOT_READY, explain, not_ready, rate_limit

CLOSE_WAIT_S = 1
# A message is decoded in one go while other calls wait. This much audio at 24 kHz takes about a frame.
MAX_MESSAGE_BYTES = 2 * 2**20
MAX_UNSENT_BYTES = 2**20
_FLOODED = "the agent flooded the call with WebSocket frames"
_TOO_BIG = f"the agent sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"

_Frame = tuple[WSMsgType, bool, bytes]


def speaking(dialect: Callable[[Setup], Dialect], *, parameters_in_query: bool = False) -> Connect:
    """Connects to the route's URL with its headers."""

    async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
        connection, url = WebSocket(receiver, dial.rules.limits.connect_s), dial.route.url
        if parameters_in_query and dial.route.parameters:
            url += ("&" if "?" in url else "?") + urlencode(dial.route.parameters, errors="surrogateescape")
        receiver.speak(dialect(dial.setup), connection)
        await connection.connect(url, dial.route.headers, surroundings.tls)

    return connect


class WebSocket(picows.WSListener):
    def __init__(self, receiver: Receiver, connect_s: float) -> None:
        self._receiver, self._connect_s = receiver, connect_s
        self._fragments = bytearray()
        self._is_text = True
        self._abandoned = False
        self._transport: WSTransport
        self._intake: Intake[_Frame]

    async def connect(self, url: str, headers: Mapping[str, str], tls: ssl.SSLContext) -> None:
        opened = None
        try:
            url, headers = _with_basic_auth(url, headers)
            async with asyncio.timeout(self._connect_s):
                _, opened = await picows.ws_connect(
                    lambda: self,
                    url,
                    ssl_context=tls if url.lower().startswith("wss:") else None,
                    extra_headers=with_user_agent(headers),
                    max_frame_size=MAX_MESSAGE_BYTES,
                    max_redirects=0,  # A redirect would take the headers, and their secrets, elsewhere.
                    enable_auto_pong=False,  # It would answer a flood of pings unseen.
                    # Only its own timer closes a socket that is left in mid-handshake.
                    websocket_handshake_timeout=self._connect_s,
                )
        except (OSError, picows.WSError, ValueError) as error:
            raise _explain(error, self._connect_s) from None
        finally:
            if opened is None:
                self._abandon()
        if opened is None:
            fix = "check the port, and use wss:// if the agent speaks TLS"
            raise Unreachable(f"it closed the connection instead of opening a WebSocket. Fix: {fix}")

    def send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            self._transport.send(WSMsgType.BINARY if type(message) is Binary else WSMsgType.TEXT, message)

    async def close(self) -> None:
        """Returns once the agent has let go too, so that the next call does not take it over its cap."""
        self._transport.send_close(WSCloseCode.OK)
        try:
            await asyncio.wait_for(self._transport.wait_disconnected(), CLOSE_WAIT_S)
        except (OSError, picows.WSError):
            self._transport.disconnect(graceful=False)

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport, socket = transport, transport.underlying_transport
        self._intake = Intake(socket, self._take, partial(self._cut_off, _FLOODED))
        socket.set_write_buffer_limits(MAX_UNSENT_BYTES)
        if self._abandoned:
            self._abandon()

    def pause_writing(self) -> None:
        # This comes in the midst of a send, and so perhaps of the engine's own step.
        asyncio.get_running_loop().call_soon(self._cut_off, "the agent stopped reading what it is sent")

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        # The library refuses an oversized frame, yet hands it over if it arrives before the socket closes.
        if frame.payload_size > MAX_MESSAGE_BYTES:
            self._cut_off(_TOO_BIG)
        else:
            self._intake.put((frame.msg_type, frame.fin, frame.get_payload_as_bytes()))

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._intake.finish()
        # The library answers a frame that breaks the WebSocket rules by closing with the reason.
        if (handshake := transport.close_handshake) and handshake.sent and handshake.sent.reason:
            bad_frame = f"the agent sent a bad WebSocket frame: {handshake.sent.reason}"
            too_big = handshake.sent.code == WSCloseCode.MESSAGE_TOO_BIG
            self._receiver.on_broken(_TOO_BIG if too_big else bad_frame)
        self._receiver.on_closed("the connection was lost")

    def _take(self, frame: _Frame) -> None:
        kind, is_last, payload = frame
        if is_last and (kind == WSMsgType.TEXT or kind == WSMsgType.BINARY):
            self._receiver.on_message(payload, is_text=kind == WSMsgType.TEXT)
        elif kind == WSMsgType.PING:
            self._transport.send_pong(payload)
        elif kind == WSMsgType.CLOSE:
            code, reason = f"close code {int.from_bytes(payload[:2])}", payload[2:].decode(errors="replace")
            self._receiver.on_closed(f"{code}: {reason!r}" if reason else code)
            self._transport.send_close(WSCloseCode.OK)
            self._transport.disconnect()
        elif kind != WSMsgType.PONG:
            self._take_fragment(kind, is_last, payload)

    def _take_fragment(self, kind: WSMsgType, is_last: bool, payload: bytes) -> None:
        if kind != WSMsgType.CONTINUATION:
            self._is_text = kind == WSMsgType.TEXT
        self._fragments += payload
        if len(self._fragments) > MAX_MESSAGE_BYTES:
            self._fragments.clear()
            self._cut_off(_TOO_BIG)
        elif is_last:
            message, self._fragments = bytes(self._fragments), bytearray()
            self._receiver.on_message(message, is_text=self._is_text)

    def _cut_off(self, violation: str) -> None:
        self._receiver.on_broken(violation)
        self._transport.disconnect(graceful=False)

    def _abandon(self) -> None:
        """The handshake goes on without us, and may yet succeed."""
        self._abandoned = True
        if hasattr(self, "_transport"):
            self._transport.disconnect(graceful=False)


def with_user_agent(headers: Mapping[str, str]) -> Mapping[str, str]:
    """Firewalls such as AWS's block a request that has none."""
    has_one = any(name.lower() == "user-agent" for name in headers)
    return headers if has_one else {"User-Agent": "talkover", **headers}


def _with_basic_auth(url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """The library would send a URL's user and password as part of the Host header."""
    netloc = urlsplit(url).netloc
    user_info, at, place = netloc.rpartition("@")
    if at and not any(name.lower() == "authorization" for name in headers):
        credential = unquote_to_bytes(user_info if ":" in user_info else f"{user_info}:")
        headers = {**headers, "Authorization": f"Basic {b64encode(credential).decode()}"}
    return url.replace(netloc, place, 1), headers


def _explain(error: Exception, connect_s: float) -> Unreachable | Declined:
    match error:
        case OSError():
            return Unreachable(explain(error, timeout_s=connect_s, plain_scheme="ws"))
        case picows.WSInvalidStatusError(response=response) if response:
            if response.status == HTTPStatus.TOO_MANY_REQUESTS:
                return rate_limit(response.headers)
            if response.status in NOT_READY:
                return not_ready(response.status, response.headers)
            fix = "check the path" + (
                ", and the route's credentials" if response.status in (401, 403) else ""
            )
            return Unreachable(
                f"it answered HTTP {response.status:d} instead of opening a WebSocket. Fix: {fix}"
            )
    fix = "check that the url is the agent's media stream"
    return Unreachable(f"the WebSocket handshake failed ({str(error)[:200]}). Fix: {fix}")
