"""Serves the speech server's control channels over TCP. Its sessions are set up by the agent's SIP end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from weakref import WeakValueDictionary

from reference_agent.platforms import REGISTERED
from reference_agent.resources import Resources
from reference_agent.sessions.hosted import RetellSession
from reference_agent.sessions.sip import SipSession
from reference_agent.settings import CallSettings
from reference_agent.sip.answering import Callee, Offer, Section
from reference_agent.sip.server import serving_sip
from reference_agent.speech.session import RESOURCES, SpeechSession
from reference_agent.speech.synthesizer import Voice
from reference_agent.speech.wire import length_of, read_request
from reference_agent.trace import Event

_Sessions = WeakValueDictionary[str, SpeechSession]


class _SpeechCallee(SpeechSession):
    trace_url: str | None = None
    control_port: int

    def take_trace(self) -> list[Event]:
        return []

    def answer(self, section: Section) -> list[str] | None:
        asked = section.attributes
        if section.kind != "application" or asked.get("resource") not in RESOURCES:
            return None
        return [
            f"m=application {self.control_port} TCP/MRCPv2 1",
            "a=setup:passive",
            f"a=connection:{'existing' if asked.get('connection') == 'existing' else 'new'}",
            f"a=channel:{self.id}@{asked['resource']}",
            f"a=cmid:{asked.get('cmid', 1)}",
        ]


@asynccontextmanager
async def serving_sip_and_mrcp(
    resources: Resources, defaults: CallSettings | None = None, *, host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """An INVITE that asks for a resource reaches the speech server, and any other the agent."""
    settings, sessions = defaults or CallSettings(), _Sessions()
    writers: set[asyncio.StreamWriter] = set()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.add(writer)
        with closing(writer), suppress(ValueError, EOFError, OSError):
            while True:
                await _take_request(reader, lambda data: _write(writer, data), sessions)
                await writer.drain()
        writers.discard(writer)

    def make_callee(offer: Offer) -> Callee:
        if offer.user in REGISTERED:
            return RetellSession(resources, settings, offer, REGISTERED[offer.user])
        if not any("resource" in section.attributes for section in offer.sections):
            return SipSession(resources, settings, offer)
        callee = _SpeechCallee(resources, voice, settings, offer.rtp)
        callee.control_port, sessions[callee.id] = control.sockets[0].getsockname()[1], callee
        return callee

    control = await asyncio.start_server(converse, host, 0)
    try:
        with closing(Voice(resources)) as voice:
            async with serving_sip(make_callee, host=host, port=port) as url:
                yield url
    finally:
        control.close()
        for writer in writers:
            writer.close()


async def _take_request(
    reader: asyncio.StreamReader, send: Callable[[bytes], None], sessions: _Sessions
) -> None:
    first_line = await reader.readline()
    request = read_request(
        first_line + await reader.readexactly(length_of(first_line) - len(first_line)), send
    )
    if session := sessions.get(request.header("Channel-Identifier").partition("@")[0]):
        session.handle(request)
    else:
        request.respond(405)


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)
