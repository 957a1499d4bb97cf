"""A call's WebSocket."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Iterable, Mapping

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from workers.protocols.base import Binary, Dialect, Setup
from workers.realtime.lines import Connect, Receiver, Surroundings, Unreachable
from workers.realtime.messages import Dial

CONNECT_TIMEOUT_S = 4
CLOSE_WAIT_S = 1
MAX_MESSAGE_BYTES = 4 * 2**20
_TOO_BIG = f"the agent sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"


def speaking(dialect: Callable[[Setup], Dialect]) -> Connect:
    """Connects to the route's URL with its headers."""

    async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
        line = WebSocket(receiver)
        receiver.speak(dialect(dial.setup), line)
        await line.connect(dial.route.url, dial.route.headers, surroundings.tls)

    return connect


class WebSocket(picows.WSListener):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._fragments = bytearray()
        self._is_text = True
        self._transport: WSTransport

    async def connect(self, url: str, headers: Mapping[str, str], tls: ssl.SSLContext) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await picows.ws_connect(
                    lambda: self,
                    url,
                    ssl_context=tls if url.lower().startswith("wss:") else None,
                    extra_headers=headers,
                    max_frame_size=MAX_MESSAGE_BYTES,
                    max_redirects=0,  # A redirect would take the headers, and their secrets, elsewhere.
                    websocket_handshake_timeout=None,
                )
        except (OSError, picows.WSError, ValueError) as error:
            raise Unreachable(_explain(error)) from None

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
        self._transport = transport

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        kind = frame.msg_type
        # The library refuses an oversized frame, yet hands it over if it arrives before the socket closes.
        if kind == WSMsgType.TEXT and frame.fin and frame.payload_size <= MAX_MESSAGE_BYTES:
            self._receiver.on_message(frame.get_payload_as_bytes(), is_text=True)
        elif kind == WSMsgType.CLOSE:
            reason = (frame.get_close_message() or b"").decode(errors="replace")
            code = f"close code {frame.get_close_code():d}"
            self._receiver.on_closed(f"{code}: {reason!r}" if reason else code)
            transport.send_close(WSCloseCode.OK)
            transport.disconnect()
        elif kind in (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.CONTINUATION):
            self._on_fragment(frame)

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        # The library answers a frame that breaks the WebSocket rules by closing with the reason.
        if (handshake := transport.close_handshake) and handshake.sent and handshake.sent.reason:
            bad_frame = f"the agent sent a bad WebSocket frame: {handshake.sent.reason}"
            too_big = handshake.sent.code == WSCloseCode.MESSAGE_TOO_BIG
            self._receiver.on_broken(_TOO_BIG if too_big else bad_frame)
        self._receiver.on_closed("the connection was lost")

    def _on_fragment(self, frame: WSFrame) -> None:
        if frame.msg_type != WSMsgType.CONTINUATION:
            self._is_text = frame.msg_type == WSMsgType.TEXT
        self._fragments += frame.get_payload_as_memoryview()
        if len(self._fragments) > MAX_MESSAGE_BYTES:
            self._fragments.clear()
            self._receiver.on_broken(_TOO_BIG)
        elif frame.fin:
            message, self._fragments = bytes(self._fragments), bytearray()
            self._receiver.on_message(message, is_text=self._is_text)


def _explain(error: Exception) -> str:
    match error:
        case TimeoutError():
            return f"no answer within {CONNECT_TIMEOUT_S} s. Fix: check the host and port, and any firewall"
        case socket.gaierror():
            return "its host name is unknown. Fix: check the URL's spelling"
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}). Fix: set SSL_CERT_FILE to its CA"
            )
        case ssl.SSLError():
            return f"TLS failed ({error.reason}). Fix: use ws:// if the agent does not speak TLS"
        case OSError(errno=int(number)):
            return f"{os.strerror(number).lower()}. Fix: start the agent, or correct the route's url"
        case picows.WSInvalidStatusError(response=response) if response:
            refused = response.status in (401, 403)
            fix = (
                "check the path, and the credentials in the route's headers" if refused else "check the path"
            )
            return f"it answered HTTP {response.status.value} instead of opening a WebSocket. Fix: {fix}"
    return f"the WebSocket handshake failed ({error}). Fix: check that the url is the agent's media stream"
