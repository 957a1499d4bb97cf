"""A call's WebSocket."""

import asyncio
import ssl
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from urllib.parse import urlencode

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from workers.protocols.base import Binary, Dialect, Setup
from workers.realtime.lines import Connect, Declined, Receiver, Surroundings, Unreachable
from workers.realtime.messages import Dial
from workers.realtime.refusals import explain, rate_limit

CONNECT_TIMEOUT_S = 4
CLOSE_WAIT_S = 1
MAX_MESSAGE_BYTES = 4 * 2**20
MAX_UNSENT_BYTES = 2**20
# All calls share one loop, so a socket gives way after a few frames, and one that brings many at once is cut off.
FRAMES_PER_TURN, MAX_FRAMES_AT_ONCE = 100, 5000
MAX_IDLE_FRAMES = 50_000
"""Pings and fragments, which the engine never sees."""
_DATA = (WSMsgType.TEXT, WSMsgType.BINARY)
_FLOODED = "the agent flooded the call with WebSocket frames"
_TOO_BIG = f"the agent sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"


def speaking(dialect: Callable[[Setup], Dialect], *, parameters_in_query: bool = False) -> Connect:
    """Connects to the route's URL with its headers."""

    async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
        line, url = WebSocket(receiver), dial.route.url
        if parameters_in_query and dial.route.parameters:
            url += ("&" if "?" in url else "?") + urlencode(dial.route.parameters, errors="surrogateescape")
        receiver.speak(dialect(dial.setup), line)
        await line.connect(url, dial.route.headers, surroundings.tls)

    return connect


class WebSocket(picows.WSListener):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._fragments = bytearray()
        self._is_text = True
        self._turn_frames = self._idle_frames = 0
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
            raise _explain(error) from None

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
        transport.underlying_transport.set_write_buffer_limits(MAX_UNSENT_BYTES)

    def pause_writing(self) -> None:
        # This comes in the midst of a send, and so perhaps of the engine's own step.
        asyncio.get_running_loop().call_soon(self._cut_off, "the agent stopped reading what it is sent")

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        self._turn_frames += 1
        if self._turn_frames >= FRAMES_PER_TURN and not self._give_way():
            return
        kind = frame.msg_type
        # The library refuses an oversized frame, yet hands it over if it arrives before the socket closes.
        if kind in _DATA and frame.fin and frame.payload_size <= MAX_MESSAGE_BYTES:
            self._receiver.on_message(frame.get_payload_as_bytes(), is_text=kind == WSMsgType.TEXT)
        elif kind == WSMsgType.CLOSE:
            reason = (frame.get_close_message() or b"").decode(errors="replace")
            code = f"close code {frame.get_close_code():d}"
            self._receiver.on_closed(f"{code}: {reason!r}" if reason else code)
            transport.send_close(WSCloseCode.OK)
            transport.disconnect()
        else:
            self._idle_frames += 1
            if self._idle_frames > MAX_IDLE_FRAMES:
                self._cut_off(_FLOODED)
            elif kind in _DATA or kind == WSMsgType.CONTINUATION:
                self._on_fragment(frame)

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        # The library answers a frame that breaks the WebSocket rules by closing with the reason.
        if (handshake := transport.close_handshake) and handshake.sent and handshake.sent.reason:
            bad_frame = f"the agent sent a bad WebSocket frame: {handshake.sent.reason}"
            too_big = handshake.sent.code == WSCloseCode.MESSAGE_TOO_BIG
            self._receiver.on_broken(_TOO_BIG if too_big else bad_frame)
        self._receiver.on_closed("the connection was lost")

    def _give_way(self) -> bool:
        """False if the frame is one too many."""
        if self._turn_frames == FRAMES_PER_TURN:
            self._transport.underlying_transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._read_on)
        elif self._turn_frames == MAX_FRAMES_AT_ONCE:
            self._cut_off(_FLOODED)
        return self._turn_frames < MAX_FRAMES_AT_ONCE

    def _read_on(self) -> None:
        self._turn_frames = 0
        if not (socket := self._transport.underlying_transport).is_closing():
            socket.resume_reading()

    def _cut_off(self, violation: str) -> None:
        self._receiver.on_broken(violation)
        self._transport.disconnect(graceful=False)

    def _on_fragment(self, frame: WSFrame) -> None:
        if frame.msg_type != WSMsgType.CONTINUATION:
            self._is_text = frame.msg_type == WSMsgType.TEXT
        self._fragments += frame.get_payload_as_memoryview()
        if len(self._fragments) > MAX_MESSAGE_BYTES:
            self._fragments.clear()
            self._cut_off(_TOO_BIG)
        elif frame.fin:
            message, self._fragments = bytes(self._fragments), bytearray()
            self._receiver.on_message(message, is_text=self._is_text)


def _explain(error: Exception) -> Unreachable | Declined:
    match error:
        case OSError():
            return Unreachable(explain(error, timeout_s=CONNECT_TIMEOUT_S, plain_scheme="ws"))
        case picows.WSInvalidStatusError(response=response) if response:
            if response.status == HTTPStatus.TOO_MANY_REQUESTS:
                return rate_limit(response.headers)
            fix = "check the path" + (
                ", and the route's credentials" if response.status in (401, 403) else ""
            )
            return Unreachable(
                f"it answered HTTP {response.status:d} instead of opening a WebSocket. Fix: {fix}"
            )
    fix = "check that the url is the agent's media stream"
    return Unreachable(f"the WebSocket handshake failed ({str(error)[:200]}). Fix: {fix}")
