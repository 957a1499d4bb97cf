"""Answers SIP calls over UDP and TCP."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from typing import cast

from aiohttp import ClientSession, TCPConnector

from reference_agent.sip.answering import Callee, Offer, body_length, read
from reference_agent.sip.calls import Call, Way

_MAX_CALLS = 1000


@asynccontextmanager
async def serving_sip(
    make_callee: Callable[[Offer], Callee], *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Answer calls at the URL given, and hang up on any that are left at the end."""
    async with ClientSession(connector=TCPConnector(limit=0)) as client:
        switch = _Switch(make_callee, client)
        server = await _listen(switch, host, port)
        try:
            bound_host, bound_port = server.sockets[0].getsockname()[:2]
            yield f"sip:agent@{f'[{bound_host}]' if ':' in bound_host else bound_host}:{bound_port}"
        finally:
            server.close()
            await switch.close()


async def _listen(switch: "_Switch", host: str, port: int) -> asyncio.Server:
    while True:
        server = await asyncio.start_server(switch.on_connection, host, port)
        try:
            address = server.sockets[0].getsockname()[:2]
            await asyncio.get_running_loop().create_datagram_endpoint(lambda: switch, local_addr=address)
        except OSError as error:
            server.close()
            if port or error.errno != errno.EADDRINUSE:  # A free TCP port may be taken for UDP.
                raise
        else:
            return server


class _Switch(asyncio.DatagramProtocol):
    def __init__(self, make_callee: Callable[[Offer], Callee], client: ClientSession) -> None:
        self._make_callee, self._client = make_callee, client
        self._calls: dict[str, tuple[Call, asyncio.Task[None]]] = {}
        self._writers: set[asyncio.StreamWriter] = set()
        self._udp: asyncio.DatagramTransport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._udp = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        host, port = self._udp.get_extra_info("sockname")[:2]
        if ip_address(host).is_unspecified:
            with socket.socket(self._udp.get_extra_info("socket").family, socket.SOCK_DGRAM) as facing:
                facing.connect(addr)
                host = facing.getsockname()[0]
        self._take(data, Way(lambda reply: self._udp.sendto(reply, addr), "udp", host, port))

    async def on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(reply: bytes) -> None:
            if not writer.is_closing():
                writer.write(reply)

        way = Way(send, "tcp", *writer.get_extra_info("sockname")[:2])
        self._writers.add(writer)
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                self._take(head + await reader.readexactly(body_length(head)), way)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()

    async def close(self) -> None:
        tasks = [task for _, task in self._calls.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._udp.close()
        for writer in self._writers:
            writer.close()

    def _take(self, data: bytes, way: Way) -> None:
        if not (message := read(data)):
            return
        id_ = message["call-id"]
        if id_ in self._calls:
            self._calls[id_][0].on_message(message, way)
        elif message.method == "INVITE" and len(self._calls) >= _MAX_CALLS:
            way.send(message.reply(486, "Busy Here", "busy"))
        elif message.method == "INVITE" and ";tag=" not in message["to"]:
            call = Call(message, way)
            task = asyncio.create_task(call.run(self._make_callee, self._client))
            task.add_done_callback(lambda _: self._calls.pop(id_))
            self._calls[id_] = call, task
        elif message.method == "OPTIONS":
            way.send(message.reply(200, "OK", "agent"))
        elif message.method not in ("ACK", "SIP/2.0"):
            way.send(message.reply(481, "Call/Transaction Does Not Exist", "agent"))
