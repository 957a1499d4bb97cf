"""Connects a call to a speech server: an INVITE for the audio and two resources, then their channels."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import replace

from workers.protocols.base import Binary
from workers.protocols.mrcp.messages import RECOGNIZER, SYNTHESIZER, Framer, MessageError, channel_of
from workers.protocols.mrcp.platform import MEDIA_ID, Mrcp
from workers.protocols.sip.sdp import Media
from workers.realtime.connections.base import Declined, Receiver, Surroundings
from workers.realtime.connections.sip import SipConnection, place_call
from workers.realtime.messages import Dial

_PROTO = "TCP/MRCPv2"
_RESOURCES = (SYNTHESIZER, RECOGNIZER)
_CONNECT_S = 5
_DISCARD_PORT = 9


class _Control(asyncio.Protocol):
    """One TCP connection, which may carry both channels."""

    def __init__(self, receiver: Receiver) -> None:
        self.transport: asyncio.Transport
        self._receiver, self._framer = receiver, Framer()
        self._is_live = self._is_lost = False
        self._early = b""

    def start(self) -> None:
        self._is_live = True
        self.data_received(self._early)
        if self._is_lost:
            self.connection_lost(None)
        else:
            self.transport.resume_reading()

    def close(self) -> None:
        self._is_live = False
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]  # uvloop's is no subclass

    def data_received(self, data: bytes) -> None:
        if not self._is_live:
            self._early += data
            self.transport.pause_reading()
            return
        try:
            for message in self._framer.feed(data):
                self._receiver.on_message(message, is_text=True)
        except MessageError as error:
            self._receiver.on_broken(f"the speech server sent {error}")
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        if self._is_live:
            self._receiver.on_closed("the speech server closed its control connection")


class _MrcpConnection:
    def __init__(self, sip: SipConnection) -> None:
        self.controls: dict[str, _Control] = {}
        """By channel."""
        self._sip = sip

    def send(self, messages: Iterable[bytes]) -> None:
        for message in messages:
            if isinstance(message, Binary):
                self._sip.send((message,))
            elif not (transport := self.controls[channel_of(message)].transport).is_closing():
                transport.write(message)

    async def close(self) -> None:
        # A server takes a connection that closes before the BYE for a fault.
        try:
            await self._sip.close()
        finally:
            for control in self.controls.values():
                control.close()


async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    dialect = Mrcp(dial.setup)
    # Parameters go to the resources, and so not into the INVITE.
    invite = replace(dial, route=dial.route.model_copy(update={"parameters": {}}))
    offer = [_offer(SYNTHESIZER, "new"), _offer(RECOGNIZER, "existing")]
    sip = await place_call(invite, receiver, surroundings, dialect, offer=offer)
    connection, channels = _MrcpConnection(sip), {}
    secret_names = dial.secret_names if dial.route.parameters else ()
    try:
        opened: dict[tuple[str, int], _Control] = {}
        for resource, answer in zip(_RESOURCES, sip.answer, strict=False):
            channels[resource] = _channel(resource, answer)
            place = await sip.reach(answer.address, answer.port, secret_names)
            if place not in opened or answer.get("connection") == "new":
                opened[place] = await _open(*place, receiver)
            connection.controls[channels[resource]] = opened[place]
        dialect.use_channels(channels)
        receiver.speak(dialect, connection)
    except BaseException:
        await connection.close()
        raise
    sip.start()
    for control in set(connection.controls.values()):
        control.start()


def _offer(resource: str, connection: str) -> Media:
    attributes = ("setup", "active"), ("connection", connection), ("resource", resource), ("cmid", MEDIA_ID)
    return Media("application", _DISCARD_PORT, _PROTO, ("1",), attributes)


def _channel(resource: str, answer: Media) -> str:
    channel = answer.get("channel") or ""
    if not answer.port:
        fix = "use an MRCPv2 server that has both speechsynth and speechrecog, with channels to spare"
        raise Declined(f"the server refused the resource {resource}. Fix: {fix}")
    if answer.proto.lower() != _PROTO.lower() or not re.fullmatch(f"[!-?A-~]{{1,200}}@{resource}", channel):
        cause = f"the server's SDP answer has no {_PROTO} channel for {resource}"
        raise Declined(f"{cause}. Fix: have it serve MRCPv2 over plain TCP")
    return channel


async def _open(host: str, port: int, receiver: Receiver) -> _Control:
    try:
        async with asyncio.timeout(_CONNECT_S):
            loop = asyncio.get_running_loop()
            return (await loop.create_connection(lambda: _Control(receiver), host, port))[1]
    except OSError as error:  # a timeout too
        cause = f"the server's MRCPv2 port, {port} on {host}, took no connection"
        raise Declined(f"{cause}. Fix: let TCP through to it, or correct the address in its SDP") from error
