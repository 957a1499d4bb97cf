"""On a clock that only the taking of a frame moves."""

import asyncio
from itertools import pairwise

import pytest

from workers.realtime.connections import websocket as intake
from workers.realtime.connections.websocket import FLOOD_FRAMES, Intake


class Socket:
    def __init__(self, clock, cost_s=0.0002):
        self.clock, self.cost_s, self.taken = clock, cost_s, []
        self.floods, self.is_read, self.is_closed = 0, True, False
        self.intake = Intake(self, self.take, self.flood)

    def take(self, frame):
        self.clock[0] += self.cost_s
        self.taken.append(frame)

    def flood(self):
        self.floods, self.is_closed = self.floods + 1, True

    def pause_reading(self):
        self.is_read = False

    def resume_reading(self):
        self.is_read = True

    def is_closing(self):
        return self.is_closed

    def receives(self, count):
        for frame in range(count):
            self.intake.put(frame)
        return self


@pytest.fixture
def clock(monkeypatch):
    now_s = [0.0]
    for name in ("monotonic", "thread_time"):
        monkeypatch.setattr(intake, name, lambda: now_s[0])
    return now_s


async def passes_until_read(clock, *sockets):
    """When each pass of the loop ended."""
    times_s = [clock[0]]
    while not all(socket.is_read for socket in sockets):
        await asyncio.sleep(0)
        times_s.append(clock[0])
    return times_s


def test_however_many_agents_flood_the_loop_comes_round_within_2_ms_and_nothing_is_lost(clock):
    async def floods():
        sockets = [Socket(clock).receives(200) for _ in range(50)]
        assert all(len(socket.taken) <= 3 and not socket.is_read for socket in sockets)
        return sockets, await passes_until_read(clock, *sockets)

    sockets, times_s = asyncio.run(floods())

    assert max(after - before for before, after in pairwise(times_s)) < 0.002
    assert all(socket.taken == list(range(200)) for socket in sockets)


def test_messages_that_each_take_long_are_taken_one_in_each_pass(clock):
    async def huge():
        socket = Socket(clock, cost_s=0.03).receives(4)
        assert socket.taken == [0]
        return await passes_until_read(clock, socket)

    assert [after - before for before, after in pairwise(asyncio.run(huge()))] == pytest.approx([0.03] * 3)


def test_a_short_burst_does_not_wait_behind_floods(clock):
    async def burst():
        flooding = [Socket(clock).receives(200) for _ in range(50)]
        while any(len(socket.taken) < 10 for socket in flooding):
            await asyncio.sleep(0)
        return await passes_until_read(clock, Socket(clock).receives(6))

    times_s = asyncio.run(burst())

    assert times_s[-1] - times_s[0] < 0.004


def test_a_flood_is_told_once_and_not_kept(clock):
    async def flood():
        socket = Socket(clock).receives(2 * FLOOD_FRAMES)
        socket.intake.finish()
        return socket

    socket = asyncio.run(flood())

    assert (socket.floods, socket.taken) == (1, [0, 1, 2])


def test_what_an_agent_said_just_before_it_closed_is_taken(clock):
    async def closes():
        socket = Socket(clock).receives(10)
        socket.is_closed = True
        await asyncio.sleep(0)
        socket.intake.finish()
        return socket.taken

    assert asyncio.run(closes()) == list(range(10))
