"""A call's WebSocket. Sockets share the event loop, so that an agent that floods it cannot delay the rest."""

import asyncio
import ssl
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from http import HTTPStatus
from time import monotonic, thread_time
from typing import Any, Generic, TypeVar
from urllib.parse import unquote_to_bytes, urlencode, urlsplit
from weakref import WeakKeyDictionary

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from workers.protocols.base import Binary, Dialect, Setup
from workers.realtime.connections.base import (
    NOT_READY,
    Connect,
    Declined,
    Listener,
    Receiver,
    Surroundings,
    Unreachable,
    explain,
    not_ready,
    rate_limit,
)
from workers.realtime.messages import Dial

# Shares the one event loop among sockets, so that agents that flood it cannot make other calls late.

# A socket's frames are taken as they come until they have cost this much beyond its share of the time.
AT_ONCE_S, SHARE = 0.0005, 0.05
# What waits is then worked off in turns of this length: one socket's in each pass of the loop.
TURN_S = 0.001
LAST_WORDS_S = 0.005
USUAL_FRAMES_PER_S = 1000
FLOOD_FRAMES = 15_000
"""Beyond the usual rate."""

Frame = TypeVar("Frame")


class Intake(Generic[Frame]):
    """Hands frames on in order. The socket is not read while any wait."""

    def __init__(
        self, socket: asyncio.Transport, take: Callable[[Frame], None], on_flood: Callable[[], None]
    ) -> None:
        self.turns_taken = 0
        self._socket, self._take, self._on_flood = socket, take, on_flood
        self._waiting: deque[Frame] = deque()
        self._excess = self._spent_s = 0.0
        self._last_s = monotonic()

    @property
    def is_flooded(self) -> bool:
        return self._excess > FLOOD_FRAMES

    def put(self, frame: Frame) -> None:
        if self.is_flooded:
            return
        now_s = monotonic()
        if (passed_s := now_s - self._last_s) >= TURN_S:
            self._last_s, self._spent_s = now_s, max(self._spent_s - passed_s * SHARE, 0)
            self._excess = max(self._excess - passed_s * USUAL_FRAMES_PER_S, 0)
        self._excess += 1
        if self.is_flooded:
            self._waiting.clear()
            self._on_flood()
        elif self._waiting:
            self._waiting.append(frame)
        elif self._spent_s < AT_ONCE_S:
            self._take(frame)
            self._spent_s += monotonic() - now_s
        else:
            self._waiting.append(frame)
            if not self._socket.is_closing():
                self._socket.pause_reading()
                _join_queue(self)

    def take_turn(self) -> bool:
        """Whether it needs another."""
        self.turns_taken += 1
        until_s = monotonic() + TURN_S
        while self._waiting and monotonic() < until_s and not self._socket.is_closing():
            self._take(self._waiting.popleft())
        if self._socket.is_closing():
            return False
        if not self._waiting:
            self._socket.resume_reading()
        return bool(self._waiting)

    def finish(self) -> None:
        """The socket has closed. An agent's last words may say why, so they get a little time."""
        until_s = thread_time() + LAST_WORDS_S
        while self._waiting and thread_time() < until_s:
            self._take(self._waiting.popleft())
        self._waiting.clear()


_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, list[Intake[Any]]] = WeakKeyDictionary()


def _join_queue(intake: Intake[Any]) -> None:
    loop = asyncio.get_running_loop()
    queue = _queues.setdefault(loop, [])
    if not queue:
        loop.call_soon(_serve, queue)
    queue.append(intake)


def _serve(queue: list[Intake[Any]]) -> None:
    """Whoever has had fewest turns goes first, so that a short burst never waits behind a flood."""
    intake = min(queue, key=lambda each: each.turns_taken)
    queue.remove(intake)
    if queue:
        asyncio.get_running_loop().call_soon(_serve, queue)
    if intake.take_turn():
        _join_queue(intake)


# A call's WebSocket.

CLOSE_WAIT_S = 1
# A message is decoded in one go while other calls wait. This much audio at 24 kHz takes about a frame.
MAX_MESSAGE_BYTES = 2 * 2**20
MAX_UNSENT_BYTES = 2**20
_FLOODED = "the agent flooded the call with WebSocket frames"
_TOO_BIG = f"the agent sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"

# Looking a member up in its enum costs as much as a call.
_TEXT, _BINARY = WSMsgType.TEXT, WSMsgType.BINARY

_Frame = tuple[WSMsgType, bool, bytes]


def speaking(dialect: Callable[[Setup], Dialect]) -> Connect:
    """Connects to the route's URL with its headers."""

    async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
        connection, url = WebSocket(receiver, dial.rules.limits.connect_s), dial.route.url
        spoken = dialect(dial.setup)
        if spoken.parameters_in_query and dial.route.parameters:
            url += ("&" if "?" in url else "?") + urlencode(dial.route.parameters, errors="surrogateescape")
        receiver.speak(spoken, connection)
        await connection.connect(url, dial.route.headers, surroundings.tls)

    return connect


class WebSocket(picows.WSListener):
    def __init__(self, receiver: Listener, connect_s: float) -> None:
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
            self._transport.send(_BINARY if type(message) is Binary else _TEXT, message)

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
        if is_last and kind in (_TEXT, _BINARY):
            self._receiver.on_message(payload, is_text=kind == _TEXT)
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
            self._is_text = kind == _TEXT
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
