"""One call at the agent's end, from its INVITE to its BYE."""

import asyncio
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import ClientSession

from reference_agent.audio import FRAME_MS
from reference_agent.settings import SettingsError
from reference_agent.sip.answering import Callee, Incoming, Offer, Refusal, write
from reference_agent.trace import reporting

_RESEND_AFTER_S = (0.5, 1, 2, 4)
_ABANDONED_S = 60
_MOST_BEHIND_S = 0.06


@dataclass(frozen=True)
class Way:
    """How a message came, and so how to answer it."""

    send: Callable[[bytes], None]
    transport: str
    host: str
    port: int


class Call(asyncio.DatagramProtocol):
    def __init__(self, invite: Incoming, way: Way) -> None:
        self._invite, self._way, self._tag = invite, way, secrets.token_hex(8)
        self._here = f"[{way.host}]:{way.port}" if ":" in way.host else f"{way.host}:{way.port}"
        self._final = invite.reply(100, "Trying", self._tag)
        self._acknowledged, self._left = asyncio.Event(), asyncio.Event()
        self._callee: Callee | None = None
        self._heard_s = 0.0

    def on_message(self, message: Incoming, way: Way) -> None:
        def reply(status: int, reason: str) -> None:
            way.send(message.reply(status, reason, self._tag))

        match message.method:
            case "INVITE" if message["cseq"] == self._invite["cseq"]:
                way.send(self._final)
            case "ACK":
                self._acknowledged.set()
            case "BYE":
                reply(200, "OK")
                self._acknowledged.set()
                self._left.set()
            case "CANCEL" | "OPTIONS":
                reply(200, "OK")  # Each call is answered at once, so a CANCEL is too late.
            case "INVITE" | "UPDATE":
                reply(488, "Not Acceptable Here")
            case "SIP/2.0":
                self._left.set()
            case _:
                reply(405, "Method Not Allowed")

    def datagram_received(self, data: bytes, addr: object) -> None:
        if self._callee:
            self._heard_s = asyncio.get_running_loop().time()
            self._callee.receive(data)

    async def run(self, make_callee: Callable[[Offer], Callee], client: ClientSession) -> None:
        """If it is cancelled, it hangs up."""
        try:
            offer = Offer(self._invite, self._way.host)
            self._callee = callee = make_callee(offer)
        except (Refusal, SettingsError) as error:
            status = error.status if isinstance(error, Refusal) else 400
            self._final = self._invite.reply(status, _plain(str(error)), self._tag)
            await self._insist(self._final, self._acknowledged)
            return
        loop = asyncio.get_running_loop()
        async with reporting(callee, client):
            try:
                rtp, _ = await loop.create_datagram_endpoint(lambda: self, sock=_even_port(self._way.host))
                try:
                    await self._answer(callee, offer, rtp)
                finally:
                    rtp.close()
            except asyncio.CancelledError:
                self._way.send(self._bye("the agent is shutting down"))
                raise
            finally:
                callee.close("the call ended")
            if not self._left.is_set():
                await self._insist(self._bye(callee.closed or ""), self._left)

    async def _answer(self, callee: Callee, offer: Offer, rtp: asyncio.DatagramTransport) -> None:
        contact = f"Contact: <sip:agent@{self._here};transport={self._way.transport}>"
        answer = offer.answered_by(callee, rtp.get_extra_info("sockname")[1])
        self._final = self._invite.reply(200, "OK", self._tag, contact, body=answer)
        await self._insist(self._final, self._acknowledged)
        loop = asyncio.get_running_loop()
        self._heard_s = due_s = loop.time()
        while self._acknowledged.is_set() and not self._left.is_set() and not callee.closed:
            for packet in callee.tick():
                rtp.sendto(packet, offer.address)
            if due_s - self._heard_s > _ABANDONED_S:
                callee.close(f"no RTP came for {_ABANDONED_S} s")
            # After a stall it carries on from now, as a burst would overflow the caller's buffer.
            due_s = (loop.time() if loop.time() - due_s > _MOST_BEHIND_S else due_s) + FRAME_MS / 1000
            await asyncio.sleep(due_s - loop.time())

    async def _insist(self, message: bytes, until: asyncio.Event) -> None:
        for wait_s in _RESEND_AFTER_S:
            self._way.send(message)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await until.wait()
                return

    def _bye(self, why: str) -> bytes:
        invite = self._invite
        target = re.search(r"sip:[^>\s]+", invite["contact"] or invite["from"])
        return write(
            f"BYE {target[0] if target else 'sip:caller'} SIP/2.0",
            f"Via: SIP/2.0/{self._way.transport.upper()} {self._here};rport;branch=z9hG4bK{self._tag}",
            "Max-Forwards: 70",
            *(f"Route: {value}" for name, value in invite.rows if name == "record-route"),
            f"From: {invite['to']};tag={self._tag}",
            f"To: {invite['from']}",
            f"Call-ID: {invite['call-id']}",
            "CSeq: 1 BYE",
            f'Reason: Q.850;cause=16;text="{_plain(why)}"',
        )


def _plain(text: str) -> str:
    """Fit for a reason phrase, and for quoting."""
    return re.sub(r"[^\w .,:;'()/=-]", "", text, flags=re.ASCII)[:200]


def _even_port(host: str) -> socket.socket:
    while True:
        bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        bound.bind((host, 0))
        if bound.getsockname()[1] % 2 == 0:
            return bound
        bound.close()
