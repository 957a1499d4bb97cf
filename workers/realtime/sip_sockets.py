"""The sockets of a SIP call."""

import asyncio
import errno
import itertools
import random
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import cast

from orchestrator.settings import Settings
from workers.protocols.sip.messages import Framer
from workers.realtime.connection import Declined

Address = tuple[str, int]
_ANY_PORT_TRIES = 64
_MAX_UNSENT_BYTES = 2**20
# Ports are taken in turn, so that what is still on its way to one call seldom reaches the next.
_turns = itertools.count(random.randrange(2**15))


async def resolve(host: str, port: int, family: int = socket.AF_UNSPEC) -> Address:
    """Prefers IPv4. Raises OSError."""
    with suppress(ValueError):
        return str(ip_address(host)), port
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            host, port, family=family, type=socket.SOCK_DGRAM
        )
    except UnicodeError:
        raise socket.gaierror from None
    return str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0]), port


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def host_facing(peer: Address) -> str:
    """Our address on the way to the peer. Connecting a UDP socket sends nothing."""
    with socket.socket(family_of(peer[0]), socket.SOCK_DGRAM) as probe:
        probe.connect(peer)
        return str(probe.getsockname()[0])


class Datagrams(asyncio.DatagramProtocol):
    def __init__(self, on_datagram: Callable[[bytes, Address], None]) -> None:
        self._on_datagram = on_datagram
        self.transport: asyncio.DatagramTransport | None = None

    async def open(self, host: str, settings: Settings) -> int:
        """Gives the port, which is even, as RTP asks."""
        bound = _bind(host, settings)
        port: int = bound.getsockname()[1]
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=bound)
        return port

    def send(self, data: bytes, to: Address) -> None:
        if self.transport:
            self.transport.sendto(data, to)

    def close(self) -> None:
        if self.transport:
            self.transport.close()
            self.transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Address) -> None:
        self._on_datagram(data, addr)


class Stream(asyncio.Protocol):
    """A TCP connection to the first hop."""

    def __init__(self, on_message: Callable[[bytes], None], on_lost: Callable[[str | None], None]) -> None:
        """`on_lost` is told what was wrong with the stream, if that is why."""
        self._on_message, self._on_lost = on_message, on_lost
        self._framer, self._fault = Framer(), cast(str | None, None)
        self.transport: asyncio.Transport | None = None

    async def open(self, peer: Address) -> Address:
        """Gives our end's address."""
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, *peer)
        host, port = transport.get_extra_info("sockname")[:2]
        return host, port

    def send(self, data: bytes) -> None:
        if self.transport and not self.transport.is_closing():
            self.transport.write(data)
            if self.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                self.transport.abort()

    def close(self) -> None:
        if self.transport:
            self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self._framer, self._fault = cast(asyncio.Transport, transport), Framer(), None

    def data_received(self, data: bytes) -> None:
        try:
            messages = self._framer.feed(data)
        except ValueError as error:
            self._fault, messages = str(error), []
            self.close()
        for message in messages:
            self._on_message(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport = None
        self._on_lost(self._fault)


async def is_closed_port(peer: Address, wait_s: float) -> bool:
    """Sends an empty datagram, which RTP takes for a keep-alive. Only a connected socket hears a refusal."""
    with socket.socket(family_of(peer[0]), socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(peer)
            probe.send(b"")
        except OSError:
            return True
        await asyncio.sleep(wait_s)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


def _bind(host: str, settings: Settings) -> socket.socket:
    ports = settings.even_sip_ports
    for _ in range(len(ports) or _ANY_PORT_TRIES):
        attempt = socket.socket(family_of(host), socket.SOCK_DGRAM)
        try:
            attempt.bind((host, ports[next(_turns) % len(ports)] if ports else 0))
            if attempt.getsockname()[1] % 2 == 0:
                return attempt
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                attempt.close()
                raise
        attempt.close()
    raise Declined("no port is free for the call. Fix: give TALKOVER_SIP_PORTS four ports for each call")
