"""Did the agent carry on through a sound that was not a turn, and leave it unanswered?"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from scenarios.checks.completes import speaks_sooner_than_controls
from scenarios.checks.registry import check
from scenarios.checks.remedies import NOT_JUDGED, nothing_to_cut, protected, why_not_judged
from scenarios.language.words import holds
from scenarios.script.expected import Prompt
from scenarios.script.model import LONG_PROMPT_MS, NO_REPLY_MS
from scenarios.script.steps import CutIn
from scenarios.timeline.endings import EndingKind
from scenarios.timeline.likeness import Splice
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Part
from scenarios.timeline.tolerances import ANSWER_WITHIN_MS, UNDERRUN_MS
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "ignores",
    "A backchannel, noise or bystander stops the agent only as its policy allows, and draws no answer.",
    (
        FailureKind.STOPPED_FOR_BACKCHANNEL,
        FailureKind.STOPPED_FOR_NOISE,
        FailureKind.STOPPED_FOR_BYSTANDER,
        FailureKind.ANSWERED_NOISE,
    ),
    unit="1 if the agent stopped or paused, even rightly; else 0",
)
def check_ignores(timeline: Timeline) -> Iterator[Verdict]:
    """The value is 1 if the agent stopped and 0 if not, so that legal stops can be counted too."""
    for overlap in timeline.overlaps:
        if overlap.step.is_aside:
            yield _judge(overlap, timeline)
    if answer := next(_answers(timeline), None):
        yield answer
    for miss in timeline.missed("cut-in"):
        if isinstance(step := timeline.script.steps[miss.step], CutIn) and step.is_aside:
            yield Verdict("ignores", Outcome.INCONCLUSIVE, nothing_to_cut(timeline), miss.at_ms, miss.at_ms)


def _judge(overlap: Interruption, timeline: Timeline) -> Verdict:
    line, expected = overlap.line, overlap.expected
    verdict = partial(
        Verdict,
        "ignores",
        start_ms=line.start_ms,
        end_ms=max(overlap.end_ms, line.start_ms),
        rule=overlap.cause,
    )
    if overlap.step.sound:
        what, kind = f"a noise ({line.text})", FailureKind.STOPPED_FOR_NOISE
    elif overlap.step.bystander:
        what, kind = "somebody talking further off", FailureKind.STOPPED_FOR_BYSTANDER
    else:
        what, kind = f'"{line.text}"', FailureKind.STOPPED_FOR_BACKCHANNEL
    must_play = expected.prompt is Prompt.PLAYS_ON
    # A cut in a quiet part of a word leaves no edges to compare, so there the agent's other stops decide.
    habits = Counter(each.resumes for each in timeline.overlaps if each.step.is_aside)
    reply, only_pauses = timeline.replies[line], habits[Splice.SURE] and not habits[Splice.FRESH]
    if (
        overlap.result is OverlapResult.UNCLEAR
        and only_pauses
        and expected.may_pause
        and timeline.speech_in(overlap.end_ms, reply.until_ms)
    ):
        return verdict(Outcome.PASS, f"the agent fell silent at {what} and went on, as it may", value=1)
    if overlap.result in NOT_JUDGED:
        doubtful = must_play and overlap.result is OverlapResult.UNCLEAR
        return verdict(Outcome.INCONCLUSIVE, why_not_judged(timeline, overlap), doubtful=doubtful)
    if overlap.result is OverlapResult.TALKED_ON:
        if overlap.met_protected_prompt:
            return verdict(Outcome.INCONCLUSIVE, protected(timeline, overlap))
        # Where a stop was due, `stop` reports the failure.
        outcome = Outcome.INCONCLUSIVE if expected.prompt is Prompt.STOPS else Outcome.PASS
        return verdict(outcome, f"the agent talked on through {what}", value=0)
    resumed = overlap.resumes is Splice.SURE or (only_pauses and overlap.resumes is not None)
    if resumed and expected.may_pause:
        return verdict(Outcome.PASS, f"the agent paused for {what} and went on, as it may", value=1)
    if not must_play:
        return verdict(Outcome.PASS, f"the agent stopped for {what}, as it may", value=1)
    # A word can end just where it was paused, so one new start among pauses proves little.
    is_odd_one = habits[Splice.SURE] and habits[Splice.FRESH] == 1
    may_yet = overlap.resumes is None and reply.until_ms - reply.from_ms < NO_REPLY_MS
    if expected.may_pause and (overlap.resumes in (Splice.LIKELY, Splice.UNKNOWN) or may_yet or is_odd_one):
        reason = f"the agent fell silent for {what}, and nothing shows whether it went on from the same place"
        return verdict(Outcome.INCONCLUSIVE, f"{reason}. Fix: add repeats", doubtful=True)
    reason = (
        f"the agent {'paused' if resumed else 'stopped'} for {what}, though {expected.why}: {overlap.told}"
    )
    return verdict(Outcome.FAIL, reason, value=1, failure_kind=kind)


def _answers(timeline: Timeline) -> Iterator[Verdict]:
    """Speech that starts afresh when the last thing sent to the agent was a noise or a bystander."""
    hearing = timeline.hearing
    noises = {o.line for o in timeline.overlaps if o.step.sound or o.step.bystander}
    for index, sound in enumerate(hearing.sounds[1:]):
        before = [line for line in hearing.lines if line.start_ms < sound.start_ms]
        quiet_ms, ending = hearing.quiet_after_ms(index), timeline.endings[index]
        if not before or before[-1] not in noises or ending.kind is EndingKind.CUT:
            continue
        sooner = speaks_sooner_than_controls(timeline, index)
        if how := "in the control calls it waited" if sooner else _asks_again(timeline, index):
            reason = f"the agent answered a stray sound, {quiet_ms:.0f} ms after its prompt: {how}"
            kind = FailureKind.ANSWERED_NOISE
            yield Verdict("ignores", Outcome.FAIL, reason, sound.start_ms, sound.end_ms, None, kind)


def _asks_again(timeline: Timeline, index: int) -> str | None:
    if timeline.hearing.quiet_after_ms(index) > ANSWER_WITHIN_MS:
        return None
    start_ms = timeline.hearing.sounds[index + 1].start_ms
    utterance = timeline.utterance_at(start_ms)
    if utterance is None or utterance.part is Part.IDLE_PROMPT:
        return None
    opening = Span(start_ms, min(utterance.end_ms, start_ms + LONG_PROMPT_MS))
    if timeline.hearing.quiet_after_ms(index) >= UNDERRUN_MS and not timeline.prompt_at(start_ms):
        text = timeline.words.of(opening)
    else:
        text = timeline.words.known(opening) or ""
    text, phrases = timeline.language.fold(text), timeline.language.vocabulary.asks_again
    return next((f'it said "{phrase}"' for phrase in phrases if holds(text, phrase)), None)
