"""Cutting in: draw a prompt, find the moment in it, and hear what becomes of it."""

from collections.abc import Callable
from dataclasses import dataclass

from presets.model import FRAME_MS
from scenarios.expected import Expected, Prompt, expected_of
from scenarios.model import KEY_REPLY_MS, LONG_PROMPT_MS, LONGEST_LISTEN_MS, NO_REPLY_MS, Rules, Script
from scenarios.recording import Recording, Said
from scenarios.steps import Cue, CutIn, Resume, TakeTurn
from scenarios.timeline.endings import judge_endings
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.overlaps import Fate, Overlap, follow_overlap, usual_pause_ms
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_UTTERANCE_MS
from workers.engine.cues import Aim
from workers.engine.ear import AGAIN_MS, Ear
from workers.engine.floor import LONGEST_WAIT_MS, Done, Floor, Waiting
from workers.engine.mouth import BREATH_MS
from workers.engine.voice import Voice

# How long past the limit we listen, to tell a late stop from none.
OVERRUN_MS = 3000
# A pause is not a stop, and an agent may yet answer what it should have ignored.
AFTER_STOP_MS, AFTER_PROMPT_MS = 2000, 3000
_PAUSE_TRIES = 3


def judges_reply(step: CutIn | Resume | TakeTurn) -> bool:
    expect = step.expect
    queued = isinstance(step, CutIn) and step.queued
    return bool(expect.reply_has or expect.reply_lacks or expect.moves_on or queued)


def _needs_own_prompt(step: CutIn) -> bool:
    return bool(step.protected or judges_reply(step) or (step.at and step.at.word))


@dataclass(frozen=True)
class _Target:
    """The utterance that was cut into."""

    start_ms: float
    cuts: int


class Interrupter:
    def __init__(
        self,
        ear: Ear,
        floor: Floor,
        voice: Voice,
        script: Script,
        rules: Rules,
        profile: Profile,
        recording: Callable[[], Recording],
    ) -> None:
        self.listen_until_ms = 0.0
        self._ear, self._floor, self._voice, self._recording = ear, floor, voice, recording
        self._script, self._rules, self._profile = script, rules, profile
        self._pauses = 0
        self._target: _Target | None = None
        self._left_playing: tuple[Said, Expected] | None = None
        """A cut-in whose prompt was not heard out, as the next step goes into it too."""

    def may_use_greeting(self, step: CutIn) -> bool:
        """The greeting is the prompt that the step is about, or it stands for a reply."""
        if step.prompt == "greeting" or _needs_own_prompt(step):
            return True
        is_due = expected_of(step, self._script, self._rules).prompt is Prompt.STOPS
        is_open = is_due and self._script.policy.greeting == "interruptible"
        return is_open and self._profile.greeting_stands_for_reply(LONG_PROMPT_MS)

    def cut_in(self, step: CutIn) -> Waiting[None]:
        voice = self._voice
        expected = expected_of(step, self._script, self._rules)
        cue = step.at or Cue.model_construct(into_ms=self._script.cut_in_ms)
        # Where any prompt will do, one that would end before the agent had to stop is not worth a try.
        any_will_do = step.prompt == "next" and not self._turn_for(step) and self._script.check != "heard"
        aim = Aim(cue, step.later_ms, self._ear, self._rules.limits.stop_ms if any_will_do else 0)
        while (at_ms := (yield from self._find_moment(step, aim))) is not None:
            stands_in = not voice.last and step.prompt == "next" and not _needs_own_prompt(step)
            line = yield from voice.make(step, at_ms, should_stop=expected.prompt is Prompt.STOPS)
            if (
                expected.prompt is not Prompt.STOPS
                and self._next_wants_same_prompt()
                and (yield from self._outlasts(line))
            ):
                self._left_playing = line, expected
                return
            overlap = yield from self._watch(line)
            if (
                stands_in
                and self._profile.answers
                and overlap.end_ms - overlap.anchor_ms > self._rules.limits.stop_ms
            ):
                # The greeting may be protected, so a reply must show whether the agent stops.
                yield from self._follow(overlap, Expected(Prompt.PLAYS_ON, None), shown=False)
                continue
            shown = self._shows_enough(cue, overlap) and not self._may_have_paused(overlap, expected)
            yield from self._follow(overlap, expected, shown=shown)
            if shown or step.prompt == "greeting" or (step.prompt == "same" and not step.is_aside):
                return
            if not voice.retry():
                return
            # With no clear, a stop that falls in a quiet part of a word is as unclear at each try.
            if overlap.fate is Fate.LANDED_IN_PAUSE or (overlap.fate is Fate.UNCLEAR and self._ear.is_paced):
                aim.move_on()
            if self._turn_for(step):
                yield from self._floor.wait_for_it()
        voice.miss()

    def _find_moment(self, step: CutIn, aim: Aim) -> Waiting[float | None]:
        if step.prompt == "greeting":
            return None if self._voice.last else (yield from self._into_next(aim))
        if step.prompt == "next":
            return (yield from self._into_drawn(step, aim))
        at_ms = yield from self._into_same(aim)
        left, self._left_playing = self._left_playing, None
        if at_ms is not None:
            return at_ms
        if left:
            yield from self._follow((yield from self._watch(left[0])), left[1], shown=True)
        if not step.is_aside:
            return None
        early = Cue.model_construct(into_ms=self._script.cut_in_ms)
        return (yield from self._into_drawn(step, Aim(early, 0, self._ear)))

    def _into_drawn(self, step: CutIn, aim: Aim) -> Waiting[float | None]:
        """Draws prompts until one has the moment."""
        voice, needed = self._voice, self._turn_for(step)
        # What drew the prompt that comes now, if it can be said again.
        turn = self._turn_before() if voice.last and voice.last.intent == "turn" else None
        repeatable = turn is not None
        if self._floor.free and not voice.gave_up:
            turn, repeatable = needed, True
            yield from self._draw(turn)
        while True:
            since_ms, profile = self._ear.now_ms, self._profile
            if (
                voice.last
                and voice.last.text == profile.question
                and profile.answer_ms
                and step.at
                and step.at.before_end_ms
            ):
                aim.learn([Span(0, profile.answer_ms)])
            if (at_ms := (yield from self._into_next(aim))) is not None:
                return at_ms
            if repeatable:
                aim.learn(self._ear.longest_utterance(since_ms))
            if not voice.retry():
                return None
            if aim.learnt_ms is None:
                turn = needed
            repeatable = True
            yield from self._draw(turn)

    def _draw(self, turn: TakeTurn | None) -> Waiting[None]:
        if turn:
            yield from self._voice.take_turn(turn, "ask")
        else:
            yield from self._voice.ask_for_long_answer()

    def _into_next(self, aim: Aim) -> Waiting[float | None]:
        """The moment in the agent's next turn, or None once that turn has passed without it."""
        ear = self._ear
        if not (yield from self._floor.await_agent()):
            return None
        turn_start_ms = ear.sound_start_ms
        for _ in self._floor.turn(aim.reach_ms + LONGEST_WAIT_MS):
            start_ms = max(ear.utterance_start_ms, turn_start_ms)
            # An agent that stops in a filler may only have finished it, so the answer is waited for.
            # Hold music behind it passes for more speech until the ear has judged it again.
            length_ms = ear.loud_until_ms - start_ms - AGAIN_MS
            in_filler = start_ms == turn_start_ms and self._floor.fits_filler(length_ms)
            if not in_filler and (at_ms := aim.moment(start_ms, self._voice.soonest_ms)) is not None:
                self._target = _Target(start_ms, ear.cuts)
                return at_ms
            yield
        self._target = None
        return None

    def _into_same(self, aim: Aim) -> Waiting[float | None]:
        target, last = self._target, self._voice.last
        if not (self._left_playing and target and last):
            return None
        yield from self._floor.until(last.end_ms + BREATH_MS)
        give_up_ms = self._ear.now_ms + aim.reach_ms + LONGEST_WAIT_MS
        while self._plays_on() and self._ear.now_ms < give_up_ms:
            if (at_ms := aim.moment(target.start_ms, self._voice.soonest_ms)) is not None:
                # An agent can stop with no clear, and answer so soon that the ear takes it for a pause.
                return None if self._overlap(last).fate is Fate.CUT else at_ms
            yield
        return None

    def _outlasts(self, line: Said) -> Waiting[bool]:
        """Whether the prompt is still heard once the agent has had time to stop for the line."""
        ear, pause_ms = self._ear, usual_pause_ms(self._profile)
        while ear.quiet_ms < pause_ms and self._plays_on():
            if ear.loud_until_ms > line.start_ms + self._rules.limits.stop_ms:
                return True
            yield
        return False

    def _plays_on(self) -> bool:
        ear, target = self._ear, self._target
        return (
            target is not None
            and ear.cuts == target.cuts
            and ear.utterance_start_ms <= target.start_ms
            and ear.quiet_ms < SAME_UTTERANCE_MS
        )

    def _shows_enough(self, cue: Cue, overlap: Overlap) -> bool:
        """Whether another try would show no more."""
        near_end = cue.before_end_ms is not None and cue.before_end_ms <= self._rules.limits.stop_ms
        if overlap.rule is Rule.SAME_DELAY and self._profile.background_dbfs is not None:
            return False  # Over a background the live ear places edges too roughly for that.
        if overlap.fate in (Fate.CUT, Fate.TALKED_ON) or near_end or cue.pause is not None:
            return True
        return self._script.check == "heard" and overlap.fate is not Fate.LANDED_IN_PAUSE

    def _may_have_paused(self, overlap: Overlap, expected: Expected) -> bool:
        """Whether it then went on from the same place shows in only some tries, so a few are made."""
        if overlap.fate is not Fate.CUT or overlap.rule is Rule.CLEARED or not expected.may_pause:
            return False
        self._pauses += 1
        return expected.prompt is Prompt.PLAYS_ON and self._pauses < _PAUSE_TRIES

    def _follow(self, overlap: Overlap, expected: Expected, *, shown: bool) -> Waiting[None]:
        """Tells the floor what is to come, once the prompt is over."""
        ear, floor, line, end_ms = self._ear, self._floor, overlap.line, overlap.end_ms
        cut, spoken = overlap.fate is Fate.CUT, line.intent == "cut-in"
        self.listen_until_ms = end_ms + AFTER_STOP_MS if cut else 0
        if expected.prompt is Prompt.STOPS and overlap.fate is Fate.TALKED_ON:
            raise Done
        may_have_stopped = overlap.fate not in (Fate.TALKED_ON, Fate.ENDED_ANYWAY)
        if may_have_stopped:
            floor.answered = False
        if line.intent == "key" and may_have_stopped:
            wait_ms = KEY_REPLY_MS if self._is_traced(line) else AFTER_PROMPT_MS
            floor.expect(end_ms, line, owed=False, by_ms=end_ms + wait_ms, goes_on=True)
            yield from floor.await_agent()
        elif may_have_stopped or expected.prompt is Prompt.STOPS:
            # Scoring may prove a stop that does not show here, so the silence after it is heard out.
            by_ms = max(end_ms, line.end_ms) + NO_REPLY_MS + FRAME_MS
            floor.expect(end_ms, line, owed=cut, by_ms=by_ms, goes_on=True)
        else:
            if overlap.fate is Fate.TALKED_ON:
                end_ms = yield from self._hear_out()
            is_kept = bool(expected.taken and spoken)
            wait_ms = NO_REPLY_MS if is_kept else AFTER_PROMPT_MS
            floor.expect(end_ms, line, owed=False, by_ms=end_ms + wait_ms, goes_on=is_kept)
            self.listen_until_ms = max(end_ms, line.end_ms) + AFTER_PROMPT_MS
            if shown:
                yield from floor.await_agent()
                self.listen_until_ms = min(self.listen_until_ms, ear.now_ms + AFTER_STOP_MS)

    def _is_traced(self, line: Said) -> bool:
        step = self._script.steps[line.step]
        return isinstance(step, CutIn) and step.expect.heard

    def _hear_out(self) -> Waiting[float]:
        """The end of a prompt that plays on. If it never comes, no later step has a prompt of its own."""
        ear, is_last = self._ear, self._voice.step + 1 == len(self._script.steps)
        give_up_ms = ear.now_ms + (LONGEST_LISTEN_MS if is_last else LONGEST_WAIT_MS)
        give_up_ms = min(give_up_ms, int(self._rules.limits.max_call_s * 1000) - AFTER_PROMPT_MS)
        end_ms = ear.loud_until_ms
        while self._plays_on():
            if ear.now_ms >= give_up_ms:
                raise Done
            end_ms = ear.loud_until_ms
            yield
        return end_ms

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

    def _next_wants_same_prompt(self) -> bool:
        following = self._script.steps[self._voice.step + 1 :]
        return bool(following) and isinstance(following[0], CutIn) and following[0].prompt == "same"

    def _turn_before(self) -> TakeTurn | None:
        earlier = [step for step in self._script.steps[: self._voice.step] if not isinstance(step, Resume)]
        return earlier[-1] if earlier and isinstance(earlier[-1], TakeTurn) else None

    def _turn_for(self, step: CutIn) -> TakeTurn | None:
        """The turn that draws the step's prompt, where no other prompt will do."""
        return self._turn_before() if _needs_own_prompt(step) else None
