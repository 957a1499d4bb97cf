"""Answers WebRTC offers, and works for a LiveKit server."""

import asyncio
import json
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any, Protocol

import aiohttp
import av
import jwt
from aiohttp import web
from aiortc import (
    MediaStreamTrack,
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCPeerConnection,
    RTCSessionDescription,
)
from aiortc.rtp import RtpPacket
from livekit.protocol import agent, models, rtc

from reference_agent.sessions.base import Message
from reference_agent.sessions.webrtc import Data
from reference_agent.settings import SettingsError
from reference_agent.trace import Traced, reporting

# Joins a session to aiortc.

_FRAME_S = 0.02
_JOIN_WAIT_S = 15


class Callee(Traced, Protocol):
    closed: str | None

    def opening(self) -> list[Message]: ...

    def receive(self, message: Message) -> list[Message]: ...

    def tick(self) -> list[Message]: ...

    def close(self, reason: str) -> None: ...


MakeCallee = Callable[[Mapping[str, str]], Callee]
"""Takes a call's settings."""


class _Link(MediaStreamTrack):
    """As a track, it gives aiortc the session's packets, which are encoded already."""

    kind = "audio"

    def __init__(self, callee: Callee, address: str) -> None:
        super().__init__()
        self.channel: RTCDataChannel | None = None
        self._callee, self._address = callee, address
        self._packets: asyncio.Queue[bytes] = asyncio.Queue()
        self._peers: list[RTCPeerConnection] = []

    async def recv(self) -> "av.Packet[Any]":
        data = await self._packets.get()
        packet = av.Packet(data[12:])
        packet.pts, packet.time_base = int.from_bytes(data[4:8]), Fraction(1, 48_000)
        return packet

    def new_peer(self) -> RTCPeerConnection:
        # With no list of servers, aiortc would ask a public one.
        peer = RTCPeerConnection(RTCConfiguration([], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        self._peers.append(peer)

        @peer.on("datachannel")
        def listen(channel: RTCDataChannel) -> None:
            self.channel = self.channel or channel
            channel.on("message", lambda data: self._take(data if isinstance(data, str) else Data(data)))

        return peer

    async def describe(self, peer: RTCPeerConnection) -> str:
        """Our offer or answer. aiortc would leave out loopback, and hold 80 ms of what it hears."""
        audio = peer.getTransceivers()[0]
        vars(audio.receiver)["_handle_rtp_packet"] = self._hear
        ice: Any = audio.receiver.transport.transport._connection
        gather = ice.get_component_candidates
        ice.get_component_candidates = lambda component, addresses: gather(component, [self._address])
        await peer.setLocalDescription()
        return peer.localDescription.sdp

    async def talk(self) -> None:
        """Until either side has hung up."""
        async with aiohttp.ClientSession() as client, reporting(self._callee, client):
            await self._keep_time()

    async def _keep_time(self) -> None:
        start_s, ticks = time.monotonic(), 0
        self._send(self._callee.opening())
        while not self._callee.closed and not self._states() & {"failed", "closed"}:
            if self._states() == {"connected"}:
                self._send(self._callee.tick())
            elif time.monotonic() - start_s > _JOIN_WAIT_S:
                return
            ticks += 1
            await asyncio.sleep(start_s + ticks * _FRAME_S - time.monotonic())

    async def hang_up(self) -> None:
        self._callee.close("the connection ended")
        await asyncio.gather(*(peer.close() for peer in self._peers))

    def _states(self) -> set[str]:
        return {peer.connectionState for peer in self._peers}

    async def _hear(self, packet: RtpPacket, arrival_time_ms: int) -> None:
        plain = RtpPacket(
            packet.payload_type, 0, packet.sequence_number, packet.timestamp, payload=packet.payload
        )
        self._take(plain.serialize())

    def _take(self, message: Message) -> None:
        self._send(self._callee.receive(message))

    def _send(self, messages: list[Message]) -> None:
        for message in messages:
            if not isinstance(message, str | Data):
                self._packets.put_nowait(message)
            elif self.channel and self.channel.readyState == "open":
                self.channel.send(message if isinstance(message, str) else bytes(message))


# Offers, as Pipecat's SmallWebRTC takes them.


class Offers:
    def __init__(self, make_callee: MakeCallee) -> None:
        self._make_callee = make_callee
        self._calls: set[asyncio.Task[None]] = set()

    async def answer(self, request: web.Request) -> web.Response:
        assert request.transport
        try:
            body = await request.json()
            callee = self._make_callee({**request.query, **(body.get("request_data") or {})})
            offer = RTCSessionDescription(body["sdp"], "offer")
        except (AttributeError, KeyError, TypeError, ValueError, SettingsError) as error:
            raise web.HTTPBadRequest(text=f"the offer cannot be taken: {error}") from None
        link = _Link(callee, request.transport.get_extra_info("sockname")[0])
        try:
            await (peer := link.new_peer()).setRemoteDescription(offer)
            peer.addTrack(link)
            answer = await link.describe(peer)
        except Exception as error:
            await link.hang_up()
            raise web.HTTPBadRequest(text=f"the offer's SDP cannot be used: {error}") from None
        self._calls.add(call := asyncio.create_task(self._hold(link)))
        call.add_done_callback(self._calls.discard)
        return web.json_response({"sdp": answer, "type": "answer", "pc_id": link.id})

    async def hang_up(self, _: web.Application) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _hold(self, link: _Link) -> None:
        try:
            await link.talk()
        finally:
            await link.hang_up()


# A LiveKit worker.

_RETRY_S = 0.25


async def work_for(url: str, make_callee: MakeCallee, key: str, secret: str, name: str = "") -> None:
    """Takes the server's jobs until it is cancelled, and waits for the server whenever that is away."""
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
        asyncio.TaskGroup() as jobs,
    ):
        while True:
            with warnings.catch_warnings(action="ignore"):  # Of a development server's short secret.
                token = jwt.encode(
                    {"iss": key, "exp": int(time.time()) + 600, "video": {"agent": True}}, secret
                )
            with suppress(aiohttp.ClientError, OSError):
                async with _socket(http, f"{url}/agent", token) as server:
                    await server.send_bytes(
                        agent.WorkerMessage(register={"agent_name": name}).SerializeToString()
                    )
                    async for frame in server:
                        message = agent.ServerMessage.FromString(frame.data)
                        if message.HasField("availability"):
                            yes = {"job_id": message.availability.job.id, "available": True}
                            await server.send_bytes(agent.WorkerMessage(availability=yes).SerializeToString())
                        elif message.HasField("assignment"):
                            jobs.create_task(_join(http, url, message.assignment, make_callee))
            await asyncio.sleep(_RETRY_S)


def _socket(http: aiohttp.ClientSession, url: str, token: str) -> Any:
    return http.ws_connect(url, headers={"Authorization": f"Bearer {token}"})


async def _join(
    http: aiohttp.ClientSession, url: str, job: agent.JobAssignment, make_callee: MakeCallee
) -> None:
    with suppress(aiohttp.ClientError, OSError, SettingsError):
        async with _socket(http, f"{job.url or url}/rtc", job.token) as room:
            link = _Link(
                make_callee(json.loads(job.job.metadata or "{}")), room.get_extra_info("sockname")[0]
            )
            subscribed = asyncio.Event()
            signalling = asyncio.create_task(_signal(room, link, subscribed))
            signalling.add_done_callback(lambda _: subscribed.set())
            try:
                await subscribed.wait()
                if not signalling.done():
                    await link.talk()
            finally:
                signalling.cancel()
                await asyncio.gather(signalling, link.hang_up(), return_exceptions=True)


async def _signal(room: aiohttp.ClientWebSocketResponse, link: _Link, subscribed: asyncio.Event) -> None:
    async def send(**fields: Any) -> None:
        await room.send_bytes(rtc.SignalRequest(**fields).SerializeToString())

    ears, mouth = link.new_peer(), link.new_peer()
    async for frame in room:
        signal = rtc.SignalResponse.FromString(frame.data)
        match signal.WhichOneof("message"):
            case "join":
                await send(add_track={"cid": link.id, "type": models.AUDIO, "source": models.MICROPHONE})
            case "track_published":
                mouth.addTransceiver(link, "sendonly")
                link.channel = mouth.createDataChannel("_reliable")
                await send(offer={"type": "offer", "sdp": await link.describe(mouth)})
            case "answer":
                await mouth.setRemoteDescription(RTCSessionDescription(signal.answer.sdp, "answer"))
            case "offer":
                await ears.setRemoteDescription(RTCSessionDescription(signal.offer.sdp, "offer"))
                await send(answer={"type": "answer", "sdp": await link.describe(ears)})
            case "track_subscribed":
                subscribed.set()
            case "leave":
                break
    await link.hang_up()
