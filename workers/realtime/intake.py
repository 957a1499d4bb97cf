"""Shares the one event loop among sockets, so that an agent's flood cannot make other calls late."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

FRAMES_PER_TURN = 100
USUAL_FRAMES_PER_S = 1000
# Frames beyond the usual rate add up. A whole reply in 20 ms pieces is taken quickly, and more at a walk.
BURST_FRAMES, FLOOD_FRAMES = 3000, 15_000
WALKING_REST_S = 0.02

Frame = TypeVar("Frame")


class Intake(Generic[Frame]):
    """Hands frames on in order, a few in each turn of the loop. The socket is not read while any wait."""

    def __init__(
        self, socket: asyncio.Transport, take: Callable[[Frame], None], on_flood: Callable[[], None]
    ) -> None:
        self._socket, self._take, self._on_flood = socket, take, on_flood
        self._waiting: deque[Frame] = deque()
        self._count = 0
        self._excess, self._excess_at_s = 0.0, monotonic()

    def put(self, frame: Frame) -> None:
        self._count += 1
        if self._count <= FRAMES_PER_TURN:
            self._take(frame)
            if self._count == FRAMES_PER_TURN and not self._socket.is_closing():
                self._socket.pause_reading()
                self._end_turn(0)
        elif self._count <= FLOOD_FRAMES:
            self._waiting.append(frame)

    def _end_turn(self, took_s: float) -> None:
        now_s = monotonic()
        allowed, self._excess_at_s = (now_s - self._excess_at_s) * USUAL_FRAMES_PER_S, now_s
        self._excess = max(self._excess + FRAMES_PER_TURN - allowed, 0)
        rest_s = WALKING_REST_S if self._excess > BURST_FRAMES else 0
        asyncio.get_running_loop().call_later(max(rest_s, 2 * took_s), self._turn)

    def _turn(self) -> None:
        if self._socket.is_closing():
            self._waiting.clear()
        elif self._count > FLOOD_FRAMES or self._excess + len(self._waiting) > FLOOD_FRAMES:
            self._waiting.clear()
            self._on_flood()
        elif self._waiting:
            start_s = monotonic()
            for _ in range(min(len(self._waiting), FRAMES_PER_TURN)):
                self._take(self._waiting.popleft())
            self._end_turn(monotonic() - start_s)
        else:
            self._count = 0
            self._socket.resume_reading()
