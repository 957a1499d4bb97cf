"""Joins each call to its connection, and runs them all from one monotonic clock."""

import asyncio
import logging
import ssl
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import ceil
from time import monotonic, thread_time

from orchestrator.settings import Settings
from presets.model import FRAME_MS
from presets.path import Stems
from presets.transport.network import send_delays_ms
from scenarios.record.recording import Violation
from workers.engine.call import Call
from workers.engine.switchboard import Switchboard
from workers.protocols.base import Binary, Dialect, FromAgent, Refused
from workers.realtime.connections.base import Connection, Declined, Surroundings, Unreachable
from workers.realtime.connections.registry import CONNECT
from workers.realtime.messages import (
    Connected,
    Dial,
    Drop,
    Dropped,
    Failed,
    Finished,
    Interpret,
    Interpreted,
    Lag,
    Order,
    Renew,
    Report,
)

# A call joined to its connection.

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
        self.batch: Batch | None = None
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
        try:
            await self.connection.close()
        finally:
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

    def on_interpreted(self, order: Interpreted) -> None:
        if isinstance(order.result, str):
            self.call.give_up(order.result)
        else:
            self.call.understood = order.result

    def on_broken(self, violation: str) -> None:
        if not self.call.ending:
            self.call.break_off(self.now_ms(), violation)

    def on_closed(self, detail: str) -> None:
        if refusal := self.call.dialect.dropped(detail):
            self.call.take([refusal], self.now_ms())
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


# Runs every live call of the process from one monotonic clock.

# Calls are spread over the frame in groups, so that none waits behind all the others, here or at the agent.
GROUPS = 4
TICK_S = FRAME_MS / 1000 / GROUPS
# A batch takes more calls until preparing it lasts this long. Meanwhile no message is read, or timed.
BATCH_S = 0.004
# Half a second, once every group has a call.
LAG_TICKS = 100


class Batch:
    """The calls whose next frames are prepared together. Each batch has a fixed cost, so few are used."""

    def __init__(self) -> None:
        self.size = 0
        self.usual_s = 0.0
        """The CPU time that it takes to prepare."""
        self._boards: dict[tuple[str, str, int], Switchboard] = {}

    def add(self, leg: Leg) -> None:
        self._board(leg).add(leg.call)
        self.usual_s += self.usual_s / (self.size or 1)
        self.size += 1

    def remove(self, leg: Leg) -> None:
        self.usual_s -= self.usual_s / self.size
        self.size -= 1
        self._board(leg).remove(leg.call)

    def prepare(self) -> None:
        if self.size:
            began_s = thread_time()
            for board in self._boards.values():
                board.prepare()
            self.usual_s += (thread_time() - began_s - self.usual_s) / 20

    def _board(self, leg: Leg) -> Switchboard:
        route = leg.dial.route
        key = (route.protocol, route.wire_codec, route.rate_hz)
        if key not in self._boards:
            self._boards[key] = Switchboard(route.rate_hz)
        return self._boards[key]


class Group:
    """The calls that send on one tick.

    Between two frames of a call every tick comes once, so its batch may be that of any of them.
    """

    def __init__(self, report: Callable[[Report], None], batches: Sequence[Batch]) -> None:
        self._report, self._batches = report, batches
        self.legs: list[Leg] = []

    def tick(self, due_s: float) -> None:
        over = []
        for leg in self.legs:
            if leg.start_s is None:
                leg.start_s = due_s
            if leg.call.ending or leg.until_s < due_s:
                over.append(leg)
                continue
            try:
                leg.send_tick(leg.call.due((monotonic() - leg.start_s) * 1000))
                if leg.batch is None:
                    leg.batch = self._join_batch(leg)
            except Exception as error:
                leg.crash(error)
            if overheard := leg.call.overheard:
                leg.call.overheard = None
                self._report(Interpret(leg.dial.id, overheard, leg.start_s))
        for leg in over:
            self.legs.remove(leg)
            if leg.batch:
                leg.batch.remove(leg)
            leg.over.set()

    def _join_batch(self, leg: Leg) -> Batch:
        with_room = (batch for batch in self._batches if batch.usual_s < BATCH_S)
        batch = next(with_room, None) or min(self._batches, key=lambda batch: batch.usual_s)
        batch.add(leg)
        return batch


async def _sleep_until(due_s: float) -> None:
    """Lets sockets be read even when late. Timers have a millisecond's grain, and must never end early."""
    while True:
        await asyncio.sleep(ceil((due_s - monotonic()) * 1000) / 1000)
        if monotonic() >= due_s:
            return


class Exchange:
    def __init__(self, report: Callable[[Report], None], on_lag: Callable[[Lag], None] | None = None) -> None:
        self._report, self._on_lag = report, on_lag
        self._lateness_s: list[float] = []
        self._batches = [Batch() for _ in range(GROUPS)]
        self._groups = [Group(report, self._batches) for _ in range(GROUPS)]
        self._legs: dict[str, Leg] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy = asyncio.Event()
        # Loading certificates takes many frames, so it is done before any call.
        self._surroundings = Surroundings(ssl.create_default_context(), Settings())

    def obey(self, order: Order) -> None:
        if isinstance(order, Dial):
            self._legs[order.id] = leg = Leg(order)
            self._tasks.add(task := asyncio.create_task(self._place(leg)))
            task.add_done_callback(self._tasks.discard)
            return
        if isinstance(order, Interpreted):
            if order.id in self._legs:
                self._legs[order.id].on_interpreted(order)
            return
        for id_ in order.ids & self._legs.keys():
            self._legs[id_].renew(order.until_s if isinstance(order, Renew) else 0)

    async def hang_up_all(self) -> None:
        self.obey(Drop(frozenset(self._legs)))
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)

    async def keep_time(self) -> None:
        """Each deadline is counted from the start, so drift cannot build up."""
        while await self._busy.wait():
            # On a whole millisecond, as the timers are, so that none wakes early and must be set again.
            start_s, tick = ceil(monotonic() * 1000) / 1000, 0
            while any(group.legs for group in self._groups):
                group, batch = self._groups[tick % GROUPS], self._batches[tick % GROUPS]
                if group.legs or batch.size:  # With few calls, waking is most of the cost.
                    await _sleep_until(due_s := start_s + tick * TICK_S)
                    group.tick(due_s)
                    batch.prepare()
                    self._note_lateness(monotonic() - due_s)
                tick += 1
            self._busy.clear()

    def _note_lateness(self, lateness_s: float) -> None:
        self._lateness_s.append(lateness_s)
        if len(self._lateness_s) == LAG_TICKS:
            if self._on_lag:
                self._on_lag(Lag(1000 * sorted(self._lateness_s)[-LAG_TICKS // 10]))
            self._lateness_s.clear()

    async def _place(self, leg: Leg) -> None:
        id_, outcome = leg.dial.id, None
        try:
            if await self._connect(leg):
                outcome = await self._hold(leg)
        except Unreachable as error:
            outcome = Failed(id_, str(error), unreachable=True)
        except Declined as error:
            outcome = Failed(id_, str(error), retry_after_s=error.retry_after_s)
        except Exception as error:
            log.exception("call %s broke", id_)
            outcome = Failed(id_, f"talkover broke while placing the call: {error!r}")
        del self._legs[id_]
        self._report(outcome or Dropped(id_))

    async def _connect(self, leg: Leg) -> bool:
        """False if the call was dropped first."""
        try:
            async with asyncio.timeout(None) as leg.connecting:
                leg.renew(leg.until_s)
                await CONNECT[leg.dial.route.protocol](leg.dial, leg, self._surroundings)
        except TimeoutError:
            if leg.connecting and leg.connecting.expired():
                return False
            raise
        finally:
            leg.connecting = None
        return True

    async def _hold(self, leg: Leg) -> Report:
        try:
            self._report(Connected(leg.dial.id))
            min(self._groups, key=lambda group: len(group.legs)).legs.append(leg)
            self._busy.set()
            await leg.over.wait()
            outcome = leg.outcome()
            leg.flush()
            leg.send(leg.call.dialect.closing())
        finally:
            await leg.close()
        return outcome
