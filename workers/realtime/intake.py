"""Shares the one event loop among sockets, so that agents that flood it cannot make other calls late."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

# A socket's frames are taken as they come until they have cost this much beyond its share of the time.
AT_ONCE_S, SHARE = 0.0005, 0.05
# What waits is then worked off in turns of this length: one socket's in each pass of the loop.
TURN_S = 0.001
LAST_WORDS_S = 0.005
USUAL_FRAMES_PER_S = 1000
FLOOD_FRAMES = 15_000
"""Beyond the usual rate."""

Frame = TypeVar("Frame")


class Intake(Generic[Frame]):
    """Hands frames on in order. The socket is not read while any wait."""

    def __init__(
        self, socket: asyncio.Transport, take: Callable[[Frame], None], on_flood: Callable[[], None]
    ) -> None:
        self.turns_taken = 0
        self._socket, self._take, self._on_flood = socket, take, on_flood
        self._waiting: deque[Frame] = deque()
        self._excess = self._spent_s = 0.0
        self._last_s = monotonic()

    @property
    def is_flooded(self) -> bool:
        return self._excess > FLOOD_FRAMES

    def put(self, frame: Frame) -> None:
        if self.is_flooded:
            return
        now_s = monotonic()
        if (passed_s := now_s - self._last_s) >= TURN_S:
            self._last_s, self._spent_s = now_s, max(self._spent_s - passed_s * SHARE, 0)
            self._excess = max(self._excess - passed_s * USUAL_FRAMES_PER_S, 0)
        self._excess += 1
        if self.is_flooded:
            self._waiting.clear()
            self._on_flood()
        elif self._waiting:
            self._waiting.append(frame)
        elif self._spent_s < AT_ONCE_S:
            self._take(frame)
            self._spent_s += monotonic() - now_s
        else:
            self._waiting.append(frame)
            if not self._socket.is_closing():
                self._socket.pause_reading()
                _join_queue(self)

    def take_turn(self) -> bool:
        """Whether it needs another."""
        self.turns_taken += 1
        until_s = monotonic() + TURN_S
        while self._waiting and monotonic() < until_s and not self._socket.is_closing():
            self._take(self._waiting.popleft())
        if self._socket.is_closing():
            return False
        if not self._waiting:
            self._socket.resume_reading()
        return bool(self._waiting)

    def finish(self) -> None:
        """The socket has closed. An agent's last words may say why, so they get a little time."""
        until_s = thread_time() + LAST_WORDS_S
        while self._waiting and thread_time() < until_s:
            self._take(self._waiting.popleft())
        self._waiting.clear()


_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, list[Intake[Any]]] = WeakKeyDictionary()


def _join_queue(intake: Intake[Any]) -> None:
    loop = asyncio.get_running_loop()
    queue = _queues.setdefault(loop, [])
    if not queue:
        loop.call_soon(_serve, queue)
    queue.append(intake)


def _serve(queue: list[Intake[Any]]) -> None:
    """Whoever has had fewest turns goes first, so that a short burst never waits behind a flood."""
    intake = min(queue, key=lambda each: each.turns_taken)
    queue.remove(intake)
    if queue:
        asyncio.get_running_loop().call_soon(_serve, queue)
    if intake.take_turn():
        _join_queue(intake)
