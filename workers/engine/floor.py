"""Whose turn it is to speak. Each method that waits is a generator, resumed once a frame."""

from collections.abc import Generator
from typing import TypeVar

from scenarios.model import LONG_PROMPT_MS, NO_REPLY_MS
from scenarios.recording import Said
from workers.engine.ear import Ear

T = TypeVar("T")
Waiting = Generator[None, None, T]

GREETING_WAIT_MS = 5000
# The silence after which the caller takes the floor: longer after a question, as a tool may be running.
FLOOR_MS, FLOOR_AFTER_QUESTION_MS = 1500, 3000
LONGEST_WAIT_MS = 30_000
# This many cuts with no caller behind them show an agent stuck in a loop.
LOOP_CUTS = 2


class Done(Exception):
    """The rest of the script can show nothing more."""


class Stuck(Done):
    """The agent never leaves the caller room."""


class Floor:
    def __init__(self, ear: Ear, *, greets: bool) -> None:
        self.reply_owed = False
        self.latency_ms: float | None = None
        """The soonest that the agent has answered a turn, less the path's delay."""
        self._ear = ear
        # The agent's next turn is what it starts after `_since_ms`; we wait for it until `_by_ms`.
        self._since_ms = 0.0
        self._by_ms = float(GREETING_WAIT_MS if greets else 0)
        self._question: Said | None = None
        self._gap_ms = FLOOR_MS

    @property
    def taken(self) -> bool:
        """Whether the agent's next turn has begun."""
        ear = self._ear
        return ear.sound_start_ms >= self._since_ms or ear.quiet_ms == 0

    @property
    def free(self) -> bool:
        """Whether the agent is silent, and nothing more is expected of it."""
        return not self.taken and not self.reply_owed and self._ear.now_ms >= self._by_ms

    def expect(self, since_ms: float, line: Said, *, owed: bool, by_ms: float = 0) -> None:
        self._since_ms, self.reply_owed, self._gap_ms = since_ms, owed, FLOOR_AFTER_QUESTION_MS
        self._by_ms = max(by_ms, line.end_ms + (NO_REPLY_MS if owed else FLOOR_AFTER_QUESTION_MS))
        self._question = line if owed and line.intent in ("ask", "turn") else None

    def expect_nothing(self) -> None:
        self._since_ms, self._by_ms, self.reply_owed = self._ear.now_ms, 0, False

    def await_agent(self) -> Waiting[bool]:
        """Waits for the agent's next turn, and ends the script if a reply that is owed never comes."""
        ear = self._ear
        while not self.taken:
            if ear.now_ms >= self._by_ms:
                if self.reply_owed:
                    raise Done
                return False
            yield
        if (question := self._question) and ear.sound_start_ms > question.end_ms:
            took_ms = ear.sound_start_ms - question.end_ms - question.delay_ms
            self.latency_ms = took_ms if self.latency_ms is None else min(took_ms, self.latency_ms)
        self.reply_owed, self._question = False, None
        return True

    def turn(self, longest_ms: float = LONGEST_WAIT_MS, *, least_gap_ms: float = 0) -> Waiting[None]:
        """Lasts as long as the agent's turn that has begun. Raises Stuck if that is too long."""
        ear, gap_ms = self._ear, self._gap_ms
        cuts, give_up_ms = ear.cuts, ear.now_ms + longest_ms
        while ear.quiet_ms < max(gap_ms, least_gap_ms):
            if ear.cuts - cuts >= LOOP_CUTS or ear.now_ms > give_up_ms:
                raise Stuck
            if ear.loud_until_ms - ear.utterance_start_ms >= LONG_PROMPT_MS:
                gap_ms = FLOOR_MS  # That was no filler.
            yield
        self.expect_nothing()

    def wait_for_it(self, longest_ms: float = LONGEST_WAIT_MS) -> Waiting[None]:
        """Hears the agent's next turn out, if there is one."""
        if (yield from self.await_agent()):
            yield from self.turn(longest_ms)

    def until(self, at_ms: float) -> Waiting[None]:
        while self._ear.now_ms < at_ms:
            yield
