"""Posts a call's trace to its `trace_url`, in a task of its own so that audio never waits for it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from aiohttp import ClientError, ClientSession, ClientTimeout

from reference_agent.trace import Event

_BATCH_EVERY_S = 1
_TIMEOUT = ClientTimeout(total=5)

_log = logging.getLogger(__name__)


class Traced(Protocol):
    trace_url: str | None

    def take_trace(self) -> list[Event]: ...


@asynccontextmanager
async def reporting(call: Traced, client: ClientSession) -> AsyncIterator[None]:
    """Post a batch every second, and the rest on leaving."""
    ended = asyncio.Event()
    task = asyncio.create_task(_report(call, client, ended))
    try:
        yield
    finally:
        ended.set()
        await task


async def _report(call: Traced, client: ClientSession, ended: asyncio.Event) -> None:
    last = False
    while not last:
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), _BATCH_EVERY_S)
        last = ended.is_set()
        if call.trace_url and (events := call.take_trace()):
            await _post(client, call.trace_url, events)


async def _post(client: ClientSession, url: str, events: list[Event]) -> None:
    """A batch is not sent twice, as the first may have arrived. The log leaves out the URL's token."""
    try:
        async with client.post(url, json=events, timeout=_TIMEOUT, allow_redirects=False) as response:
            if not response.ok:
                _log.warning("trace_url refused %d events with status %d", len(events), response.status)
    except (ClientError, TimeoutError, ValueError) as error:
        _log.warning("%d events did not reach trace_url: %s", len(events), type(error).__name__)
