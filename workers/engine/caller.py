"""The caller: performs a script against whatever the agent does.

Each method that waits is a generator, resumed once a frame.
"""

from collections.abc import Generator
from typing import Protocol, TypeVar

from presets.model import FRAME_MS
from scenarios.endings import judge_endings
from scenarios.hearing import IN_FLIGHT_MS, SAME_UTTERANCE_MS, Hearing
from scenarios.model import (
    LONG_PROMPT_MS,
    LONGEST_LISTEN_MS,
    NO_REPLY_MS,
    Rules,
    Script,
)
from scenarios.overlap import Fate, Overlap, follow_overlap
from scenarios.recording import Event, Recording, Said, ScriptEnded, StepMissed
from scenarios.steps import CutIn, Listen, TakeTurn
from workers.engine.ear import Ear
from workers.engine.mouth import Mouth

T = TypeVar("T")
Waiting = Generator[None, None, T]

MAX_RETRIES = 3
GREETING_WAIT_MS = 5000
# The silence after which the caller takes the floor: longer after a question, as a tool may be running.
FLOOR_MS, FLOOR_AFTER_QUESTION_MS = 1500, 3000
LONGEST_WAIT_MS = 30_000
# How long past the limit we listen, to tell a late stop from none.
OVERRUN_MS = 3000
# A pause is not a stop, and an agent may yet answer its own echo.
AFTER_STOP_MS, AFTER_PROMPT_MS = 2000, 3000
# This many cuts with no caller behind them show an agent stuck in a loop.
LOOP_CUTS = 2


class Phone(Protocol):
    ear: Ear
    mouth: Mouth

    def log(self, event: Event) -> None: ...

    def recording(self) -> Recording: ...


class _Done(Exception):
    """The rest of the script can show nothing more."""


class Caller:
    def __init__(self, phone: Phone, script: Script, rules: Rules) -> None:
        self._phone, self._ear, self._mouth = phone, phone.ear, phone.mouth
        self._script, self._rules = script, rules
        self._step = 0
        self._retries = 0
        # The agent's next turn is what it starts after `_since_ms`; we wait for it until `_expect_by_ms`.
        self._since_ms = 0.0
        self._expect_by_ms = float(GREETING_WAIT_MS)
        self._reply_owed = False
        self._floor_ms = FLOOR_MS
        self._listen_until_ms = 0.0

    def perform(self) -> Waiting[None]:
        try:
            for self._step, step in enumerate(self._script.steps):  # noqa: B020
                match step:
                    case CutIn():
                        yield from self._cut_in(step)
                    case Listen():
                        yield from self._listen()
                    case TakeTurn():
                        yield from self._take_turn(step)
            if self._reply_owed:
                yield from self._await_agent()
        except _Done:
            pass
        self._phone.log(ScriptEnded(self._ear.now_ms))
        yield from self._until(max(self._listen_until_ms, self._ear.now_ms + 200))

    def _cut_in(self, step: CutIn) -> Waiting[None]:
        while True:
            at_ms = yield from self._into_prompt(self._script.cut_in_ms + step.later_ms)
            if at_ms is None:
                if not self._may_retry():
                    return
                yield from self._ask()
                continue
            if step.say:
                line = yield from self._speak_out(self._mouth.say(step.say, at_ms, "cut-in", self._step))
            else:
                line = self._mouth.press(step.press or "", self._ear.now_ms, self._step)
            overlap = yield from self._watch(line)
            self._listen_until_ms = overlap.end_ms + AFTER_STOP_MS if overlap.fate is Fate.CUT else 0
            if overlap.fate is Fate.TALKED_ON:
                raise _Done
            owed = overlap.fate is Fate.CUT and line.intent == "cut-in" and self._rules.bargein
            self._expect(overlap.end_ms, line, owed=owed)
            if overlap.fate is Fate.CUT or self._retries == MAX_RETRIES:
                return
            self._retries += 1

    def _listen(self) -> Waiting[None]:
        ear = self._ear
        while True:
            cuts = ear.cuts
            longest_ms = 0.0
            if (yield from self._await_agent()):
                give_up_ms = ear.now_ms + LONGEST_WAIT_MS
                while ear.quiet_ms < (FLOOR_MS if longest_ms >= LONG_PROMPT_MS else self._floor_ms):
                    longest_ms = max(longest_ms, ear.loud_until_ms - ear.utterance_start_ms)
                    heard_enough = longest_ms > LONGEST_LISTEN_MS + FRAME_MS or ear.now_ms > give_up_ms
                    if heard_enough or ear.cuts - cuts >= LOOP_CUTS:
                        raise _Done
                    yield
            self._expect_by_ms, self._reply_owed = 0, False
            if longest_ms >= LONG_PROMPT_MS or ear.cuts > cuts:
                self._listen_until_ms = ear.loud_until_ms + AFTER_PROMPT_MS
                return
            if not self._may_retry():
                return
            yield from self._ask()

    def _take_turn(self, step: TakeTurn) -> Waiting[None]:
        ear = self._ear
        while True:
            if (yield from self._await_agent()):
                cuts, give_up_ms = ear.cuts, ear.now_ms + LONGEST_WAIT_MS
                while ear.quiet_ms < self._floor_ms:
                    self._leave_if_stuck(cuts, give_up_ms)
                    yield
            at_ms, parts = self._soonest_ms, []
            for part, text in enumerate(step.say):
                parts.append(
                    self._mouth.say(text, at_ms, "turn", self._step, part, part == len(step.say) - 1)
                )
                at_ms = parts[-1].end_ms + self._script.pause_ms
            first, last = parts[0], parts[-1]
            yield from self._until(first.end_ms)
            collided = ear.loud_until_ms > first.start_ms
            last = yield from self._speak_out(last)
            self._expect(last.end_ms, last, owed=ear.loud_until_ms <= last.start_ms)
            if not collided or self._retries == MAX_RETRIES:
                # Even after a cut-off, the time to the reply is worth having.
                yield from self._await_agent()
                return
            self._retries += 1

    def _ask(self) -> Waiting[None]:
        line = self._mouth.say(self._script.ask_for_long_answer, self._soonest_ms, "ask", self._step)
        line = yield from self._speak_out(line)
        self._expect(line.start_ms, line, owed=self._ear.loud_until_ms <= line.start_ms)

    @property
    def _soonest_ms(self) -> float:
        return self._ear.now_ms + self._mouth.lag_ms

    def _speak_out(self, line: Said) -> Waiting[Said]:
        """Waits for the line's end. A caller who is talked over for too long starts it again, once."""
        ear, patience_ms = self._ear, self._script.patience_ms
        # Under hotword, or with barge-in off, the agent is meant to talk on.
        if patience_ms and self._rules.bargein and self._rules.bargeintype == "speech":
            while self._soonest_ms < line.end_ms:
                if (
                    ear.quiet_ms == 0
                    and ear.now_ms - max(line.start_ms, ear.utterance_start_ms) >= patience_ms
                ):
                    line = self._mouth.start_again(line, self._soonest_ms)
                    break
                yield
        yield from self._until(line.end_ms)
        return line

    def _may_retry(self) -> bool:
        if self._retries == MAX_RETRIES:
            self._phone.log(StepMissed(self._ear.now_ms, self._step))
            return False
        self._retries += 1
        return True

    def _expect(self, since_ms: float, line: Said, *, owed: bool) -> None:
        self._since_ms, self._reply_owed, self._floor_ms = since_ms, owed, FLOOR_AFTER_QUESTION_MS
        self._expect_by_ms = line.end_ms + (NO_REPLY_MS if owed else FLOOR_AFTER_QUESTION_MS)

    def _await_agent(self) -> Waiting[bool]:
        """Waits for the agent's next turn, and ends the script if a reply that is owed never comes."""
        ear = self._ear
        while ear.sound_start_ms < self._since_ms and ear.loud_until_ms < ear.now_ms:
            if ear.now_ms >= self._expect_by_ms:
                if self._reply_owed:
                    raise _Done
                return False
            yield
        self._reply_owed = False
        return True

    def _into_prompt(self, offset_ms: float) -> Waiting[float | None]:
        """The time, within the next frame, to cut in mid-word; or None if the agent's turn is too short."""
        ear = self._ear
        if not (yield from self._await_agent()):
            return None
        cuts, give_up_ms = ear.cuts, ear.now_ms + offset_ms + LONGEST_WAIT_MS
        turn_start_ms = ear.sound_start_ms
        while ear.quiet_ms < self._floor_ms:
            cue_ms = max(ear.utterance_start_ms, turn_start_ms) + offset_ms
            if ear.quiet_ms == 0 and cue_ms < self._soonest_ms + FRAME_MS:
                return max(cue_ms, self._soonest_ms)
            self._leave_if_stuck(cuts, give_up_ms)
            yield
        return None

    def _leave_if_stuck(self, cuts: int, give_up_ms: float) -> None:
        if self._ear.cuts - cuts >= LOOP_CUTS or self._ear.now_ms > give_up_ms:
            self._phone.log(StepMissed(self._ear.now_ms, self._step))
            raise _Done

    def _watch(self, line: Said) -> Waiting[Overlap]:
        """Listens until the interrupted utterance is over, looking closely only when it might be."""
        ear = self._ear
        yield from self._until(line.end_ms)
        give_up_ms = line.end_ms + self._rules.limits.stop_ms + OVERRUN_MS
        seen_ms = line.start_ms
        while True:
            settled = ear.quiet_ms >= SAME_UTTERANCE_MS or ear.now_ms >= give_up_ms
            if settled or seen_ms < ear.sound_start_ms < ear.now_ms - IN_FLIGHT_MS:
                seen_ms = ear.sound_start_ms
                hearing = Hearing(self._phone.recording(), self._rules.limits.audible_dbfs)
                overlap = follow_overlap(hearing, judge_endings(hearing, None), line, self._rules)
                if settled or overlap.end_ms < seen_ms:
                    return overlap
            yield

    def _until(self, at_ms: float) -> Waiting[None]:
        while self._ear.now_ms < at_ms:
            yield
