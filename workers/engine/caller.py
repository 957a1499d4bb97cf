"""The caller: performs a script against whatever the agent does.

Each method that waits is a generator, resumed once a frame.
"""

from contextlib import suppress
from typing import Protocol

from presets.model import FRAME_MS
from scenarios.model import LONG_PROMPT_MS, LONGEST_LISTEN_MS, NO_REPLY_MS, TOOL_PAUSE_MS, Rules, Script
from scenarios.recording import Event, Recording, Said, ScriptEnded
from scenarios.steps import CutIn, Listen, Resume, Step, TakeTurn
from scenarios.timeline.profile import Profile
from scenarios.timeline.tolerances import IN_FLIGHT_MS, LONGEST_FILLER_MS, UNDER_WAY_MS
from workers.engine.cut_in import AFTER_PROMPT_MS, Interrupter, judges_reply
from workers.engine.ear import Ear
from workers.engine.floor import Done, Floor, Stuck, Waiting, greeting_wait_ms
from workers.engine.mouth import BREATH_MS, Mouth
from workers.engine.voice import Voice

# Where a turn is resumed: after a known endpoint, before a reply that has been timed, or failing both.
AFTER_ENDPOINT_MS, BEFORE_REPLY_MS, RESUME_MS = 100, 400, 800
_LEAST_SHARE = 0.6
# Time for an agent to tell its trace of input that it need not answer aloud.
TRACE_MS = 2000
PARTING_MS = 200


class Phone(Protocol):
    ear: Ear
    mouth: Mouth

    def log(self, event: Event) -> None: ...

    def recording(self) -> Recording: ...


class Caller:
    def __init__(self, phone: Phone, script: Script, rules: Rules, profile: Profile) -> None:
        self._log, self._ear = phone.log, phone.ear
        self._script, self._rules, self._profile = script, rules, profile
        greeting_by_ms = greeting_wait_ms(profile, rules.limits.max_call_s) if script.greets else 0
        self._floor = Floor(phone.ear, profile, greeting_by_ms=greeting_by_ms)
        self._voice = Voice(phone.ear, phone.mouth, self._floor, script, rules, phone.log)
        self._interrupter = Interrupter(
            phone.ear, self._floor, self._voice, script, rules, profile, phone.recording
        )
        self._listen_until_ms = self._traced_by_ms = 0.0

    def perform(self) -> Waiting[None]:
        voice, steps = self._voice, self._script.steps
        try:
            yield from self._open(steps[0])
            for voice.step, (step, following) in enumerate(zip(steps, [*steps[1:], None], strict=False)):
                yield from self._perform(step, following)
            with suppress(Stuck):
                yield from self._close()
        except Stuck:
            voice.miss()
        except Done:
            pass
        self._log(ScriptEnded(self._ear.now_ms))
        wanted_ms = max(self._listen_until_ms, self._traced_by_ms, self._interrupter.listen_until_ms)
        yield from self._floor.until(max(wanted_ms, self._ear.now_ms + PARTING_MS))

    def _open(self, first: Step) -> Waiting[None]:
        """Many agents are deaf in their first words, so a step that needs a reply hears those out."""
        ear, floor = self._ear, self._floor
        if isinstance(first, Listen):
            if (yield from floor.wait_for_it()):
                # An agent may answer its own echo, which only a silent caller can find out.
                yield from self._stay_silent(AFTER_PROMPT_MS)
        elif isinstance(first, CutIn) and not self._interrupter.may_use_greeting(first):
            yield from floor.wait_for_it()
            if ear.loud_until_ms < 0:
                yield from self._voice.ask_for_long_answer()
                yield from floor.wait_for_it()

    def _close(self) -> Waiting[None]:
        """Stays until the agent has shown that it hears the caller, and that its last reply is an answer."""
        ear, floor = self._ear, self._floor
        if not floor.answered or floor.reply_owed:
            yield from floor.await_agent()
        if not floor.answered:
            yield from floor.wait_for_it()
            yield from self._voice.ask_for_long_answer()
            yield from floor.await_agent()
        enough_ms = max(LONGEST_FILLER_MS, self._profile.longest_idle_ms) + FRAME_MS
        for _ in floor.turn() if floor.taken and floor.is_answering else ():
            if ear.loud_until_ms - ear.utterance_start_ms > enough_ms:
                return
            yield

    def _stay_silent(self, silent_ms: float) -> Waiting[None]:
        """Until the agent has been quiet for so long, or has spoken again and finished."""
        ear, floor = self._ear, self._floor
        until_ms = max(ear.loud_until_ms, 0) + silent_ms
        while ear.now_ms < until_ms and not floor.taken:
            yield
        yield from floor.wait_for_it()

    def _perform(self, step: Step, following: Step | None) -> Waiting[None]:
        match step:
            case Listen():
                if step.prompt == "reply":
                    yield from self._listen(is_last=following is None and not step.silent_ms)
                if step.silent_ms:
                    yield from self._stay_silent(step.silent_ms)
                return
            case CutIn():
                yield from self._interrupter.cut_in(step)
            case TakeTurn():
                yield from self._take_turn(step)
            case Resume():
                yield from self._resume(step, reply_is_wanted=isinstance(following, CutIn))
        line = self._voice.last
        if line and (step.expect.heard or line.intent == "key"):
            self._traced_by_ms = line.end_ms + TRACE_MS
        if isinstance(following, Resume):
            return
        if self._needs_whole_reply(step, following):
            yield from self._hear_reply(step)
        elif not isinstance(step, CutIn):
            # Even after a cut-off, the time to the reply is worth having.
            yield from self._floor.await_agent()

    def _needs_whole_reply(self, step: CutIn | TakeTurn | Resume, following: Step | None) -> bool:
        if following is None:
            asks_for = self._script.asks_for
            return judges_reply(step) or asks_for("history") or asks_for("state") or asks_for("audio-path")
        if isinstance(following, CutIn):
            return judges_reply(step) and following.prompt == "next"
        # Any other step hears the reply out by itself, but a turn would not wait for a tool.
        return bool(step.expect.reply_has) and isinstance(following, TakeTurn)

    def _hear_reply(self, step: CutIn | TakeTurn | Resume) -> Waiting[None]:
        if (yield from self._floor.await_agent()):
            left_ms = self._rules.limits.max_call_s * 1000 - self._ear.now_ms - 2 * PARTING_MS
            # Words can be called missing only once no tool can still be running.
            gap_ms = TOOL_PAUSE_MS + FRAME_MS if step.expect.reply_has else 0
            with suppress(Stuck):
                longest_ms = min(LONGEST_LISTEN_MS + max(gap_ms, AFTER_PROMPT_MS), left_ms)
                yield from self._floor.turn(longest_ms, least_gap_ms=gap_ms)

    def _listen(self, *, is_last: bool) -> Waiting[None]:
        ear, floor, voice = self._ear, self._floor, self._voice
        if floor.free or not voice.last:
            yield from floor.wait_for_it()
            yield from voice.ask_for_long_answer()
        while True:
            cuts, longest_ms = ear.cuts, 0.0
            if (yield from floor.await_agent()):
                try:
                    for _ in floor.turn():
                        longest_ms = max(longest_ms, ear.loud_until_ms - ear.utterance_start_ms)
                        if is_last and longest_ms > LONGEST_LISTEN_MS + FRAME_MS:
                            raise Done
                        yield
                except Stuck:
                    raise Done from None  # An agent that is stuck has been heard, so no step is missed.
            stands = self._profile.greeting_stands_for_reply(LONG_PROMPT_MS) and voice.step == 0
            if longest_ms >= LONG_PROMPT_MS or ear.cuts > cuts or stands:
                self._listen_until_ms = ear.loud_until_ms + AFTER_PROMPT_MS
                return
            if not voice.retry():
                voice.miss()
                return
            yield from voice.ask_for_long_answer()

    def _take_turn(self, step: TakeTurn) -> Waiting[None]:
        while True:
            yield from self._floor.wait_for_it()
            if (yield from self._voice.take_turn(step)) or not self._voice.retry():
                return

    def _resume(self, step: Resume, *, reply_is_wanted: bool) -> Waiting[None]:
        """If the next step wants to cut into the reply, none of it is spent on listening or on a retry."""
        floor, voice = self._floor, self._voice
        before = self._script.steps[voice.step - 1] if voice.step else None
        endpointing_ms = self._rules.endpointing_ms
        while turn := voice.last:
            at_ms = turn.end_ms + self._resume_gap_ms(endpointing_ms) + step.later_ms
            while voice.soonest_ms + FRAME_MS <= at_ms and not floor.taken:
                yield
            may_retry = not reply_is_wanted and isinstance(before, TakeTurn)
            if not floor.taken:
                cuts = self._ear.cuts
                line = yield from voice.make(step, max(at_ms, voice.soonest_ms))
                self._expect_after_resume(turn, line)
                if reply_is_wanted:
                    return
                if step.sound:
                    yield from self._see_if_reply_survives(line, cuts)
                # Speech is known only after a moment, so the reply may have been first after all.
                heard = self._ear.sounds_since(turn.end_ms)
                by_ms = line.start_ms + min(line.queued_ms, IN_FLIGHT_MS)
                by_ms += 0 if step.sound else line.delay_ms + UNDER_WAY_MS
                if step.press or not (may_retry and heard and heard[0].start_ms < by_ms):
                    return
                floor.time_reply(turn, heard[0].start_ms)
            # The reply came first. That has timed it, so another try can be better aimed.
            yield from floor.await_agent()
            if not (may_retry and isinstance(before, TakeTurn) and voice.retry()):
                break
            endpointing_ms = None
            yield from floor.turn()
            yield from voice.take_turn(before, "ask")
        voice.miss()

    def _see_if_reply_survives(self, sound: Said, cuts: int) -> Waiting[None]:
        """A reply that a sound cuts short is still owed."""
        ear = self._ear
        while ear.cuts == cuts:
            if ear.now_ms >= sound.end_ms + self._rules.limits.stop_ms + PARTING_MS:
                return
            yield
        yield from self._floor.until(ear.now_ms + IN_FLIGHT_MS)
        self._floor.expect(ear.now_ms, sound, owed=True, by_ms=ear.now_ms + NO_REPLY_MS)

    def _resume_gap_ms(self, endpointing_ms: int | None) -> float:
        if endpointing_ms is not None:
            return endpointing_ms + AFTER_ENDPOINT_MS
        if (latency_ms := self._floor.latency_ms or self._profile.reply_ms) is not None:
            # Any sooner, a quick agent would not yet have taken the turn to be over.
            least_ms = max(latency_ms * _LEAST_SHARE, BREATH_MS)
            return max(min(latency_ms, self._profile.reply_ms or latency_ms) - BEFORE_REPLY_MS, least_ms)
        return RESUME_MS

    def _expect_after_resume(self, turn: Said, line: Said) -> None:
        """Words are owed a reply of their own. After a key or a sound, the turn's reply is still to come."""
        if line.intent == "resume":
            self._floor.expect(line.end_ms, line, owed=self._ear.quiet_ms > 0, goes_on=True)
        else:
            self._floor.expect(turn.end_ms, line, owed=self._floor.reply_owed)
