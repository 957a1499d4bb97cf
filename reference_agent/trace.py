"""The agent's own account of a call, and posting it to the call's `trace_url`."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import StrEnum
from typing import Protocol

from aiohttp import ClientError, ClientSession, ClientTimeout

from reference_agent.audio import FRAME_MS
from reference_agent.settings import CallSettings, Fault, Style

# The agent's own account of a call, as JSON events on the audio stream's clock.

Event = dict[str, object]

_MAX_UNREAD_EVENTS = 5000
_STATE_TIMER_MS = 2000


class State(StrEnum):
    LISTENING = "listening"
    THINKING = "thinking"
    SPEAKING = "speaking"


class Trace:
    """Also the call's clock, whose time is the audio heard so far."""

    def __init__(self, settings: CallSettings) -> None:
        self.now_ms = 0
        self._kept = settings.style is not Style.CHATTY
        self._timed_state = Fault.TIMED_STATE in settings.faults
        self._events: deque[Event] = deque(maxlen=_MAX_UNREAD_EVENTS)
        self._state: State | None = None
        reported = {"bargeintype", "bargein", "kill_on_barge_in", "endpointing_ms", "commit_ms"}
        self.add(
            "config", supported_bargeintypes=["speech", "hotword"], **settings.model_dump(include=reported)
        )
        self.state(State.LISTENING, at_ms=0)

    def tick(self) -> None:
        if self._timed_state and self.now_ms % _STATE_TIMER_MS == 0:
            self.add("state", state=list(State)[self.now_ms // _STATE_TIMER_MS % len(State)].value)
        self.now_ms += FRAME_MS

    def add(self, kind: str, **fields: object) -> None:
        """The event is stamped now, unless `at_ms` is among its fields."""
        if self._kept:
            self._events.append({"type": kind, "at_ms": self.now_ms, **fields})

    def state(self, state: State, *, at_ms: int) -> None:
        if state is not self._state and not self._timed_state:
            self._state = state
            self.add("state", state=state.value, at_ms=at_ms)

    def take(self) -> list[Event]:
        events = list(self._events)
        self._events.clear()
        return events


# Posts a call's trace to its `trace_url`, in a task of its own so that audio never waits for it.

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
