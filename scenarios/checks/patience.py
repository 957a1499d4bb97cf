"""Did the agent stop before the caller gave up and started again?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.remedies import NOT_JUDGED, SUPPRESSED
from scenarios.expected import Prompt
from scenarios.recording import BrokeOff
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Fate, Interruption
from scenarios.verdict import FailureKind, Outcome, Verdict


def check_patience(timeline: Timeline) -> Iterator[Verdict]:
    if timeline.script.asks_for("patience"):
        yield from (_judge(o, timeline) for o in timeline.overlaps if o.line.intent == "cut-in")


def _judge(overlap: Interruption, timeline: Timeline) -> Verdict:
    line, patience_ms = overlap.line, timeline.script.patience_ms
    verdict = partial(Verdict, "patience", start_ms=line.start_ms, end_ms=line.end_ms)
    if overlap.expected.prompt is not Prompt.STOPS or not timeline.rules.speech_stops:
        reason = "patience is judged only where any speech stops the prompt. Fix: use bargeintype speech"
        return verdict(Outcome.INCONCLUSIVE, reason)
    if patience_ms is None:
        return verdict(Outcome.INCONCLUSIVE, "this caller never starts again. Fix: set patience_ms")
    took_ms = overlap.end_ms - line.start_ms
    for broke in timeline.hearing.events(BrokeOff):
        if line.start_ms <= broke.at_ms <= line.end_ms:
            if line.was_suppressed:
                return verdict(Outcome.INCONCLUSIVE, SUPPRESSED)
            reason = f"talked over for {patience_ms} ms, the caller broke off and had to start again"
            # A slow stop goes by this name. No stop at all, or speaking again, keeps its own.
            is_slow = overlap.fate is Fate.CUT and took_ms > patience_ms / 2
            start_ms, value = (line.start_ms, took_ms) if is_slow else (broke.at_ms, None)
            kind = FailureKind.MADE_CALLER_REPEAT
            return verdict(Outcome.FAIL, reason, start_ms=start_ms, value=value, failure_kind=kind)
    if overlap.fate in NOT_JUDGED:
        return verdict(Outcome.INCONCLUSIVE, NOT_JUDGED[overlap.fate])
    if overlap.fate is Fate.TALKED_ON or line.end_ms - line.start_ms <= patience_ms < took_ms:
        return verdict(
            Outcome.INCONCLUSIVE, "the line was over before the caller lost patience. Fix: lengthen it"
        )
    reason = f"the agent stopped after {took_ms:.0f} ms, and the caller did not have to start again"
    return verdict(Outcome.PASS, reason, value=took_ms)
