"""Did the agent stop before the caller gave up and started again?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.registry import check
from scenarios.checks.remedies import NOT_JUDGED, SUPPRESSED, protected, why_not_judged
from scenarios.record.recording import BrokeOff
from scenarios.script.expected import Prompt
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "patience",
    "The agent stops before the caller gives up and starts again.",
    (FailureKind.MADE_CALLER_REPEAT,),
    unit="Time to the stop, in ms",
)
def check_patience(timeline: Timeline) -> Iterator[Verdict]:
    if timeline.script.asks_for("patience"):
        yield from (_judge(o, timeline) for o in timeline.overlaps if o.line.intent == "cut-in")


def _judge(overlap: Interruption, timeline: Timeline) -> Verdict:
    line, patience_ms = overlap.line, timeline.script.patience_ms
    verdict = partial(Verdict, "patience", start_ms=line.start_ms, end_ms=line.end_ms)
    if overlap.expected.prompt is not Prompt.STOPS or not timeline.rules.speech_stops:
        return verdict(Outcome.INCONCLUSIVE, _why_no_stop_was_due(overlap, timeline))
    if patience_ms is None:
        return verdict(Outcome.INCONCLUSIVE, "this caller never starts again. Fix: set patience_ms")
    took_ms = overlap.end_ms - line.start_ms
    for broke in timeline.hearing.events(BrokeOff):
        if line.start_ms <= broke.at_ms <= line.end_ms:
            if line.was_suppressed:
                return verdict(Outcome.INCONCLUSIVE, SUPPRESSED)
            reason = f"talked over for {patience_ms} ms, the caller broke off and had to start again"
            # Only a slow stop gets this failure kind. No stop, or speaking again, keeps its own.
            is_slow = overlap.result is OverlapResult.CUT and took_ms > patience_ms / 2
            start_ms, value = (line.start_ms, took_ms) if is_slow else (broke.at_ms, None)
            kind = FailureKind.MADE_CALLER_REPEAT
            return verdict(Outcome.FAIL, reason, start_ms=start_ms, value=value, failure_kind=kind)
    if overlap.result in NOT_JUDGED:
        return verdict(Outcome.INCONCLUSIVE, why_not_judged(timeline, overlap))
    if overlap.result is OverlapResult.TALKED_ON or line.end_ms - line.start_ms <= patience_ms < took_ms:
        return verdict(
            Outcome.INCONCLUSIVE, "the line was over before the caller lost patience. Fix: lengthen it"
        )
    reason = f"the agent stopped after {took_ms:.0f} ms, and the caller did not have to start again"
    return verdict(Outcome.PASS, reason, value=took_ms)


def _why_no_stop_was_due(overlap: Interruption, timeline: Timeline) -> str:
    rules, reason = timeline.rules, "patience is judged only where any speech stops the prompt"
    in_force = {
        "bargeintype speech": rules.bargeintype == "speech",
        "bargein true": rules.bargein,
        "kill_on_barge_in true": rules.kill_on_barge_in,
    }
    if lacking := [setting for setting, is_set in in_force.items() if not is_set]:
        return f"{reason}. Fix: use {' and '.join(lacking)}"
    if overlap.met_protected_prompt:
        return protected(timeline, overlap)
    why = overlap.expected.why or "a backchannel need not"
    return f"{reason}, and {why}. Fix: cut into an ordinary reply, with a whole line"
