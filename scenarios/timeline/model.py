"""The timeline of one call, scripted or real: everything that checks read, worked out once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from scenarios.language.registry import language_of
from scenarios.record.recording import Recording, Said, Signalled, StepMissed
from scenarios.record.trace import PromptStarted
from scenarios.script.expected import Expected, Prompt, expected_of
from scenarios.script.model import Rules, Script
from scenarios.script.steps import CutIn
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.controls import meet
from scenarios.timeline.endings import Ending, EndingKind, judge_endings
from scenarios.timeline.gaps import find_gaps
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Splice
from scenarios.timeline.overlaps import (
    Interruption,
    Overlap,
    OverlapResult,
    follow_from_pause,
    follow_to_end,
    stopped_in_pause,
)
from scenarios.timeline.replies import link_replies
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Sounds
from scenarios.timeline.stored import Account, CallerTurn, Part, RouteShows, Utterance
from scenarios.timeline.utterances import find_utterances, resumption
from scenarios.timeline.words import Recognise, Words

# Overlaps in a real call, where nobody knows what the caller meant or what the agent had left to say.


def follow_unscripted(
    hearing: Hearing, endings: Sequence[Ending], line: Said, rules: Rules, *, may_be_backchannel: bool
) -> Overlap:
    """No control call tells a pause from an end, so the utterance is followed to a cut or a long silence."""
    first = last = sum(sound.start_ms <= line.start_ms for sound in hearing.sounds) - 1
    while last + 1 < len(endings) and endings[last].kind is not EndingKind.CUT:
        if hearing.quiet_after_ms(last) >= allowed.STOPPED_MS:
            break
        last += 1
    end_ms, ending = hearing.sounds[last].end_ms, endings[last]
    silent_ms = end_ms - line.start_ms if _fell_silent_for(hearing, last, line) else None
    is_cut = silent_ms is not None and ending.kind is EndingKind.CUT
    if rules.bargeintype == "hotword":
        doubt: Rule | None = Rule.WORDS_UNKNOWN
    elif end_ms - line.start_ms <= rules.limits.stop_ms:
        is_seen = silent_ms is not None and hearing.end_ms - end_ms >= allowed.GAVE_WAY_MS
        doubt = None if is_seen and is_cut else Rule.MAY_HAVE_ENDED if is_seen else Rule.STOP_UNSEEN
    else:
        doubt = _excuse(hearing, first, last, line, rules.limits.stop_ms)
        doubt = doubt or (Rule.MAY_BE_BACKCHANNEL if may_be_backchannel and not is_cut else None)
    result = (
        OverlapResult.UNKNOWABLE
        if doubt
        else OverlapResult.TALKED_ON
        if silent_ms is None
        else OverlapResult.CUT
    )
    cut_ms = end_ms if is_cut else None
    return Overlap(line, result, end_ms, line.start_ms, doubt or ending.rule, cut_ms, silent_ms=silent_ms)


def _fell_silent_for(hearing: Hearing, index: int, line: Said) -> bool:
    """A stop belongs to the last line that began before it, and only if it came soon enough."""
    sound = hearing.sounds[index]
    least_quiet_ms = allowed.LAST_QUIET_IF_CUT_MS if sound.breaks_off else allowed.LAST_QUIET_MS
    latest_ms = max(
        line.start_ms + allowed.LATEST_STOP_MS,
        line.end_ms + (allowed.LATEST_STOP_MS if sound.breaks_off else allowed.REACTION_MS),
    )
    is_last = not any(
        line.start_ms < later.start_ms <= sound.end_ms - allowed.LEAST_OVERLAP_MS for later in hearing.lines
    )
    return is_last and sound.end_ms <= min(latest_ms, hearing.end_ms - least_quiet_ms)


def _excuse(hearing: Hearing, first: int, last: int, line: Said, limit_ms: float) -> Rule | None:
    """Why speech past the limit may not be the utterance that was cut into."""
    for before, after in pairwise(hearing.sounds[first : last + 1]):
        if before.end_ms <= line.start_ms < after.start_ms - allowed.SAME_SOUND_MS:
            return Rule.BEGAN_IN_PAUSE
        is_long = after.start_ms - before.end_ms >= allowed.UNDERRUN_MS
        if is_long and 0 <= before.end_ms - line.start_ms <= limit_ms:
            return Rule.MAY_HAVE_PAUSED
    return None


# The timeline of one call: everything that checks read, worked out once.


class Timeline:
    def __init__(
        self,
        recording: Recording,
        script: Script,
        rules: Rules,
        controls: Sequence[Recording] = (),
        recognise: Recognise | None = None,
        found: Sounds | None = None,
        route: RouteShows | None = None,
    ):
        """A real call comes with its sounds `found` and its `route`."""
        self.rules = rules
        self.hearing = hearing = Hearing(recording, rules.limits.audible_dbfs, found)
        self.trace = hearing.recording.trace
        self.language = language_of(script.language)
        self.words = Words(hearing, recognise, self.language)
        own_platform = any((e.by, e.name) == ("caller", "RECOGNIZE") for e in hearing.events(Signalled))
        # Our own platform chooses the prompts, so the user need not confirm which one a line gets.
        self.script = self._with_doubts(
            script.model_copy(update={"unconfirmed": ()}) if own_platform else script
        )
        known = meet(tuple(controls), rules.limits.audible_dbfs, recognise, self.language)
        self.profile, self.controls = known.profile, known.controls
        if self.profile.trims:
            hearing.allow_for_trimming()
        queued_ms = [line.queued_ms for line in hearing.lines] + [each.dropped_ms for each in hearing.clears]
        self.route = route or RouteShows(
            clears=bool(hearing.clears),
            paced=hearing.is_rtp or (any(queued_ms) and max(queued_ms) < allowed.PACED_MS),
            trace=bool(self.trace),
            holes=tuple((hole.start_ms, hole.end_ms) for hole in hearing.holes),
            rtp=hearing.is_rtp,
            own_platform=own_platform,
            takes_trace=rules.takes_trace,
            set_aside=recording.set_aside,
        )
        self.endings = judge_endings(hearing, self.controls if self.route.scripted else None, self.profile)
        self.overlaps = [
            self._interruption(line, step)
            for line in hearing.lines
            if line.intent not in ("ask", "turn") and isinstance(step := script.steps[line.step], CutIn)
        ]
        self.utterances = find_utterances(hearing, self.endings, self.overlaps, known, self.words)
        self.replies = link_replies(
            hearing.lines, self.utterances, self.overlaps, script, rules, hearing.end_ms
        )
        """For every line of the caller's, in order."""
        self.gaps = find_gaps(hearing, self.endings, self.utterances, self.profile)

    @property
    def recognise(self) -> Recognise | None:
        return self.words.recognise

    def prompt_at(self, at_ms: float) -> PromptStarted | None:
        return self.words.prompt_at(at_ms)

    def missed(self, do: str) -> list[StepMissed]:
        """The steps of one kind that the caller had to give up."""
        return [miss for miss in self.hearing.events(StepMissed) if self.script.steps[miss.step].do == do]

    def utterance_at(self, at_ms: float) -> Utterance | None:
        """The last that had begun by then."""
        return next((each for each in reversed(self.utterances) if each.start_ms <= at_ms), None)

    def speech_in(self, from_ms: float, to_ms: float) -> list[Utterance]:
        """The utterances that begin in this time, but for idle prompts, which answer nothing."""
        begun = (each for each in self.utterances if from_ms <= each.start_ms < to_ms)
        return [each for each in begun if each.part is not Part.IDLE_PROMPT]

    def account(self) -> Account:
        def number(utterance: Utterance | None) -> int | None:
            return None if utterance is None else self.utterances.index(utterance)

        stopped = {o.line: self.utterance_at(o.line.start_ms) for o in self.overlaps if o.cut_ms is not None}
        turns = (
            CallerTurn(
                *(line.start_ms, line.end_ms, line.text, line.intent, line.step),
                stopped=number(stopped.get(line)),
                answered_by=number(next(iter(reply.utterances), None)),
            )
            for line, reply in self.replies.items()
        )
        other = tuple((sound.start_ms, sound.end_ms) for sound in self.hearing.other)
        return Account(tuple(turns), tuple(self.utterances), other, self.hearing.background_dbfs, self.route)

    def _with_doubts(self, script: Script) -> Script:
        """A line that the agent says it did not understand cannot have led to the prompt that was meant."""
        spoken = [line for line in self.hearing.lines if line.intent != "key"]
        next_ms = [*(line.start_ms for line in spoken[1:]), self.hearing.end_ms]
        lost = {
            line.text
            for line, until_ms in zip(spoken, next_ms, strict=False)
            if any(e.type == "no_match" and line.end_ms <= e.time_ms < until_ms for e in self.trace)
        }
        names = [name for name, text in script.vouched if text in lost]
        return script.model_copy(update={"unconfirmed": (*script.unconfirmed, *names)}) if names else script

    def _interruption(self, line: Said, step: CutIn) -> Interruption:
        hearing, prompt = self.hearing, self.prompt_at(line.start_ms)
        if not self.route.scripted:
            overlap = follow_unscripted(
                hearing, self.endings, line, self.rules, may_be_backchannel=step.backchannel
            )
            return Interruption(
                **vars(overlap), step=step, expected=Expected(Prompt.STOPS, None), prompt=None
            )
        prompt_bargein = not prompt or prompt.bargein is not False
        expected = expected_of(step, self.script, self.rules, prompt_bargein=prompt_bargein)
        is_due = expected.prompt is Prompt.STOPS
        if is_due:
            overlap = follow_from_pause(hearing, self.endings, line, self.rules)
        else:
            overlap = follow_to_end(hearing, self.endings, line, self.rules, self.profile)
        if step.prompt == "greeting" and is_due:
            overlap = stopped_in_pause(overlap, self.rules)
        is_late = is_due and overlap.end_ms - overlap.anchor_ms > self.rules.limits.stop_ms
        if (
            line.was_suppressed
            and line.intent == "cut-in"
            and (is_late or overlap.result is OverlapResult.TALKED_ON)
        ):
            overlap = replace(overlap, result=OverlapResult.SUPPRESSED)
        by_chance = (
            not prompt_bargein and self.rules.bargein and not step.protected and step.prompt != "greeting"
        )
        return Interruption(
            **vars(overlap),
            step=step,
            expected=expected,
            prompt=prompt,
            met_protected_prompt=by_chance,
            resumes=self._resumes(overlap),
        )

    def _resumes(self, overlap: Overlap) -> Splice | None:
        hearing = self.hearing
        index = sum(sound.start_ms < overlap.end_ms for sound in hearing.sounds) - 1
        later_ms = (line.start_ms for line in hearing.lines if line.start_ms > overlap.end_ms)
        if (
            overlap.result is not OverlapResult.CUT
            or index < 0
            or not hearing.starting(overlap.end_ms, next(later_ms, hearing.end_ms))
        ):
            return None
        return resumption(hearing, self.endings, index)
