"""A SIP call's sockets: they drive the signalling, and carry the RTP."""

import asyncio
import errno
import itertools
import logging
import os
import random
import secrets
import socket
import ssl
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, cast

from orchestrator.errors import InputError
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.protocols.sip import CallerOptions, SipOptions, Uri, host_and_port
from orchestrator.service.hosts import require_allowed
from orchestrator.settings import Settings
from workers.protocols.base import Ended, FromAgent, Malformed, Refused
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.messages import Framer, parse_message
from workers.protocols.sip.requests import Requests
from workers.protocols.sip.sdp import Media
from workers.protocols.sip.signalling import (
    SILENCE_S,
    Agreed,
    Event,
    Left,
    Negotiation,
    Rejected,
    Send,
    Signalling,
    State,
)
from workers.realtime.connections.base import Declined, Receiver, Surroundings, Unreachable
from workers.realtime.messages import Dial

# The sockets of a SIP call.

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
    """A TCP or TLS connection to the first hop."""

    def __init__(self, on_message: Callable[[bytes], None], on_lost: Callable[[str | None], None]) -> None:
        """`on_lost` is told what was wrong with the stream, if that is why."""
        self._on_message, self._on_lost = on_message, on_lost
        self._framer, self._fault = Framer(), cast(str | None, None)
        self.transport: asyncio.Transport | None = None

    async def open(self, peer: Address, tls: ssl.SSLContext | None = None, name: str = "") -> Address:
        """Gives our end's address. With `tls`, the peer's certificate must be for `name`."""
        secure: dict[str, Any] = (
            {"ssl": tls, "server_hostname": name, "ssl_shutdown_timeout": 1} if tls else {}
        )
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, *peer, **secure)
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


# Where a SIP call's audio goes, and whose packets count as the agent's.

_SWITCH_AFTER_PACKETS = 3


class Latch:
    def __init__(self, on_first_from_elsewhere: Callable[[Address], None]) -> None:
        """The callback is given the address in the SDP, if the first audio comes from another."""
        self.named: Address | None = None
        self._source: Address | None = None
        self._ignored = 0
        self._on_first_from_elsewhere = on_first_from_elsewhere

    def aim(self, named: Address | None) -> None:
        if named != self.named:
            self.named, self._source = named, None

    def takes(self, source: Address, packet: bytes) -> bool:
        """From the address in the SDP or, until that sends, from one other at a time, as behind NAT."""
        named, current = self.named, self._source
        if not named:
            return False
        if source != current and source[:2] != named:
            self._ignored += 1
            is_taken = current and (current[:2] == named or self._ignored < _SWITCH_AFTER_PACKETS)
            if is_taken or not b"\x80" <= packet[:1] < b"\xc0":
                return False
            if not current:
                self._on_first_from_elsewhere(named)
        self._source, self._ignored = source, 0
        return True


# A SIP call's connection: it drives the signalling, and carries the RTP.

CLOSE_WAIT_S = 1.8
"""Time for a BYE or a CANCEL to go three times."""
_MAX_MESSAGES = 2000
_PROBE_WAIT_S = 0.5

log = logging.getLogger(__name__)


async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    srtp = CallerOptions.model_validate(dial.route.options).encrypts(dial.route.url)
    dialect = Rtp(dial.setup, srtp=srtp)
    connection = await place_call(dial, receiver, surroundings, dialect)
    try:
        receiver.speak(dialect, connection)
    except BaseException:
        await connection.close()
        raise
    connection.start()


async def place_call(
    dial: Dial, receiver: Receiver, surroundings: Surroundings, dialect: Rtp, offer: Sequence[Media] = ()
) -> "SipConnection":
    """Offers these sections and then the audio. Raises Unreachable or Declined, having hung up."""
    connection = SipConnection(dial, receiver, surroundings, dialect)
    try:
        await connection.ring(offer)
    except BaseException:
        await connection.close()
        raise
    return connection


class SipConnection:
    def __init__(self, dial: Dial, receiver: Receiver, surroundings: Surroundings, dialect: Rtp) -> None:
        self._dial, self._receiver, self._dialect = dial, receiver, dialect
        self._settings, self._loop = surroundings.settings, asyncio.get_running_loop()
        self._options: SipOptions = PROTOCOLS[dial.route.protocol].options.model_validate(dial.route.options)
        self._uri = Uri.parse(self._options.proxy or dial.route.url)
        self._tls = surroundings.tls if self._uri.transport == "tls" else None
        self._rtp, self._udp = Datagrams(self._on_packet), Datagrams(self._on_message)
        self._tcp = Stream(lambda message: self._on_message(message, self._first_hop), self._on_lost)
        self._first_hop: Address
        self._media: Negotiation
        self._signalling: Signalling | None = None
        self._asker: Address
        self._latch = Latch(lambda named: self._spawn(self._check_that_it_listens(named)))
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._answered: asyncio.Future[None] = self._loop.create_future()
        self._finished = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._untold: list[FromAgent] | None = []
        """What happened before `start`."""
        self._messages, self._fault = 0, ""
        self.agent_has_left = False

    @property
    def answer(self) -> tuple[Media, ...]:
        return self._media.theirs

    async def ring(self, offer: Sequence[Media]) -> None:
        try:
            async with asyncio.timeout(SILENCE_S):
                self._first_hop = await resolve(self._uri.host, self._uri.port)
                if self._uri.transport != "udp":
                    host, port = await self._tcp.open(self._first_hop, self._tls, self._uri.host)
                else:
                    host = host_facing(self._first_hop)
                    port = await self._udp.open(host, self._settings)
                audio_port = await self._rtp.open(host, self._settings)
        except OSError as error:
            raise Unreachable(self._explain(error)) from None
        host = self._settings.sip_address or host
        self._dialect.local = host_and_port(host, audio_port)
        self._media = Negotiation(self._dialect, offer, host, audio_port, secrets.randbits(31))
        requests = Requests(self._dial.route, self._options, host, port, secrets.token_hex())
        self._signalling = Signalling(requests, self._media, self._options.answer_timeout_s)
        self._spawn(self._work())
        self._queue(self._signalling.call(self._loop.time()))
        await self._answered

    def start(self) -> None:
        """From now on the receiver is told what happens."""
        untold, self._untold = self._untold or [], None
        for event in untold:
            self._receiver.on_event(event)

    async def reach(self, host: str, port: int, secret_names: Iterable[str] = ()) -> Address:
        """The address behind a host that the agent has named. Raises Declined."""
        named, family = host_and_port(host, port), family_of(self._first_hop[0])
        if self._dial.guarded:
            self._require_allowed(host.lower(), port, list(secret_names))
        try:
            address = await asyncio.wait_for(resolve(host, port, family), SILENCE_S)
        except OSError:
            raise Declined(
                f"the agent names {named}, which is unknown. Fix: have it give an address"
            ) from None
        ip = ip_address(address[0])
        if family_of(address[0]) != family or ip.is_multicast or ip.is_unspecified:
            fix = "have it give an address of its own, of the same IP version as the route's"
            raise Declined(f"the agent names {named}, which cannot be reached. Fix: {fix}")
        return address

    def send(self, messages: Iterable[bytes]) -> None:
        if (to := self._latch.named) and (transport := self._rtp.transport):
            for message in messages:
                transport.sendto(message, to)

    async def close(self) -> None:
        self._answered.cancel()
        try:
            if self._signalling:
                self._queue(self._signalling.hang_up(self._loop.time()))
                with suppress(TimeoutError):
                    async with asyncio.timeout(CLOSE_WAIT_S):
                        await self._finished.wait()
                        await self._events.join()
        finally:
            self._signalling = None
            for pending in filter(None, (self._timer, *self._tasks)):
                pending.cancel()
            for end in (self._rtp, self._udp, self._tcp):
                end.close()

    def _require_allowed(self, host: str, port: int, secret_names: list[str]) -> None:
        """A list may have the route's host by name, and an agent knows only the address behind it."""
        for name in (self._uri.host, host) if host == self._first_hop[0] else (host,):
            try:
                require_allowed(f"sip://{host_and_port(name, port)}", secret_names, self._settings, field="")
            except InputError as error:
                problem = error.problems[0]
            else:
                return
        raise Declined(f"the agent names another address, and {problem.cause}. Fix: {problem.fix}")

    def _on_packet(self, packet: bytes, source: Address) -> None:
        if self._latch.takes(source, packet) and self._untold is None:
            self._receiver.on_message(packet, is_text=False)

    async def _check_that_it_listens(self, address: Address) -> None:
        if await is_closed_port(address, _PROBE_WAIT_S) and address == self._latch.named:
            cause = f"nothing listens at {host_and_port(*address)}, where the agent asked for our audio"
            self._tell(Refused(f"one-way audio: {cause}. Fix: correct the address in the agent's SDP"))

    def _on_message(self, data: bytes, source: Address) -> None:
        self._messages += 1
        if self._messages == _MAX_MESSAGES:
            self._fail(Rejected("the agent flooded the call with SIP messages. Fix: check the agent's log"))
        if not self._signalling or self._messages >= _MAX_MESSAGES or not data.strip(b"\r\n\0 "):
            return
        try:
            message = parse_message(data)
        except ValueError as error:
            if source[:2] == self._first_hop:  # Anyone can send to an open port, and is not the agent.
                self._on_fault(str(error))
            return
        events = self._signalling.receive(message, self._loop.time())
        if message.method and events:
            self._asker = source
        self._queue(events)

    def _on_fault(self, fault: str) -> None:
        self._fault = f"what came is not SIP ({fault}): "
        self._tell(Malformed(f"the agent sent a bad SIP message: {fault}"))

    def _on_lost(self, fault: str | None) -> None:
        """A call that is up outlives its connection, and the next request opens another."""
        if fault:
            self._on_fault(fault)
        if self._signalling and self._signalling.state in (State.CALLING, State.RINGING):
            fix = "check that the url is the agent's SIP port, and the agent's log"
            self._fail(
                Rejected(f"the {self._uri.transport.upper()} connection closed before an answer. Fix: {fix}")
            )
            self._finished.set()

    def _queue(self, events: list[Event]) -> None:
        assert self._signalling
        for event in events:
            self._events.put_nowait(event)
        if self._timer:
            self._timer.cancel()
        if (wake_s := self._signalling.wake_s) is not None:
            self._timer = self._loop.call_later(max(wake_s - self._loop.time(), 0.002), self._wake)
        if self._signalling.is_finished:
            self._finished.set()

    def _wake(self) -> None:
        if self._signalling:
            self._queue(self._signalling.wake(self._loop.time()))

    async def _work(self) -> None:
        """Events keep their order, though one may wait for a name or a connection."""
        while True:
            try:
                await self._obey(await self._events.get())
            except Declined as error:
                self._fail(Rejected(str(error)))
            except OSError as error:
                self._fail(Rejected(f"the agent can no longer be reached: {self._explain(error)}"))
            except Exception as error:
                log.exception("call %s broke", self._dial.id)
                self._fail(Rejected(f"talkover broke while placing the call: {error!r}"))
            self._events.task_done()

    async def _obey(self, event: Event) -> None:
        match event:
            case Send() if self._uri.transport != "udp":
                if not self._tcp.transport:
                    async with asyncio.timeout(SILENCE_S):
                        await self._tcp.open(self._first_hop, self._tls, self._uri.host)
                self._tcp.send(event.data)
            case Send():
                self._udp.send(event.data, self._asker if event.answers else await self._hop(event.hop))
            case Agreed() if not event.early or getattr(self._options, "early_media", False):
                audio = self._media.audio
                is_held = audio.address in ("0.0.0.0", "::")
                self._latch.aim(None if is_held else await self.reach(audio.address, audio.port))
                if not self._answered.done():
                    self._answered.set_result(None)
            case Rejected():
                self._fail(event)
            case Left():
                self.agent_has_left = True
                self._tell(Ended(event.detail))

    async def _hop(self, named: str | None) -> Address:
        """A hop that we may not or cannot use is left to the first one, so that the call is still hung up."""
        with suppress(ValueError, Declined):
            if named and (uri := Uri.parse(named)).transport == "udp":
                return await self.reach(uri.host, uri.port, self._dial.secret_names)
        return self._first_hop

    def _fail(self, event: Rejected) -> None:
        reason = self._fault + event.reason
        if self._answered.done():
            self._tell(Refused(event.reason, event.retry_after_s))
        else:
            error = Unreachable(reason) if event.unreachable else Declined(reason, event.retry_after_s)
            self._answered.set_exception(error)

    def _tell(self, event: FromAgent) -> None:
        if self._untold is None:
            self._receiver.on_event(event)
        else:
            self._untold.append(event)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(self._loop.create_task(work))

    def _explain(self, error: OSError) -> str:
        match error:
            case socket.gaierror():
                return "its host name is unknown. Fix: check the spelling; SRV records are not looked up"
            case ssl.SSLCertVerificationError():
                fix = "set SSL_CERT_FILE to its CA, and call it by the name in its certificate"
                return f"its certificate is not trusted ({error.verify_message}). Fix: {fix}"
            case ssl.SSLError() | ConnectionResetError() if self._tls:
                why = getattr(error, "reason", None) or "it closed the connection"
                return f"TLS failed ({why}). Fix: call its port for TLS, which is usually 5061"
            case TimeoutError():
                what = "TLS connection" if self._tls else "connection"
                return f"no {what} within {SILENCE_S} s. Fix: check the host and port, and any firewall"
        cause = os.strerror(error.errno).lower() if error.errno else str(error)
        return f"{cause}. Fix: start the agent, or correct the route's url and its transport"
