"""A call joined to its connection."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from time import monotonic

from presets.path import Stems
from presets.transport.jitter import send_delays_ms
from scenarios.recording import Violation
from workers.engine.call import Call
from workers.protocols.base import Binary, Dialect, FromAgent, Refused
from workers.realtime.connection import Connection
from workers.realtime.messages import Dial, Dropped, Failed, Finished, Report

# An agent that closes this soon, without a sound, refused the call.
REFUSAL_MS = 3000
LONGEST_CONNECT_S = 600

log = logging.getLogger(__name__)


class Leg:
    def __init__(self, dial: Dial) -> None:
        self.dial = dial
        self.until_s = dial.until_s
        self.call: Call
        self.connection: Connection
        self.start_s: float | None = None
        self.over = asyncio.Event()
        self.connecting: asyncio.Timeout | None = None
        stems = dial.stems
        self._holds_ms = send_delays_ms(stems.jitter_ms, stems.jitter_seed) if stems.jitter_ms else None
        self._held: deque[list[bytes]] = deque()

    def renew(self, until_s: float) -> None:
        """A call that is still ringing is given up on time too."""
        self.until_s = until_s
        if self.connecting and not self.connecting.expired():
            wait_s = min(until_s - monotonic(), LONGEST_CONNECT_S)
            self.connecting.reschedule(asyncio.get_running_loop().time() + wait_s)

    def speak(self, dialect: Dialect, connection: Connection) -> None:
        dial = self.dial
        self.call, self.connection = (
            Call(dialect, dial.script, dial.rules, dial.stems, dial.profile),
            connection,
        )

    def send_tick(self, messages: list[bytes]) -> None:
        """Jitter holds each frame back for a while. The opening is on time, as it starts the clock."""
        if self._holds_ms is None or self.call.payload is None:
            self.connection.send(messages)
            return
        self._held.append(self._to_hold(messages))
        asyncio.get_running_loop().call_later(next(self._holds_ms) / 1000, self._release)

    def send(self, messages: Iterable[bytes]) -> None:
        """Nothing overtakes a frame that is held."""
        if self._held:
            self._held[-1] += self._to_hold(list(messages))
        else:
            self.connection.send(messages)

    def flush(self) -> None:
        while self._held:
            self._release()

    async def close(self) -> None:
        await self.connection.close()
        self.call.close()
        self.dial = replace(self.dial, stems=Stems(self.dial.stems.rate_hz, {}))

    def _to_hold(self, messages: list[bytes]) -> list[bytes]:
        """Sends at once what does not travel with the audio."""
        if not self.call.dialect.signals_apart:
            return messages
        self.connection.send([message for message in messages if type(message) is not Binary])
        return [message for message in messages if type(message) is Binary]

    def _release(self) -> None:
        if self._held:
            self.connection.send(self._held.popleft())

    def now_ms(self) -> float:
        return 0.0 if self.start_s is None else (monotonic() - self.start_s) * 1000

    def on_message(self, message: bytes, *, is_text: bool) -> None:
        try:
            if replies := self.call.receive(message, self.now_ms(), is_text=is_text):
                self.send(replies)
        except Exception as error:
            self.crash(error)

    def on_event(self, event: FromAgent) -> None:
        self.send(self.call.take([event], self.now_ms()))

    def crash(self, error: Exception) -> None:
        """A fault of ours ends this call alone, and is never held against the agent."""
        log.error("call %s broke", self.dial.id, exc_info=error)
        self.call.take([Refused(f"talkover broke while placing the call: {error!r}")], self.now_ms())

    def on_broken(self, violation: str) -> None:
        if not self.call.ending:
            self.call.break_off(self.now_ms(), violation)

    def on_closed(self, detail: str) -> None:
        self.call.hang_up(self.now_ms(), "agent", detail)

    def outcome(self) -> Report:
        call, ending = self.call, self.call.ending
        if not ending:
            return Dropped(self.dial.id)
        if call.refusal:
            return Failed(self.dial.id, call.refusal.reason, retry_after_s=call.refusal.retry_after_s)
        recording = call.recording()
        silent = not call.playback.end and not any(isinstance(e, Violation) for e in recording.events)
        if ending.by == "agent" and ending.at_ms < REFUSAL_MS and silent:
            fix = "check the route's parameters and headers, and the agent's log"
            return Failed(self.dial.id, f"the agent refused the call ({ending.detail}). Fix: {fix}")
        return Finished(self.dial.id, recording, self.start_s)
