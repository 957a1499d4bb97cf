"""A WebRTC peer connection. aiortc does ICE, DTLS and the data channels, and RTP goes round it.

Its own RTP path has a thread for each call and holds audio back for 80 ms. It has no public way past
that, nor to choose addresses, so every use of its private names is in this file, and its version is pinned.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from ipaddress import ip_address
from typing import Any

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCDtlsTransport,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCRtpTransceiver,
    RTCSessionDescription,
    sdp,
)
from aiortc.exceptions import InvalidStateError, OperationError

from workers.protocols.base import Binary
from workers.protocols.webrtc import OpusRtp
from workers.realtime.connections.base import Receiver

_OPUS = "audio/opus"
_MAX_CANDIDATES = 30
_MAX_MESSAGE_BYTES = 2**20
_CLOSE_WAIT_S = 1

Admits = Callable[[str, int], bool]


class BadDescription(Exception):
    """Says what is wrong with the agent's SDP or candidate."""


class Peer:
    """Takes only Opus, with audio and data on one transport."""

    def __init__(
        self,
        receiver: Receiver,
        local_addresses: Callable[[list[str]], list[str]],
        *,
        stun_url: str | None = None,
        admits: Admits = lambda host, port: True,
    ) -> None:
        """`local_addresses` chooses where to listen, given the machine's addresses other than loopback."""
        self.tried: list[str] = []
        """The agent's addresses."""
        self.hears: Callable[[sdp.MediaDescription], bool] = lambda section: True
        """Of the agent's audio sections, the first that this accepts is its voice."""
        self._receiver, self._local_addresses, self._admits = receiver, local_addresses, admits
        # An empty list, since None would stand for a public server.
        servers = [RTCIceServer(stun_url)] if stun_url else []
        self._pc = RTCPeerConnection(RTCConfiguration(servers, bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        self._pc.on("connectionstatechange", self._on_change)
        self._pc.on("datachannel", self._listen)
        self._changed = asyncio.Event()
        self._channel: RTCDataChannel | None = None
        self._dialect: OpusRtp | None = None
        self._transports: list[RTCDtlsTransport] = []
        self._voice: tuple[int, bytes] | None = None
        """The payload type of the agent's voice, and its SSRC if it names one."""
        self._was_connected = False

    @property
    def has_voice(self) -> bool:
        return self._voice is not None

    @property
    def has_path(self) -> bool:
        """Whether ICE has succeeded."""
        return self._pc.iceConnectionState == "completed"

    async def offer(self, dialect: OpusRtp, direction: str, channels: Sequence[str], msid: str = "") -> str:
        """For a peer that sends. Data goes on the first channel."""
        self._dialect, audio = dialect, self._pc.addTransceiver("audio", direction)
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        audio.setCodecPreferences([codec for codec in codecs if codec.mimeType.lower() == _OPUS])
        audio.sender._ssrc = dialect.ssrc
        if msid:
            audio.sender._stream_id, audio.sender._track_id = msid.split()
        self._channel, *_ = (self._listen(self._pc.createDataChannel(label)) for label in channels)
        self._take_over()
        await self._pc.setLocalDescription(await self._pc.createOffer())
        return self._pc.localDescription.sdp

    async def take_answer(self, answer: str) -> None:
        """Raises BadDescription."""
        sections = await self._take(answer, "answer")
        if not (self._dialect and sections and (kind := _opus_type(sections[0])) is not None):
            raise BadDescription("it refuses Opus audio")
        if sections[0].direction in ("sendonly", "inactive"):
            raise BadDescription(f"its audio is {sections[0].direction}, so it would not hear the caller")
        self._dialect.payload_type = kind

    async def answer(self, offer: str) -> str:
        """Raises BadDescription."""
        await self._take(offer, "offer")
        await self._pc.setLocalDescription(await self._pc.createAnswer())
        return self._pc.localDescription.sdp

    async def add_candidate(self, line: str) -> None:
        """Once the agent's SDP has been taken. Raises BadDescription."""
        try:
            candidate = sdp.candidate_from_sdp(line.removeprefix("candidate:"))
        except (AssertionError, ValueError, IndexError):
            raise BadDescription("a candidate cannot be read") from None
        for transport in self._transports[:1]:
            await transport.transport.addRemoteCandidate(candidate)

    async def connected(self) -> bool:
        """Waits until audio and data can flow, or never will."""
        while self._pc.connectionState not in ("failed", "closed"):
            if self._pc.connectionState == "connected" and (
                not self._channel or self._channel.readyState != "connecting"
            ):
                self._was_connected = True
                return True
            self._changed.clear()
            await self._changed.wait()
        return False

    def send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            if type(message) is Binary:
                self._send_rtp(message)
            elif self._channel and self._channel.readyState == "open":
                self._channel.send(
                    message.decode() if self._dialect and self._dialect.speaks_text else message
                )

    async def close(self) -> None:
        self._was_connected = False
        # It goes on alone if it is slow, since to cancel it would leave its sockets open.
        await asyncio.wait([asyncio.ensure_future(self._pc.close())], timeout=_CLOSE_WAIT_S)

    def _send_rtp(self, packet: bytes) -> None:
        dtls: Any = self._transports[0]
        if dtls.state == "connected" and (pair := dtls.transport._connection._nominated.get(1)):
            pair.protocol.transport.sendto(dtls._tx_srtp.protect(bytes(packet)), pair.remote_addr)

    async def _take(self, text: str, kind: str) -> list[sdp.MediaDescription]:
        """Gives the audio sections."""
        try:
            description = sdp.SessionDescription.parse(text)
            # Candidates are added apart, once the transport exists and has been confined.
            candidates = [each for section in description.media for each in section.ice_candidates]
            lines = text.splitlines(keepends=True)
            bare = "".join(
                line for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates"))
            )
            await self._pc.setRemoteDescription(RTCSessionDescription(bare, kind))
        except OperationError:
            raise BadDescription("it refuses Opus audio") from None
        except (
            AssertionError,
            AttributeError,
            InvalidStateError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise BadDescription(
                f"its SDP cannot be used ({str(error)[:200] or 'it is malformed'})"
            ) from None
        self._take_over()
        if not self._transports:
            raise BadDescription("its SDP has no section for audio or data")
        for candidate in candidates:
            await self._transports[0].transport.addRemoteCandidate(candidate)
        audio = [section for section in description.media if section.kind == "audio" and section.port]
        for section in audio:
            kind_of_opus = _opus_type(section)
            if (
                kind_of_opus is not None
                and section.direction in ("sendrecv", "sendonly")
                and self.hears(section)
            ):
                self._voice = kind_of_opus, section.ssrc[0].ssrc.to_bytes(4) if section.ssrc else b""
                break
        return audio

    def _take_over(self) -> None:
        transceivers: list[RTCRtpTransceiver] = self._pc.getTransceivers()
        for each in transceivers:
            vars(each.sender)["send"] = vars(each.receiver)["receive"] = _do_nothing
        in_use = [each.sender.transport for each in transceivers]
        for transport in [*in_use, *([self._pc.sctp.transport] if self._pc.sctp else [])]:
            if transport not in self._transports:
                self._transports.append(transport)
                vars(transport).update(_handle_rtp_data=self._on_rtp, _handle_rtcp_data=_do_nothing)
                self._confine(transport.transport._connection)

    def _confine(self, ice: Any) -> None:
        """ICE listens only where it is told, and sends only to addresses that are admitted."""
        gather, add, answer_check = (
            ice.get_component_candidates,
            ice.add_remote_candidate,
            ice.request_received,
        )

        async def gather_chosen(component: int, addresses: list[str]) -> Any:
            return await gather(component, self._local_addresses(addresses))

        async def add_admitted(candidate: Any) -> None:
            if (
                candidate is None
                or candidate.transport.lower() != "udp"
                or len(self.tried) >= _MAX_CANDIDATES
            ):
                return
            place = f"[{candidate.host}]" if ":" in candidate.host else candidate.host
            if (address := f"{place}:{candidate.port}") not in self.tried and self._may_dial(
                candidate.host, candidate.port
            ):
                self.tried.append(address)
                await add(candidate)

        def answer_admitted(message: object, address: tuple[str, int], protocol: object) -> None:
            # Whoever sends a check becomes a candidate.
            if self._may_dial(*address):
                answer_check(message, address, protocol)

        ice.get_component_candidates, ice.add_remote_candidate = gather_chosen, add_admitted
        ice.request_received = answer_admitted

    def _may_dial(self, host: str, port: int) -> bool:
        """A name would be looked up by multicast, so only an address will do."""
        try:
            address = ip_address(host)
        except ValueError:
            return False
        is_one_host = not (address.is_multicast or address.is_unspecified)
        return is_one_host and 0 < port <= 65535 and self._admits(host, port)

    async def _on_rtp(self, data: bytes, arrival_time_ms: int) -> None:
        if self._voice and data[1] & 0x7F == self._voice[0] and data.startswith(self._voice[1], 8):
            self._receiver.on_message(data, is_text=False)

    def _listen(self, channel: RTCDataChannel) -> RTCDataChannel:
        channel.on("message", self._on_data)
        for event in ("open", "close"):
            channel.on(event, self._changed.set)
        return channel

    def _on_data(self, message: str | bytes) -> None:
        if len(message) > _MAX_MESSAGE_BYTES:
            self._receiver.on_broken(f"the agent sent a message of over {_MAX_MESSAGE_BYTES >> 20} MiB")
        else:
            self._receiver.on_message(message.encode() if isinstance(message, str) else message, is_text=True)

    def _on_change(self) -> None:
        self._changed.set()
        if self._was_connected and (state := self._pc.connectionState) in ("failed", "closed"):
            self._receiver.on_closed(
                "the connection was lost" if state == "failed" else "it closed the connection"
            )


def _opus_type(section: sdp.MediaDescription) -> int | None:
    return next((each.payloadType for each in section.rtp.codecs if each.mimeType.lower() == _OPUS), None)


async def _do_nothing(*_: object) -> None:
    pass
