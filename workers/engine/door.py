"""The caller at an agent's door: it answers what it is asked, and then hands over to the scenario.

The call process only notices that the agent has paused. What was said, and what to do about it, comes back
from outside as an `Understood`. That goes on during the scenario. If a reply turns out to be one of the
door's questions, the caller answers it and takes the scenario up where it was. If it has already spoken over
the question, nothing since can be trusted, so the scenario starts again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from presets.model import FRAME_MS
from presets.path import Speech
from scenarios.record.recording import AtDoor, GotIn, Heard, Recording, Said, Samples
from scenarios.record.trace import PromptEnded, PromptStarted, PromptText, TraceEvent
from scenarios.script.door import Move, Stage
from scenarios.script.model import NO_REPLY_MS, Rules, Script
from scenarios.script.steps import CutIn
from scenarios.timeline.profile import Profile
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from scenarios.verdict import FIX_SLOW_WORKER
from workers.engine.caller import UNOWED_REPLY_MS, Caller, Phone, Waiting, greeting_wait_ms

# Words are asked for after a pause this long, so that they are known by the time that an answer is due.
PAUSE_MS = 500
# After this much silence the scenario waits for them too, but not so long that the agent would give up.
HOLD_MS, LONGEST_HOLD_MS = 1000, 4000
# Speech that has no pause is sent on after this long. A reply that lasts the second is no question.
LONGEST_PIECE_MS, LONGEST_QUESTION_MS = 20_000, 8000
LONGEST_TURN_MS = 60_000
LEAD_MS = 100
KEY_EVERY_MS, BETWEEN_ANSWERS_MS = 240, 200
UNDERSTAND_WITHIN_MS = 30_000
KEPT_WAITING = (
    f"the agent hung up after our worker had taken over {LONGEST_HOLD_MS // 1000} s to make out its words. "
    + FIX_SLOW_WORKER
)


@dataclass(frozen=True, eq=False)
class Overheard:
    """The agent's turn so far. Times are the call's."""

    samples: Samples
    rate_hz: int
    start_ms: float
    """Of `samples`."""
    sounds: Sequence[Span]
    new_from_ms: float
    known: str
    """The words before `new_from_ms`."""
    told: tuple[TraceEvent, ...]
    """The prompts that the protocol has told of."""
    past: tuple[Move, ...]
    stage: Stage


@dataclass(frozen=True, eq=False)
class Understood:
    move: Move
    speech: Speech | None = None
    """Of a model's line, which could not be made before the call."""


class DoorPhone(Phone, Protocol):
    overheard: Overheard | None
    understood: Understood | None
    kept_agent_waiting: bool

    def give_up(self, reason: str) -> None: ...


class _Follower:
    """Keeps the words of the agent's present turn up to date, asking for each piece of it once."""

    def __init__(self, phone: DoorPhone, past: Sequence[Move]) -> None:
        self._phone, self._ear, self._past = phone, phone.ear, past
        self.begin_turn(0, "outside")
        self._asked_ms: float | None = None

    def begin_turn(self, from_ms: float, stage: Stage) -> None:
        self.stage, self._from_ms, self._sent_ms = stage, from_ms, from_ms
        self.understood: Understood | None = None
        self._is_stale = True

    @property
    def start_ms(self) -> float | None:
        """Of the turn's first sound."""
        if self._ear.loud_until_ms <= self._from_ms:
            return None
        return max(self._from_ms, self._ear.sounds_since(self._from_ms)[0].start_ms)

    @property
    def is_waiting(self) -> bool:
        return self._asked_ms is not None

    @property
    def is_behind(self) -> bool:
        return self.is_waiting or self._ear.loud_until_ms > self._sent_ms

    def follow(self) -> None:
        """Once a frame."""
        ear = self._ear
        if self._asked_ms is None:
            is_long = ear.loud_until_ms - self._sent_ms > LONGEST_PIECE_MS
            if self.is_behind and (ear.quiet_ms >= PAUSE_MS or (is_long and self._has_run_on())):
                self.ask()
        elif understood := self._phone.understood:
            self._asked_ms = self._phone.understood = None
            if not self._is_stale:
                self.understood = understood
        elif ear.now_ms - self._asked_ms > UNDERSTAND_WITHIN_MS:
            self._phone.give_up(
                f"our worker took over {UNDERSTAND_WITHIN_MS // 1000} s to make out the agent's words. "
                + FIX_SLOW_WORKER
            )
        elif ear.now_ms - self._asked_ms > LONGEST_HOLD_MS and self.stage == "outside":
            self._phone.kept_agent_waiting = True

    def ask(self) -> None:
        """For all that has been heard, even if that is nothing."""
        if self._asked_ms is not None:
            return
        ear, recording = self._ear, self._phone.recording()
        from_ms = max(self._from_ms, ear.now_ms - LONGEST_TURN_MS)
        sounds = [Span(max(from_ms, each.start_ms), each.end_ms) for each in ear.sounds_since(from_ms)]
        start_ms = max(0, int(sounds[0].start_ms) - LEAD_MS) if sounds else ear.now_ms
        known = self.understood.move.heard if self.understood else ""
        self._phone.overheard = Overheard(
            recording.agent[start_ms * recording.rate_hz // 1000 :].copy(),
            recording.rate_hz,
            start_ms,
            sounds,
            self._sent_ms,
            known,
            _prompts(recording, start_ms - SAME_UTTERANCE_MS),
            tuple(self._past),
            self.stage,
        )
        self._asked_ms, self._sent_ms = ear.now_ms, max(self._sent_ms, ear.loud_until_ms)
        self._is_stale = False

    def _has_run_on(self) -> bool:
        return self._ear.loud_until_ms - self._ear.sounds_since(self._sent_ms)[0].start_ms > LONGEST_PIECE_MS


def _prompts(recording: Recording, from_ms: float) -> tuple[TraceEvent, ...]:
    kinds = PromptStarted | PromptText | PromptEnded
    return tuple(each for each in recording.trace if isinstance(each, kinds) and each.time_ms >= from_ms)


class DoorCaller:
    def __init__(self, phone: DoorPhone, script: Script, rules: Rules, profile: Profile) -> None:
        self._phone, self._ear, self._mouth, self._log = phone, phone.ear, phone.mouth, phone.log
        self._script, self._rules, self._profile = script, rules, profile
        self._past: list[Move] = []
        self._turn = _Follower(phone, self._past)

    def perform(self) -> Waiting[None]:
        """Resume it once a frame. The caller hangs up when it ends."""
        for _ in self._visit():
            yield
            self._turn.follow()

    def _visit(self) -> Waiting[None]:
        self._log(AtDoor(0))
        wait_ms = greeting_wait_ms(self._script, self._rules, self._profile)
        if self._script.tests_greeting:
            # The greeting comes before the door, so its test does too.
            yield from Caller(self._phone, self._script, self._rules, self._profile).perform()
            self._log(AtDoor(self._ear.now_ms))
            yield from self._get_in((yield from self._hear_turn(0)))
        else:
            understood: Understood | None = yield from self._hear_turn(wait_ms)
            while understood and (yield from self._get_in(understood)):
                understood = yield from self._play_scenario()

    def _get_in(self, understood: Understood) -> Waiting[bool]:
        while (yield from self._make(understood, "outside")):
            understood = yield from self._hear_turn(self._ear.now_ms + NO_REPLY_MS)
        if understood.move.kind != "enter":
            return False
        # What let the caller in stands for the greeting of the call that is judged.
        self._log(GotIn(max(0, self._ear.utterance_start_ms - 2 * LEAD_MS)))
        self._turn.begin_turn(self._ear.now_ms, "inside")
        return True

    def _play_scenario(self) -> Waiting[Understood | None]:
        """Gives the question after which it must start again, if there is one."""
        turn = self._turn
        caller = Caller(self._phone, self._script, self._rules, self._profile, self._ear.utterance_start_ms)
        scenario = caller.perform()
        while (start_ms := (yield from self._until_question(scenario))) is not None:
            self._log(AtDoor(start_ms - LEAD_MS))
            line, turn.stage = self._mouth.latest, "outside"
            is_untouched = line is not None and line.end_ms <= start_ms and caller.can_take_up
            if line and line.end_ms > start_ms:
                yield from self._await_reaction(line)
            understood = yield from self._hear_turn(0)
            if not (is_untouched and understood.move.answers):
                return understood
            yield from self._make(understood, "answered")
            since_ms = self._ear.now_ms
            while (start_ms := turn.start_ms) is None:
                if self._ear.now_ms > since_ms + NO_REPLY_MS:
                    turn.stage = "outside"
                    return (yield from self._hear_turn(0))
                yield
            self._log(GotIn(start_ms - LEAD_MS, goes_on=True))
            scenario = caller.take_up(start_ms)
        return None

    def _until_question(self, scenario: Waiting[None]) -> Waiting[float | None]:
        """Plays until a turn of the agent's asks for an answer, and gives that turn's start."""
        ear, turn, is_playing = self._ear, self._turn, True
        while is_playing or turn.is_behind:
            if (understood := turn.understood) and (start_ms := turn.start_ms) is not None:
                if understood.move.kind != "listen" and not self._is_under_test(start_ms):
                    return start_ms
                is_ours = self._mouth.latest is not None and self._mouth.latest.start_ms > start_ms
                if not turn.is_behind and (is_ours or ear.quiet_ms >= SAME_UTTERANCE_MS):
                    turn.begin_turn(ear.loud_until_ms, "inside")
            if is_playing and not (turn.is_behind and HOLD_MS <= ear.quiet_ms < LONGEST_HOLD_MS):
                is_playing = next(scenario, True) is None
            elif not is_playing and ear.loud_until_ms - ear.utterance_start_ms > LONGEST_QUESTION_MS:
                yield from self._hear_so_far()
                break
            yield
        is_asked = turn.understood and turn.understood.move.kind != "listen"
        start_ms = turn.start_ms
        return start_ms if is_asked and start_ms is not None and not self._is_under_test(start_ms) else None

    def _hear_so_far(self) -> Waiting[None]:
        for is_last in False, True:
            while self._turn.is_waiting:
                yield
            if not is_last:
                self._turn.ask()

    def _is_under_test(self, start_ms: float) -> bool:
        """Whether the scenario itself has answered this turn, by cutting into it."""
        line = self._mouth.latest
        if line is None or line.intent not in ("cut-in", "key") or line.start_ms < start_ms:
            return False
        step = self._script.steps[line.step]
        return isinstance(step, CutIn) and step.expect.moves_on

    def _await_reaction(self, line: Said) -> Waiting[None]:
        """To a line that was said over the question. The agent may take it for the answer, and ask again."""
        yield from self._wait_until(line.end_ms)
        while self._ear.sound_start_ms < line.end_ms and self._ear.now_ms < line.end_ms + UNOWED_REPLY_MS:
            yield

    def _hear_turn(self, by_ms: float) -> Waiting[Understood]:
        """Until the agent has finished and is understood. If it has not begun by then, it said nothing."""
        ear, turn = self._ear, self._turn
        while True:
            if turn.understood and not turn.is_behind:
                after_ms = turn.understood.move.after_ms
                if ear.quiet_ms >= after_ms + (PAUSE_MS if ear.unsure else 0) or turn.start_ms is None:
                    return turn.understood
            elif not turn.is_behind and ear.now_ms >= by_ms:
                turn.ask()
            yield

    def _make(self, understood: Understood, then: Stage) -> Waiting[bool]:
        """False if the move is to say nothing."""
        ear, mouth, move = self._ear, self._mouth, understood.move
        start_ms = self._turn.start_ms
        from_ms, to_ms = (ear.now_ms, ear.now_ms) if start_ms is None else (start_ms, ear.loud_until_ms)
        self._log(Heard(from_ms, to_ms, move.heard, move.kind, move.question, move.why))
        self._past.append(move)
        if not move.answers:
            return False
        self._turn.begin_turn(ear.now_ms, then)
        if understood.speech:
            mouth.learn(move.answers[0].text, understood.speech)
        for number, answer in enumerate(move.answers):
            yield from self._wait_until(ear.now_ms + (BETWEEN_ANSWERS_MS if number else 0))
            if answer.say:
                mouth.vary(answer.say, sum(answer in each.answers for each in self._past[:-1]))
                yield from self._wait_until(
                    mouth.say(answer.say, ear.now_ms + mouth.lag_ms, "answer", 0).end_ms
                )
            elif keys := answer.press:
                first_ms = mouth.begin_keys(keys, ear.now_ms, KEY_EVERY_MS).start_ms - FRAME_MS
                for at, key in enumerate(keys):
                    yield from self._wait_until(first_ms + at * KEY_EVERY_MS)
                    mouth.keys.append(key)
                yield
        return True

    def _wait_until(self, at_ms: float) -> Waiting[None]:
        while self._ear.now_ms < at_ms:
            yield
