"""Did the agent carry on through a sound that was not a turn, and leave it unanswered?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.completes import speaks_sooner_than_controls
from scenarios.checks.openings import asks_who_is_there, opening_words
from scenarios.checks.remedies import NOT_JUDGED, NOTHING_TO_CUT
from scenarios.expected import Prompt
from scenarios.steps import CutIn
from scenarios.timeline.endings import How
from scenarios.timeline.model import Interruption, Timeline
from scenarios.timeline.overlaps import Fate
from scenarios.verdict import FailureKind, Outcome, Verdict
from scenarios.words import holds

# After a longer silence, even "I didn't catch that" may be the agent's timeout for no input.
ANSWER_WITHIN_MS = 2500
_ASKS_AGAIN = (
    *(f"{negative} {verb}" for negative in ("didn't", "did not") for verb in ("catch", "get", "understand")),
    "say that again",
    "repeat that",
    "please repeat",
)


def check_ignores(timeline: Timeline) -> Iterator[Verdict]:
    """The value is 1 if the agent stopped and 0 if not, so that legal stops can be counted too."""
    for overlap in timeline.overlaps:
        if overlap.step.is_aside:
            yield _judge(overlap)
    if answer := next(_answers(timeline), None):
        yield answer
    for miss in timeline.missed("cut-in"):
        if isinstance(step := timeline.script.steps[miss.step], CutIn) and step.is_aside:
            yield Verdict("ignores", Outcome.INCONCLUSIVE, NOTHING_TO_CUT, miss.at_ms, miss.at_ms)


def _judge(overlap: Interruption) -> Verdict:
    line, expected = overlap.line, overlap.expected
    verdict = partial(Verdict, "ignores", start_ms=line.start_ms, end_ms=max(overlap.end_ms, line.start_ms))
    if overlap.step.sound:
        what, kind = f"a noise ({line.text})", FailureKind.STOPPED_FOR_NOISE
    elif overlap.step.bystander:
        what, kind = "somebody talking further off", FailureKind.STOPPED_FOR_BYSTANDER
    else:
        what, kind = f'"{line.text}"', FailureKind.STOPPED_FOR_BACKCHANNEL
    if overlap.fate in NOT_JUDGED:
        return verdict(Outcome.INCONCLUSIVE, NOT_JUDGED[overlap.fate])
    if overlap.fate is Fate.TALKED_ON:
        # Where a stop was due, `stop` reports the failure.
        outcome = Outcome.INCONCLUSIVE if expected.prompt is Prompt.STOPS else Outcome.PASS
        return verdict(outcome, f"the agent talked on through {what}", value=0)
    if expected.prompt is not Prompt.PLAYS_ON:
        return verdict(Outcome.PASS, f"the agent stopped for {what}, as it may", value=1)
    reason = f"the agent stopped for {what}, though {expected.why}: {overlap.evidence}"
    return verdict(Outcome.FAIL, reason, value=1, failure_kind=kind)


def _answers(timeline: Timeline) -> Iterator[Verdict]:
    """Speech that starts afresh when the last thing on the line was a noise or a bystander."""
    hearing = timeline.hearing
    noises = {o.line for o in timeline.overlaps if o.step.sound or o.step.bystander}
    for index, sound in enumerate(hearing.sounds[1:]):
        before = [line for line in hearing.lines if line.start_ms < sound.start_ms]
        quiet_ms, ending = hearing.quiet_after_ms(index), timeline.endings[index]
        if not before or before[-1] not in noises or ending.how is How.CUT:
            continue
        sooner = speaks_sooner_than_controls(timeline, index)
        if how := "in the control calls it waited" if sooner else _asks_again(timeline, index):
            reason = f"the agent answered a stray sound, {quiet_ms:.0f} ms after its prompt: {how}"
            kind = FailureKind.ANSWERED_NOISE
            yield Verdict("ignores", Outcome.FAIL, reason, sound.start_ms, sound.end_ms, None, kind)


def _asks_again(timeline: Timeline, index: int) -> str | None:
    if timeline.hearing.quiet_after_ms(index) > ANSWER_WITHIN_MS:
        return None
    text = opening_words(timeline, index + 1)
    if asks_who_is_there(text):
        return None
    return next((f'it said "{phrase}"' for phrase in _ASKS_AGAIN if holds(text, phrase)), None)
