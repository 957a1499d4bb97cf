"""Whose turn it is to speak. Each method that waits is a generator, resumed once a frame."""

from collections.abc import Generator
from typing import TypeVar

from scenarios.model import COLD_START_MS, GREETING_WAIT_MS, LONG_PROMPT_MS, NO_REPLY_MS, TOOL_PAUSE_MS
from scenarios.recording import Said
from scenarios.timeline.profile import Profile
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_TIMER_MS, SAME_UTTERANCE_MS, UNDERRUN_MS
from workers.engine.ear import Ear

T = TypeVar("T")
Waiting = Generator[None, None, T]

# The silence after which the caller takes the floor, and that which shows that no reply is coming unowed.
FLOOR_MS, UNOWED_REPLY_MS = 1500, 3000
LONGEST_WAIT_MS, LONGEST_GREETING_MS = 30_000, 60_000
# This many cuts with no caller behind them show an agent stuck in a loop.
LOOP_CUTS = 2


class Done(Exception):
    """The rest of the script can show nothing more."""


class Stuck(Done):
    """The agent never leaves the caller room."""


def greeting_wait_ms(profile: Profile, max_call_s: float) -> float:
    """An agent is deaf until it has started, and only its greeting shows that it has."""
    if profile.greets is None:
        # It may never greet, so half the call is kept to find that out.
        return max(GREETING_WAIT_MS, min(COLD_START_MS, max_call_s * 1000 / 2))
    return COLD_START_MS if profile.greets else GREETING_WAIT_MS


class Floor:
    def __init__(self, ear: Ear, profile: Profile, *, greeting_by_ms: float) -> None:
        self.reply_owed = False
        self.latency_ms: float | None = None
        """The soonest that the agent has answered a turn, less the path's delay."""
        self.answered = False
        """Whether the agent has shown that the conversation goes on, since it was last stopped."""
        self._ear, self._profile = ear, profile
        self._floor_ms = max(FLOOR_MS, profile.longest_pause_ms + IN_FLIGHT_MS)
        # The agent's next turn is what it starts after `_since_ms`; we wait for it until `_by_ms`.
        self._since_ms = 0.0
        self._by_ms = greeting_by_ms
        self._question: Said | None = None
        self._is_awaited = False
        self._after: Said | None = None
        """The line that the agent's next turn follows."""

    @property
    def taken(self) -> bool:
        """Whether the agent's next turn has begun."""
        ear = self._ear
        return ear.sound_start_ms >= self._since_ms or ear.quiet_ms == 0

    @property
    def is_answering(self) -> bool:
        """Whether the turn that is expected, or has begun, is one that the conversation needs."""
        return self._is_awaited

    @property
    def free(self) -> bool:
        """Whether the agent is silent, and nothing more is expected of it."""
        return not self.taken and not self.reply_owed and self._ear.now_ms >= self._by_ms

    def expect(
        self, since_ms: float, line: Said, *, owed: bool, by_ms: float = 0, goes_on: bool = False
    ) -> None:
        """If the agent `goes_on`, as when a reply is owed, that shows the conversation to be alive."""
        self._is_awaited = owed or goes_on
        self._since_ms, self.reply_owed, self._after = since_ms, owed, line
        self._by_ms = max(by_ms, line.end_ms + (NO_REPLY_MS if owed else UNOWED_REPLY_MS))
        self._question = line if owed and line.intent in ("ask", "turn") else None

    def expect_nothing(self) -> None:
        self._since_ms, self._by_ms = self._ear.now_ms, 0
        self.reply_owed = self._is_awaited = False

    def await_agent(self) -> Waiting[bool]:
        """Waits for the agent's next turn, and ends the script if a reply that is owed never comes."""
        ear = self._ear
        while not self.taken:
            if ear.now_ms >= self._by_ms:
                if self.reply_owed:
                    raise Done
                return False
            yield
        if self._question:
            self.time_reply(self._question, ear.sound_start_ms)
        self.answered |= self._is_awaited
        self.reply_owed, self._question = False, None
        return True

    def time_reply(self, question: Said, start_ms: float) -> None:
        if start_ms > question.end_ms:
            took_ms = start_ms - question.end_ms - question.delay_ms
            self.latency_ms = took_ms if self.latency_ms is None else min(took_ms, self.latency_ms)

    def turn(self, longest_ms: float | None = None, *, least_gap_ms: float = 0) -> Waiting[None]:
        """Lasts as long as the agent's turn that has begun. Raises Stuck if that is too long."""
        ear, first_ms, may_be_filler = self._ear, self._ear.utterance_start_ms, self._after is not None
        usual_ms = LONGEST_WAIT_MS if self._after else LONGEST_GREETING_MS
        cuts, give_up_ms = ear.cuts, ear.now_ms + (usual_ms if longest_ms is None else longest_ms)
        while True:
            length_ms, gap_ms = ear.loud_until_ms - ear.utterance_start_ms, self._floor_ms
            if may_be_filler := may_be_filler and length_ms < LONG_PROMPT_MS:
                is_known = ear.utterance_start_ms <= first_ms and self.fits_filler(length_ms)
                gap_ms = NO_REPLY_MS if is_known else TOOL_PAUSE_MS
            # The ear may take back what it took for speech, and then the turn is still to come.
            is_over = ear.quiet_ms >= max(gap_ms, least_gap_ms) and (self.taken or ear.now_ms >= self._by_ms)
            if is_over and not (may_be_filler and ear.now_ms < give_up_ms and self._is_on_hold()):
                break
            if ear.cuts - cuts >= LOOP_CUTS or ear.now_ms > give_up_ms:
                raise Stuck
            yield
        self.expect_nothing()

    def _is_on_hold(self) -> bool:
        """Whether music or another sound plays that did not while the caller spoke."""
        ear, line = self._ear, self._after
        return line is not None and ear.is_louder_than_at(line.end_ms)

    def avoid_idle_timer(self, turn_ms: float) -> Waiting[None]:
        """Holds a turn back if its reply would come just as the agent's idle timer runs out.

        The timer then runs out during the turn, where only an agent that has not heard it would prompt.
        """
        ear, profile = self._ear, self._profile
        if not (profile.idle_varies and profile.idle_after_ms and profile.idle_by_ms and profile.reply_ms):
            return
        since_ms, reply_ms = max(ear.loud_until_ms, 0), turn_ms + profile.reply_ms
        from_ms = since_ms + profile.idle_after_ms - SAME_TIMER_MS
        to_ms = since_ms + profile.idle_by_ms + SAME_TIMER_MS
        if ear.now_ms + reply_ms + SAME_UTTERANCE_MS > from_ms:
            until_ms = min(to_ms + IN_FLIGHT_MS - reply_ms, from_ms)
            while ear.now_ms < until_ms and ear.loud_until_ms <= since_ms:
                yield

    def fits_filler(self, length_ms: float) -> bool:
        """Whether the agent opens its replies with fillers, and one may last this long."""
        filler_ms = self._profile.filler_ms
        return self._after is not None and filler_ms is not None and length_ms <= filler_ms + UNDERRUN_MS

    def wait_for_it(self) -> Waiting[bool]:
        """Hears the agent's next turn out. False if there was none."""
        if has_begun := (yield from self.await_agent()):
            yield from self.turn()
        return has_begun

    def until(self, at_ms: float) -> Waiting[None]:
        while self._ear.now_ms < at_ms:
            yield
