"""Reaches an agent as a browser does: posts an offer, and connects to the addresses in its answer."""

import asyncio
import ssl
from collections.abc import Mapping
from http import HTTPStatus

import orjson
from yarl import URL

from orchestrator.errors import InputError
from orchestrator.plan.protocols.sip import host_and_port
from orchestrator.plan.protocols.webrtc import WebRtcOptions, is_loopback
from orchestrator.service.hosts import require_allowed
from orchestrator.settings import Settings
from workers.protocols.webrtc import WebRtc
from workers.realtime.connections.base import (
    Receiver,
    Surroundings,
    Unreachable,
)
from workers.realtime.connections.http import NoWholeAnswer, request
from workers.realtime.connections.peer import BadDescription, Peer
from workers.realtime.connections.websocket import with_user_agent
from workers.realtime.messages import Dial

ICE_WAIT_S = 10
_MAX_ANSWER_BYTES = 64 * 1024
_SEE_THE_URL = "check that the url takes an offer, as Pipecat's /api/offer does, and the agent's log"


async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    route, connect_s = dial.route, dial.rules.limits.connect_s
    dialect, guard = WebRtc(dial.setup), _Guard(dial, surroundings.settings)
    loopback = ["127.0.0.1"] if is_loopback(URL(route.url).host or "") else []
    stun_url = WebRtcOptions.model_validate(route.options).stun_url
    peer = Peer(receiver, lambda others: [*loopback, *others], stun_url=stun_url, admits=guard.admits)
    receiver.speak(dialect, peer)
    try:
        offer = {"sdp": await peer.offer(dialect, "sendrecv", ["chat"]), "type": "offer"}
        body = offer | ({"request_data": route.parameters} if route.parameters else {})
        answer = await _post(route.url, route.headers, body, surroundings.tls, connect_s)
        try:
            await peer.take_answer(_sdp_in(answer))
        except BadDescription as error:
            raise Unreachable(f"it answered the offer, but {error}. Fix: {_SEE_THE_URL}") from None
        if guard.refusal and not peer.tried:
            raise Unreachable(guard.refusal)
        if not await is_connected(peer, min(connect_s, ICE_WAIT_S)):
            fix = "let UDP through both ways; if talkover is behind NAT, set options.stun_url"
            also = f". Also, {guard.refusal}" if guard.refusal else ""
            raise Unreachable(why_unconnected(peer, fix) + also)
    except BaseException:
        await peer.close()
        raise


async def is_connected(peer: Peer, wait_s: float) -> bool:
    try:
        return await asyncio.wait_for(peer.connected(), wait_s)
    except TimeoutError:
        return False


def why_unconnected(peer: Peer, fix_for_ice: str) -> str:
    if peer.has_path:
        fix = "check the fingerprint in its SDP, that it takes a data channel, and its log"
        return f"ICE found a path, but DTLS or the data channel failed on it. Fix: {fix}"
    if not peer.tried:
        fix = "give the agent's machine a network interface besides loopback, and have it offer UDP"
        return f"ICE failed: the agent named no UDP address. Fix: {fix}"
    return f"ICE failed: nothing answered at {', '.join(peer.tried[:4])}. Fix: {fix_for_ice}"


class _Guard:
    """Holds the addresses that the agent names to the operator's list."""

    def __init__(self, dial: Dial, settings: Settings) -> None:
        self.refusal = ""
        self._guarded, self._settings = dial.guarded, settings

    def admits(self, host: str, port: int) -> bool:
        try:
            if self._guarded:
                require_allowed(f"stun://{host_and_port(host, port)}", (), self._settings, field="")
        except InputError:
            fix = f"have its operator add {host} to TALKOVER_ALLOWED_HOSTS, with no port"
            cause = (
                f"the agent takes its audio at {host_and_port(host, port)}, where the service may not connect"
            )
            self.refusal = self.refusal or f"{cause}. Fix: {fix}"
            return False
        return True


def _sdp_in(answer: bytes) -> str:
    try:
        body = orjson.loads(answer)
    except ValueError:
        body = None
    match body:
        case {"sdp": str(text)}:
            return text
    raise BadDescription("not with JSON that holds `sdp`")


async def _post(
    url: str, headers: Mapping[str, str], body: object, tls: ssl.SSLContext, timeout_s: float
) -> bytes:
    headers = {"Content-Type": "application/json", **with_user_agent(headers)}
    try:
        answer = await request(
            url, headers, orjson.dumps(body), tls, timeout_s=timeout_s, max_bytes=_MAX_ANSWER_BYTES
        )
    except NoWholeAnswer as error:
        raise Unreachable(f"the offer got no whole answer ({error}). Fix: {_SEE_THE_URL}") from None
    if not answer.is_ok:
        is_refused = answer.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        fix = "check the credentials in the route's headers" if is_refused else _SEE_THE_URL
        raise Unreachable(f"it answered the offer with HTTP {answer.status}. Fix: {fix}")
    if answer.body is None:
        raise Unreachable(f"its answer is over {_MAX_ANSWER_BYTES >> 10} KiB. Fix: {_SEE_THE_URL}")
    return answer.body
