"""The caller: a state machine that performs a script against whatever the agent does.

    state          what the caller does                         next state
    opening        hears the greeting, if the step needs that   the first step's
    listening      stays silent through a long reply            the next step's
    taking_turn    waits for the floor, and speaks              hearing_reply
    resuming       goes on just before the agent replies        hearing_reply, or resuming to try again
    aiming         gets a prompt, and waits for the cue in it   barging_in, or hearing_reply if it gives up
    barging_in     speaks, keys or makes a sound over it        watching, or hearing_reply if it plays on
    watching       hears what becomes of that prompt            hearing_reply, or aiming to try again
    hearing_reply  hears as much of the reply as is needed      the next step's
    closing        makes sure that the agent still answers      parting
    parting        stays for what may yet come, and hangs up

A state is a generator that is resumed once a frame, and returns the next state. After the last step comes
`closing`, and raising `_Done` leads from anywhere to `parting`. Whatever must happen between steps goes in
`_enter_step`: a state put there takes the step's state as an argument, and returns it when it has finished.

Where the agent has a door, `door.py` gets through it first, and makes a `Caller` for the scenario.

`Caller` holds all that is known of the conversation. It reads the ear and writes to the mouth.
"""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol, TypeVar

from presets.model import FRAME_MS
from scenarios.record.recording import Event, Intent, Recording, Said, ScriptEnded, StepMissed
from scenarios.script.expected import Expected, Prompt, expected_of
from scenarios.script.model import (
    COLD_START_MS,
    GREETING_WAIT_MS,
    KEY_REPLY_MS,
    LONG_PROMPT_MS,
    LONGEST_LISTEN_MS,
    NO_REPLY_MS,
    TOOL_PAUSE_MS,
    Rules,
    Script,
)
from scenarios.script.steps import Cue, CutIn, Listen, Resume, Step, TakeTurn
from scenarios.timeline.endings import judge_endings
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.overlaps import Overlap, OverlapResult, follow_overlap, usual_pause_ms
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import (
    IN_FLIGHT_MS,
    LONGEST_FILLER_MS,
    SAME_SOUND_MS,
    SAME_TIMER_MS,
    SAME_UTTERANCE_MS,
    UNDER_WAY_MS,
    UNDERRUN_MS,
)
from workers.engine.aim import Aim
from workers.engine.ear import AGAIN_MS, Ear
from workers.engine.mouth import BREATH_MS, Mouth

T = TypeVar("T")
Waiting = Generator[None, None, T]
State = Generator[None, None, "State | None"]

# The silence after which the caller takes the floor, and how long it waits for a reply that is not owed.
FLOOR_MS, UNOWED_REPLY_MS = 1500, 3000
LONGEST_WAIT_MS, LONGEST_GREETING_MS = 30_000, 60_000
# An agent that cuts itself off this often in one turn is stuck in a loop.
LOOP_CUTS = 2
# Where a turn is resumed: after a known endpoint, before a reply that has been timed, or failing both.
AFTER_ENDPOINT_MS, BEFORE_REPLY_MS, RESUME_MS = 100, 400, 800
LEAST_SHARE_OF_LATENCY = 0.6
# A cue that turns out to lie further back than this is missed, not made up for.
LATE_MS = 100
RETRY_LATER_MS = 300
# How long past the limit we listen, to tell a late stop from none.
OVERRUN_MS = 3000
# A pause is not a stop, and an agent may yet answer what it should have ignored.
AFTER_STOP_MS, AFTER_PROMPT_MS = 2000, 3000
PAUSE_TRIES = 3
# Time for an agent to tell its trace of input that it need not answer aloud.
TRACE_MS = 2000
PARTING_MS = 200


class Phone(Protocol):
    ear: Ear
    mouth: Mouth

    def log(self, event: Event) -> None: ...

    def recording(self) -> Recording: ...


class _Done(Exception):
    """The rest of the script can show nothing more."""


class _Stuck(_Done):
    """The agent never gives up the floor."""


class _Reply(Enum):
    OWED = auto()
    """It has yet to begin, and if it never does the script ends."""
    WANTED = auto()
    """It may not come. If it does, that shows that the agent still answers."""
    UNWANTED = auto()
    """Whatever the agent says next shows nothing of that."""


@dataclass(frozen=True)
class _NextTurn:
    """The agent's next turn is what it starts after `since_ms`. The caller waits for it until `by_ms`."""

    since_ms: float
    by_ms: float
    reply: _Reply
    after: Said | None
    """The line that it follows. None for the greeting."""


@dataclass(frozen=True)
class _Target:
    """The utterance that the caller barges into, and the ear's count of cuts at that time."""

    start_ms: float
    cuts: int


class Caller:
    def __init__(
        self, phone: Phone, script: Script, rules: Rules, profile: Profile, since_ms: float = 0
    ) -> None:
        """What the agent says from `since_ms` on is taken for its greeting."""
        self._ear, self._mouth, self._log, self._recording = (
            phone.ear,
            phone.mouth,
            phone.log,
            phone.recording,
        )
        self._script, self._rules, self._profile = script, rules, profile
        self._floor_ms = max(FLOOR_MS, profile.longest_pause_ms + IN_FLIGHT_MS)

        # Where the caller is in the script.
        self._step = 0
        self._retries: Counter[int] = Counter()
        self._last_line: Said | None = None
        self._is_closing = False
        """Whether that line came after the last step."""

        # What it knows of the agent.
        greeting_by_ms = 0 if since_ms else greeting_wait_ms(script, rules, profile)
        self._next_turn = _NextTurn(since_ms, greeting_by_ms, _Reply.UNWANTED, after=None)
        self._has_answered = False
        """Whether the agent has given a reply that was wanted, since it was last stopped."""
        self._latency_ms: float | None = None
        """The soonest that the agent has answered a turn, less the path's delay."""

        # Its barge-ins.
        self._target: _Target | None = None
        self._left_playing: tuple[Said, Expected] | None = None
        """A barge-in whose prompt was not heard out, as the next step goes into it too."""
        self._possible_pauses = 0

        # It does not hang up before any of these.
        self._after_listening_ms = self._after_barge_in_ms = self._traced_by_ms = 0.0

    def perform(self) -> Waiting[None]:
        """Resume it once a frame. The caller hangs up when it ends."""
        return self._run(self._opening())

    @property
    def can_take_up(self) -> bool:
        """Whether its last line was a whole turn, so that one reply to it is as good as another."""
        return self._last_line is not None and self._last_line.intent in ("ask", "turn", "resume")

    def take_up(self, since_ms: float) -> Waiting[None]:
        """In place of `perform`, when the reply to its last line is only what begins at this time."""
        line = self._last_line
        assert line is not None
        self._next_turn = _NextTurn(since_ms, since_ms + NO_REPLY_MS, _Reply.OWED, line)
        self._step, step = line.step, self._script.steps[line.step]
        if self._is_closing:
            return self._run(self._closing())
        if line.intent == "ask" or isinstance(step, Listen):
            return self._run(self._enter_step(line.step))
        return self._run(self._hearing_reply(step))

    def _run(self, state: State | None) -> Waiting[None]:
        while state:
            try:
                state = yield from state
            except _Stuck:
                self._miss_step()
                state = self._parting()
            except _Done:
                state = self._parting()

    # The states

    def _opening(self) -> State:
        """Many agents are deaf in their first words, so a step that needs a reply hears those out."""
        first = self._script.steps[0]
        if isinstance(first, Listen):
            if (yield from self._hear_next_turn()):
                # An agent may answer its own echo, which only a silent caller can find out.
                yield from self._stay_silent(AFTER_PROMPT_MS)
        elif isinstance(first, CutIn) and not self._may_use_greeting(first):
            yield from self._hear_next_turn()
            if self._ear.loud_until_ms < 0:
                yield from self._ask_for_prompt()
                yield from self._hear_next_turn()
        return self._enter_step(0)

    def _enter_step(self, index: int) -> State:
        """The state in which that step begins."""
        if index == len(self._script.steps):
            return self._closing()
        self._step = index
        match step := self._script.steps[index]:
            case Listen():
                return self._listening(step)
            case TakeTurn():
                return self._taking_turn(step)
            case Resume():
                return self._resuming(step, self._rules.endpointing_ms)
            case CutIn():
                return self._aiming(step, self._first_aim(step))

    def _listening(self, step: Listen) -> State:
        if step.prompt == "reply":
            yield from self._hear_long_reply(is_last=self._following is None and not step.silent_ms)
        if step.silent_ms:
            yield from self._stay_silent(step.silent_ms)
        return self._enter_step(self._step + 1)

    def _taking_turn(self, step: TakeTurn) -> State:
        while True:
            yield from self._hear_next_turn()
            if (yield from self._say_turn(step, "turn")) or not self._retry():
                return self._hearing_reply(step)

    def _resuming(self, step: Resume, endpointing_ms: int | None) -> State:
        if turn := self._last_line:
            before = self._script.steps[self._step - 1] if self._step else None
            # If the next step barges into the reply, none of it is spent on a retry.
            again = (
                before if isinstance(before, TakeTurn) and not isinstance(self._following, CutIn) else None
            )
            at_ms = turn.end_ms + self._resume_gap_ms(endpointing_ms) + step.later_ms
            if (yield from self._resume_at(step, turn, at_ms, may_retry=again is not None)):
                return self._hearing_reply(step)
            # The reply came first. That has timed it, so another try can be better aimed.
            yield from self._await_turn()
            if again and self._retry():
                yield from self._hear_turn()
                yield from self._say_turn(again, "ask")
                return self._resuming(step, endpointing_ms=None)
        self._miss_step()
        return self._hearing_reply(step)

    def _aiming(self, step: CutIn, aim: Aim) -> State:
        if step.prompt == "greeting":
            at_ms = None if self._last_line else (yield from self._cue_in_next_turn(aim))
        elif step.prompt == "next":
            at_ms = yield from self._ask_until_cue(step, aim)
        else:
            at_ms = yield from self._cue_in_same_prompt(aim)
            left, self._left_playing = self._left_playing, None
            if at_ms is None and left:
                line, expected = left
                yield from self._follow_up((yield from self._watch(line)), expected, conclusive=True)
            if at_ms is None and step.is_aside:
                at_ms = yield from self._ask_until_cue(step, Aim(self._usual_cue))
        if at_ms is None:
            self._miss_step()
            return self._hearing_reply(step)
        return self._barging_in(step, aim, at_ms)

    def _barging_in(self, step: CutIn, aim: Aim, at_ms: float) -> State:
        expected, following = expected_of(step, self._script, self._rules), self._following
        in_greeting = not self._last_line and step.prompt == "next" and not _needs_own_prompt(step)
        should_stop = expected.prompt is Prompt.STOPS
        line = yield from self._make(step, at_ms, should_stop=should_stop)
        is_shared = isinstance(following, CutIn) and following.prompt == "same"
        if is_shared and not should_stop and (yield from self._prompt_outlasts(line)):
            self._left_playing = line, expected
            return self._hearing_reply(step)
        return self._watching(step, aim, line, expected, in_greeting=in_greeting)

    def _watching(self, step: CutIn, aim: Aim, line: Said, expected: Expected, *, in_greeting: bool) -> State:
        """`in_greeting` is true if the greeting was used in place of a reply."""
        overlap = yield from self._watch(line)
        is_late = overlap.end_ms - overlap.anchor_ms > self._rules.limits.stop_ms
        if in_greeting and is_late and self._profile.answers:
            # The greeting may be protected, so a reply must show whether the agent stops.
            yield from self._follow_up(overlap, Expected(Prompt.PLAYS_ON, None), conclusive=False)
            return self._aiming(step, aim)
        conclusive = self._is_conclusive(aim.cue, overlap) and not self._may_have_paused(overlap, expected)
        yield from self._follow_up(overlap, expected, conclusive=conclusive)
        has_one_try = step.prompt == "greeting" or (step.prompt == "same" and not step.is_aside)
        if conclusive or has_one_try or not self._retry():
            return self._hearing_reply(step)
        # A scripted prompt has its pause in the same place at each try. So has a quiet part of a word,
        # which hides the stop of an agent that sends no clear.
        is_hidden = overlap.result is OverlapResult.UNCLEAR and self._ear.is_paced
        if aim.cue.into_ms is not None and (overlap.result is OverlapResult.LANDED_IN_PAUSE or is_hidden):
            aim.later_ms += RETRY_LATER_MS
        if self._turn_for(step):
            yield from self._hear_next_turn()
        return self._aiming(step, aim)

    def _hearing_reply(self, step: CutIn | TakeTurn | Resume) -> State:
        line = self._last_line
        if line and (step.expect.heard or line.intent == "key"):
            self._traced_by_ms = line.end_ms + TRACE_MS
        if self._needs_whole_reply(step):
            if (yield from self._await_turn()):
                left_ms = self._rules.limits.max_call_s * 1000 - self._ear.now_ms - 2 * PARTING_MS
                # Words can be called missing only once no tool can still be running.
                gap_ms = TOOL_PAUSE_MS + FRAME_MS if step.expect.reply_has else 0
                longest_ms = min(LONGEST_LISTEN_MS + max(gap_ms, AFTER_PROMPT_MS), left_ms)
                with suppress(_Stuck):
                    yield from self._hear_turn(longest_ms, least_gap_ms=gap_ms)
        elif not isinstance(step, CutIn) and not isinstance(self._following, Resume):
            # Even after a cut-off, the time to the reply is worth having.
            yield from self._await_turn()
        return self._enter_step(self._step + 1)

    def _closing(self) -> State:
        """Stays until the agent has shown that it hears the caller, and that its last reply is an answer."""
        ear = self._ear
        with suppress(_Stuck):
            if not self._has_answered or self._next_turn.reply is _Reply.OWED:
                yield from self._await_turn()
            if not self._has_answered:
                yield from self._hear_next_turn()
                self._is_closing = True
                yield from self._ask_for_prompt()
                yield from self._await_turn()
            if self._turn_has_begun and self._next_turn.reply is not _Reply.UNWANTED:
                enough_ms = max(LONGEST_FILLER_MS, self._profile.longest_idle_ms) + FRAME_MS
                for _ in self._hear_turn():
                    if ear.loud_until_ms - ear.utterance_start_ms > enough_ms:
                        break
                    yield
        return self._parting()

    def _parting(self) -> State:
        now_ms = self._ear.now_ms
        self._log(ScriptEnded(now_ms))
        wanted_ms = max(self._after_listening_ms, self._traced_by_ms, self._after_barge_in_ms)
        yield from self._wait_until(max(wanted_ms, now_ms + PARTING_MS))
        return None

    # The script

    @property
    def _following(self) -> Step | None:
        return next(iter(self._script.steps[self._step + 1 :]), None)

    def _retry(self) -> bool:
        """Uses up one of the step's retries, if any is left."""
        self._retries[self._step] += 1
        return self._retries[self._step] <= self._script.retries

    def _miss_step(self) -> None:
        self._log(StepMissed(self._ear.now_ms, self._step))

    def _needs_whole_reply(self, step: CutIn | TakeTurn | Resume) -> bool:
        following, asks_for = self._following, self._script.asks_for
        if following is None:
            return _judges_reply(step) or asks_for("history") or asks_for("state") or asks_for("audio-path")
        if isinstance(following, CutIn):
            return _judges_reply(step) and following.prompt == "next"
        # Any other step hears the reply out by itself, but a turn would not wait for a tool.
        return bool(step.expect.reply_has) and isinstance(following, TakeTurn)

    def _may_use_greeting(self, step: CutIn) -> bool:
        """The greeting is the prompt that the step is about, or it can take the place of a reply."""
        if step.prompt == "greeting" or _needs_own_prompt(step):
            return step.prompt == "greeting" or not self._script.door
        should_stop = expected_of(step, self._script, self._rules).prompt is Prompt.STOPS
        is_open = should_stop and self._script.policy.greeting == "interruptible"
        return is_open and self._profile.greeting_stands_for_reply(LONG_PROMPT_MS)

    def _turn_before(self) -> TakeTurn | None:
        earlier = [step for step in self._script.steps[: self._step] if not isinstance(step, Resume)]
        return earlier[-1] if earlier and isinstance(earlier[-1], TakeTurn) else None

    def _turn_for(self, step: CutIn) -> TakeTurn | None:
        """The turn that asks for the step's prompt, where no other prompt will do."""
        return self._turn_before() if _needs_own_prompt(step) else None

    # The agent's turns

    @property
    def _turn_has_begun(self) -> bool:
        ear = self._ear
        return ear.sound_start_ms >= self._next_turn.since_ms or ear.quiet_ms == 0

    @property
    def _floor_is_free(self) -> bool:
        """Whether the agent is silent, and nothing more is expected of it."""
        turn = self._next_turn
        return not self._turn_has_begun and turn.reply is not _Reply.OWED and self._ear.now_ms >= turn.by_ms

    def _expect_turn(self, reply: _Reply, after: Said, *, since_ms: float, by_ms: float = 0) -> None:
        usual_ms = NO_REPLY_MS if reply is _Reply.OWED else UNOWED_REPLY_MS
        self._next_turn = _NextTurn(since_ms, max(by_ms, after.end_ms + usual_ms), reply, after)

    def _await_turn(self) -> Waiting[bool]:
        """Waits for the agent's next turn to begin. False if it does not."""
        ear, turn = self._ear, self._next_turn
        while not self._turn_has_begun:
            if ear.now_ms >= turn.by_ms:
                if turn.reply is _Reply.OWED:
                    raise _Done
                return False
            yield
        if turn.reply is _Reply.OWED:
            self._next_turn = replace(turn, reply=_Reply.WANTED)
            if turn.after and turn.after.intent in ("ask", "turn"):
                self._time_reply(turn.after, ear.sound_start_ms)
        self._has_answered |= turn.reply is not _Reply.UNWANTED
        return True

    def _hear_turn(self, longest_ms: float | None = None, *, least_gap_ms: float = 0) -> Waiting[None]:
        """Lasts as long as the turn that has begun."""
        ear, turn = self._ear, self._next_turn
        first_ms, may_be_filler = ear.utterance_start_ms, turn.after is not None
        usual_ms = LONGEST_WAIT_MS if turn.after else LONGEST_GREETING_MS
        cuts, give_up_ms = ear.cuts, ear.now_ms + (usual_ms if longest_ms is None else longest_ms)
        while True:
            length_ms, gap_ms = ear.loud_until_ms - ear.utterance_start_ms, self._floor_ms
            if may_be_filler := may_be_filler and length_ms < LONG_PROMPT_MS:
                is_known = ear.utterance_start_ms <= first_ms and self._fits_filler(length_ms)
                gap_ms = NO_REPLY_MS if is_known else TOOL_PAUSE_MS
            is_quiet = ear.quiet_ms >= gap_ms and ear.quiet_ms >= least_gap_ms
            # The ear may take back what it took for speech, and then the turn is still to come.
            is_over = is_quiet and (self._turn_has_begun or ear.now_ms >= turn.by_ms)
            if is_over and not (may_be_filler and ear.now_ms < give_up_ms and self._is_on_hold()):
                break
            if ear.cuts - cuts >= LOOP_CUTS or ear.now_ms > give_up_ms:
                raise _Stuck
            yield
        self._next_turn = _NextTurn(ear.now_ms, 0, _Reply.UNWANTED, turn.after)

    def _hear_next_turn(self) -> Waiting[bool]:
        """False if there was none."""
        if has_begun := (yield from self._await_turn()):
            yield from self._hear_turn()
        return has_begun

    def _hear_long_reply(self, *, is_last: bool) -> Waiting[None]:
        """Asks again until a reply is long enough to judge, or is cut."""
        ear = self._ear
        if self._floor_is_free or not self._last_line:
            yield from self._hear_next_turn()
            yield from self._ask_for_prompt()
        while True:
            cuts, longest_ms = ear.cuts, 0.0
            if (yield from self._await_turn()):
                try:
                    for _ in self._hear_turn():
                        longest_ms = max(longest_ms, ear.loud_until_ms - ear.utterance_start_ms)
                        if is_last and longest_ms > LONGEST_LISTEN_MS + FRAME_MS:
                            raise _Done
                        yield
                except _Stuck:
                    raise _Done from None  # An agent that is stuck has been heard, so no step is missed.
            greeting_will_do = self._step == 0 and self._profile.greeting_stands_for_reply(LONG_PROMPT_MS)
            if longest_ms >= LONG_PROMPT_MS or ear.cuts > cuts or greeting_will_do:
                self._after_listening_ms = ear.loud_until_ms + AFTER_PROMPT_MS
                return
            if not self._retry():
                self._miss_step()
                return
            yield from self._ask_for_prompt()

    def _stay_silent(self, silent_ms: float) -> Waiting[None]:
        """Until the agent has been quiet for so long, or has spoken again and finished."""
        ear = self._ear
        until_ms = max(ear.loud_until_ms, 0) + silent_ms
        while ear.now_ms < until_ms and not self._turn_has_begun:
            yield
        yield from self._hear_next_turn()

    def _wait_until(self, at_ms: float) -> Waiting[None]:
        while self._ear.now_ms < at_ms:
            yield

    def _time_reply(self, question: Said, start_ms: float) -> None:
        if start_ms > question.end_ms:
            took_ms = start_ms - question.end_ms - question.delay_ms
            self._latency_ms = took_ms if self._latency_ms is None else min(took_ms, self._latency_ms)

    def _fits_filler(self, length_ms: float) -> bool:
        """Whether the agent opens its replies with fillers, and one may last this long."""
        filler_ms = self._profile.filler_ms
        return filler_ms is not None and bool(self._next_turn.after) and length_ms <= filler_ms + UNDERRUN_MS

    def _is_on_hold(self) -> bool:
        """Whether music or another sound plays that did not while the caller spoke."""
        line = self._next_turn.after
        return line is not None and self._ear.is_louder_than_at(line.end_ms)

    # The caller's turns

    @property
    def _soonest_ms(self) -> float:
        """The soonest that a line can start."""
        return self._ear.now_ms + self._mouth.lag_ms

    def _ask_for_prompt(self, turn: TakeTurn | None = None) -> Waiting[bool]:
        """Says that turn again, or else the line that asks for a long answer."""
        return (
            self._say_turn(turn, "ask") if turn else self._say([self._script.ask_for_long_answer], 0, "ask")
        )

    def _say_turn(self, turn: TakeTurn, intent: Intent) -> Waiting[bool]:
        return self._say(turn.say, turn.pause_ms or self._script.pause_ms, intent)

    def _say(self, texts: Sequence[str], pause_ms: int, intent: Intent) -> Waiting[bool]:
        """Says the parts of a turn. False if the agent was heard during the first."""
        ear, mouth = self._ear, self._mouth
        yield from self._avoid_idle_timer(sum(map(mouth.length_ms, texts)) + pause_ms * (len(texts) - 1))
        at_ms, parts = self._soonest_ms, []
        for part, text in enumerate(texts):
            parts.append(mouth.say(text, at_ms, intent, self._step, part, part == len(texts) - 1))
            at_ms = parts[-1].end_ms + pause_ms
        yield from self._wait_until(parts[0].end_ms)
        had_floor = ear.loud_until_ms <= parts[0].start_ms
        last = yield from self._finish_line(parts[-1], should_stop=True)
        self._expect_turn(
            _Reply.OWED if ear.loud_until_ms <= last.start_ms else _Reply.WANTED,
            last,
            # Any prompt will do for a line that only asks for one, even a prompt that began over it.
            since_ms=last.start_ms if intent == "ask" else last.end_ms,
            by_ms=last.end_ms + NO_REPLY_MS if self._rules.speech_stops else 0,
        )
        return had_floor

    def _make(self, step: CutIn | Resume, at_ms: float, *, should_stop: bool = False) -> Waiting[Said]:
        """Makes the step's words, key or sound."""
        if step.say:
            line = self._mouth.say(step.say, at_ms, step.do, self._step)
        elif step.press:
            line = self._mouth.press(step.press, self._ear.now_ms, self._step)
        else:
            line = self._mouth.play_aside(at_ms, "sound" if step.sound else "bystander", self._step)
        return (yield from self._finish_line(line, should_stop=should_stop and bool(step.say)))

    def _finish_line(self, line: Said, *, should_stop: bool) -> Waiting[Said]:
        """Waits for the line's end. It starts again if a prompt that should stop talks over it for long."""
        ear, patience_ms = self._ear, self._script.patience_ms
        while patience_ms and should_stop and self._rules.speech_stops and self._soonest_ms < line.end_ms:
            if ear.quiet_ms == 0 and ear.now_ms - max(line.start_ms, ear.utterance_start_ms) >= patience_ms:
                line = self._mouth.start_again(line, self._soonest_ms)
                break
            yield
        self._last_line = line
        yield from self._wait_until(line.end_ms)
        return line

    def _avoid_idle_timer(self, turn_ms: float) -> Waiting[None]:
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

    # Resuming a turn

    def _resume_gap_ms(self, endpointing_ms: int | None) -> float:
        if endpointing_ms is not None:
            return endpointing_ms + AFTER_ENDPOINT_MS
        if (latency_ms := self._latency_ms or self._profile.reply_ms) is not None:
            # Any sooner, a quick agent would not yet have taken the turn to be over.
            least_ms = max(latency_ms * LEAST_SHARE_OF_LATENCY, BREATH_MS)
            return max(min(latency_ms, self._profile.reply_ms or latency_ms) - BEFORE_REPLY_MS, least_ms)
        return RESUME_MS

    def _resume_at(self, step: Resume, turn: Said, at_ms: float, *, may_retry: bool) -> Waiting[bool]:
        """False if the agent's reply to the turn came first."""
        ear = self._ear
        while self._soonest_ms + FRAME_MS <= at_ms and not self._turn_has_begun:
            yield
        if self._turn_has_begun:
            return False
        cuts = ear.cuts
        line = yield from self._make(step, max(at_ms, self._soonest_ms))
        # Words are owed a reply of their own. After a key or a sound, the turn's reply is still to come.
        if line.intent == "resume":
            self._expect_turn(_Reply.OWED if ear.quiet_ms > 0 else _Reply.WANTED, line, since_ms=line.end_ms)
        else:
            is_owed = self._next_turn.reply is _Reply.OWED
            self._expect_turn(_Reply.OWED if is_owed else _Reply.UNWANTED, line, since_ms=turn.end_ms)
        if step.sound and not isinstance(self._following, CutIn):
            yield from self._see_if_reply_survives(line, cuts)
        # Speech is known only after a moment, so the reply may have been first after all.
        heard = ear.sounds_since(turn.end_ms)
        by_ms = line.start_ms + min(line.queued_ms, IN_FLIGHT_MS)
        by_ms += 0 if step.sound else line.delay_ms + UNDER_WAY_MS
        if may_retry and not step.press and heard and heard[0].start_ms < by_ms:
            self._time_reply(turn, heard[0].start_ms)
            return False
        return True

    def _see_if_reply_survives(self, sound: Said, cuts: int) -> Waiting[None]:
        """A reply that a sound cuts short is still owed."""
        ear = self._ear
        while ear.cuts == cuts:
            if ear.now_ms >= sound.end_ms + self._rules.limits.stop_ms + PARTING_MS:
                return
            yield
        yield from self._wait_until(ear.now_ms + IN_FLIGHT_MS)
        self._expect_turn(_Reply.OWED, sound, since_ms=ear.now_ms, by_ms=ear.now_ms + NO_REPLY_MS)

    # Before a barge-in: finding its moment

    @property
    def _usual_cue(self) -> Cue:
        return Cue.model_construct(into_ms=self._script.cut_in_ms)

    def _first_aim(self, step: CutIn) -> Aim:
        # Where any prompt will do, one that would end before the agent had to stop is not worth a try.
        any_will_do = step.prompt == "next" and not self._turn_for(step) and self._script.check != "heard"
        return Aim(
            step.at or self._usual_cue, step.later_ms, self._rules.limits.stop_ms if any_will_do else 0
        )

    def _ask_until_cue(self, step: CutIn, aim: Aim) -> Waiting[float | None]:
        """Asks for prompts until one has the cue. None once the retries are used up."""
        needed, profile = self._turn_for(step), self._profile
        # The turn that asked for the coming prompt, if it can be said again.
        turn = self._turn_before() if self._last_line and self._last_line.intent == "turn" else None
        repeatable = turn is not None
        if self._floor_is_free and self._retries[self._step] <= self._script.retries:
            turn, repeatable = needed, True
            yield from self._ask_for_prompt(turn)
        while True:
            since_ms, line = self._ear.now_ms, self._last_line
            if (
                line
                and line.text == profile.question
                and profile.answer_ms
                and step.at
                and step.at.before_end_ms
            ):
                aim.learn([Span(0, profile.answer_ms)])
            if (at_ms := (yield from self._cue_in_next_turn(aim))) is not None:
                return at_ms
            if repeatable:
                aim.learn(self._ear.longest_utterance(since_ms))
            if not self._retry():
                return None
            if aim.learnt_ms is None:
                turn = needed
            repeatable = True
            yield from self._ask_for_prompt(turn)

    def _cue_in_next_turn(self, aim: Aim) -> Waiting[float | None]:
        """None once that turn has passed without it."""
        ear = self._ear
        if not (yield from self._await_turn()):
            return None
        turn_start_ms = ear.sound_start_ms
        for _ in self._hear_turn(aim.into_ms + LONGEST_WAIT_MS):
            start_ms = max(ear.utterance_start_ms, turn_start_ms)
            # An agent that stops in a filler may only have finished it, so the answer is waited for.
            # Hold music behind it passes for more speech until the ear has judged it again.
            length_ms = ear.loud_until_ms - start_ms - AGAIN_MS
            in_filler = start_ms == turn_start_ms and self._fits_filler(length_ms)
            if not in_filler and (at_ms := self._cue_ms(aim, start_ms)) is not None:
                self._target = _Target(start_ms, ear.cuts)
                return at_ms
            yield
        self._target = None
        return None

    def _cue_in_same_prompt(self, aim: Aim) -> Waiting[float | None]:
        target, line = self._target, self._last_line
        if not (self._left_playing and target and line):
            return None
        yield from self._wait_until(line.end_ms + BREATH_MS)
        give_up_ms = self._ear.now_ms + aim.into_ms + LONGEST_WAIT_MS
        while self._prompt_plays_on() and self._ear.now_ms < give_up_ms:
            if (at_ms := self._cue_ms(aim, target.start_ms)) is not None:
                # An agent can stop with no clear, and answer so soon that the ear takes it for a pause.
                return None if self._overlap(line).result is OverlapResult.CUT else at_ms
            yield
        return None

    def _cue_ms(self, aim: Aim, start_ms: float) -> float | None:
        """When to begin, if that is within the next frame, in the utterance that began at `start_ms`."""
        ear, cue = self._ear, aim.cue
        if cue.pause is not None:
            at_ms = self._cue_in_pause_ms(cue.pause, aim.later_ms, start_ms)
        elif ear.quiet_ms:
            return None
        elif cue.into_ms is not None:
            at_ms = start_ms + cue.into_ms + aim.later_ms
        else:
            at_ms = self._cue_by_length_ms(aim, start_ms)
        if at_ms is None or at_ms >= self._soonest_ms + FRAME_MS:
            return None
        at_ms = max(at_ms, self._soonest_ms)
        whole = ear.whole_utterance(start_ms) if cue.into_ms is not None and aim.room_ms else ()
        return None if whole and whole[-1].end_ms < at_ms + aim.room_ms else at_ms

    def _cue_in_pause_ms(self, number: int, later_ms: int, start_ms: float) -> float | None:
        """Silence is a pause once it is longer than a consonant's, unless it is known to be the end."""
        ear = self._ear
        if not ear.quiet_ms and not later_ms:
            return None
        sounds = ear.sounds_since(start_ms)
        if len(sounds) < number or (len(sounds) == number and ear.quiet_ms < SAME_SOUND_MS):
            return None
        if len(sounds) == number == len(ear.whole_utterance(start_ms)):
            return None
        return sounds[number - 1].end_ms + SAME_SOUND_MS + later_ms

    def _cue_by_length_ms(self, aim: Aim, start_ms: float) -> float | None:
        """A word, or a time before the end, is found in audio sent ahead or else from an earlier try."""
        sounds = self._ear.whole_utterance(start_ms)
        if sounds is not aim.buffered:
            offset_ms = aim.offset_ms(sounds)
            in_time = offset_ms is not None and start_ms + offset_ms >= self._soonest_ms - LATE_MS
            aim.buffered, aim.buffered_ms = sounds, offset_ms if in_time else None
        offset_ms = aim.learnt_ms if aim.buffered_ms is None else aim.buffered_ms
        return None if offset_ms is None else start_ms + offset_ms

    # After a barge-in: what became of the prompt

    def _prompt_plays_on(self) -> bool:
        ear, target = self._ear, self._target
        return (
            target is not None
            and ear.cuts == target.cuts
            and ear.utterance_start_ms <= target.start_ms
            and ear.quiet_ms < SAME_UTTERANCE_MS
        )

    def _prompt_outlasts(self, line: Said) -> Waiting[bool]:
        """Whether the prompt is still heard once the agent has had time to stop for the line."""
        ear, pause_ms = self._ear, usual_pause_ms(self._profile)
        while ear.quiet_ms < pause_ms and self._prompt_plays_on():
            if ear.loud_until_ms > line.start_ms + self._rules.limits.stop_ms:
                return True
            yield
        return False

    def _watch(self, line: Said) -> Waiting[Overlap]:
        """Listens until the interrupted utterance is over, looking closely only when it might be."""
        ear = self._ear
        give_up_ms = line.end_ms + self._rules.limits.stop_ms + OVERRUN_MS
        seen_ms = line.start_ms
        while True:
            settled = ear.quiet_ms >= SAME_UTTERANCE_MS or ear.now_ms >= give_up_ms
            if settled or seen_ms < ear.sound_start_ms < ear.now_ms - IN_FLIGHT_MS:
                seen_ms = ear.sound_start_ms
                overlap = self._overlap(line)
                if settled or overlap.end_ms < seen_ms:
                    return overlap
            yield

    def _overlap(self, line: Said) -> Overlap:
        hearing = Hearing(self._recording(), self._rules.limits.audible_dbfs, self._ear.sounds())
        if self._profile.trims:
            hearing.allow_for_trimming()
        return follow_overlap(hearing, judge_endings(hearing, None, self._profile), line, self._rules)

    def _is_conclusive(self, cue: Cue, overlap: Overlap) -> bool:
        """Whether another try would show no more."""
        near_end = cue.before_end_ms is not None and cue.before_end_ms <= self._rules.limits.stop_ms
        if overlap.rule is Rule.SAME_DELAY and self._profile.background_dbfs is not None:
            return False  # Over a background the live ear places edges too roughly for that rule.
        if (
            overlap.result in (OverlapResult.CUT, OverlapResult.TALKED_ON)
            or near_end
            or cue.pause is not None
        ):
            return True
        return self._script.check == "heard" and overlap.result is not OverlapResult.LANDED_IN_PAUSE

    def _may_have_paused(self, overlap: Overlap, expected: Expected) -> bool:
        """Whether it then went on from the same place shows in only some tries, so a few are made."""
        if overlap.result is not OverlapResult.CUT or overlap.rule is Rule.CLEARED or not expected.may_pause:
            return False
        self._possible_pauses += 1
        return expected.prompt is Prompt.PLAYS_ON and self._possible_pauses < PAUSE_TRIES

    def _follow_up(self, overlap: Overlap, expected: Expected, *, conclusive: bool) -> Waiting[None]:
        """Decides what the agent's next turn should be, now that the prompt is over."""
        line, end_ms, is_cut = overlap.line, overlap.end_ms, overlap.result is OverlapResult.CUT
        self._after_barge_in_ms = end_ms + AFTER_STOP_MS if is_cut else 0
        if expected.prompt is Prompt.STOPS and overlap.result is OverlapResult.TALKED_ON:
            raise _Done
        may_have_stopped = overlap.result not in (OverlapResult.TALKED_ON, OverlapResult.ENDED_ANYWAY)
        if may_have_stopped:
            self._has_answered = False
        if line.intent == "key" and may_have_stopped:
            step = self._script.steps[line.step]
            wait_ms = KEY_REPLY_MS if isinstance(step, CutIn) and step.expect.heard else AFTER_PROMPT_MS
            self._expect_turn(_Reply.WANTED, line, since_ms=end_ms, by_ms=end_ms + wait_ms)
            yield from self._await_turn()
        elif may_have_stopped or expected.prompt is Prompt.STOPS:
            # Scoring may prove a stop that does not show here, so the silence after it is heard out.
            by_ms = max(end_ms, line.end_ms) + NO_REPLY_MS + FRAME_MS
            self._expect_turn(_Reply.OWED if is_cut else _Reply.WANTED, line, since_ms=end_ms, by_ms=by_ms)
        else:
            if overlap.result is OverlapResult.TALKED_ON:
                end_ms = yield from self._hear_prompt_out()
            if expected.taken and line.intent == "cut-in":
                self._expect_turn(_Reply.WANTED, line, since_ms=end_ms, by_ms=end_ms + NO_REPLY_MS)
            else:
                self._expect_turn(_Reply.UNWANTED, line, since_ms=end_ms, by_ms=end_ms + AFTER_PROMPT_MS)
            self._after_barge_in_ms = max(end_ms, line.end_ms) + AFTER_PROMPT_MS
            if conclusive:
                yield from self._await_turn()
                self._after_barge_in_ms = min(self._after_barge_in_ms, self._ear.now_ms + AFTER_STOP_MS)

    def _hear_prompt_out(self) -> Waiting[float]:
        """The end of a prompt that plays on. If it never comes, no later step has a prompt of its own."""
        ear = self._ear
        give_up_ms = ear.now_ms + (LONGEST_LISTEN_MS if self._following is None else LONGEST_WAIT_MS)
        give_up_ms = min(give_up_ms, int(self._rules.limits.max_call_s * 1000) - AFTER_PROMPT_MS)
        end_ms = ear.loud_until_ms
        while self._prompt_plays_on():
            if ear.now_ms >= give_up_ms:
                raise _Done
            end_ms = ear.loud_until_ms
            yield
        return end_ms


def greeting_wait_ms(script: Script, rules: Rules, profile: Profile) -> float:
    """An agent is deaf until it has started, and only its greeting shows that it has."""
    if not script.greets:
        return 0
    if profile.greets is None:
        # It may never greet, so half the call is kept to find that out.
        return max(GREETING_WAIT_MS, min(COLD_START_MS, rules.limits.max_call_s * 1000 / 2))
    return COLD_START_MS if profile.greets else GREETING_WAIT_MS


def _judges_reply(step: CutIn | Resume | TakeTurn) -> bool:
    expect = step.expect
    queued = isinstance(step, CutIn) and step.queued
    return bool(expect.reply_has or expect.reply_lacks or expect.moves_on or queued)


def _needs_own_prompt(step: CutIn) -> bool:
    return bool(step.protected or _judges_reply(step) or (step.at and step.at.word))
