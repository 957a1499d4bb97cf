"""Did the agent stop for the caller, in time, and stay stopped?"""

from collections.abc import Iterator
from functools import partial

from scenarios.evidence import Evidence
from scenarios.model import Rules
from scenarios.overlap import Fate, Overlap
from scenarios.verdict import FailureKind, Outcome, Verdict

LONGER_PROMPT = "Fix: set agent.dialogue.ask_for_long_answer to something that it answers at length"
_NOT_JUDGED = {
    Fate.LANDED_IN_PAUSE: "the caller cut in just as the agent paused. Fix: add repeats, or change cut_in_ms",
    Fate.ENDED_ANYWAY: f"the prompt would have ended within the limit anyway. {LONGER_PROMPT}",
    Fate.CUT_UNHEARD: "the agent stopped before the caller's voice could reach it. Fix: add repeats",
    Fate.UNCLEAR: (
        "the agent fell silent in time, but nothing shows that it was cut short: "
        f"the prompt may have paused or ended anyway. {LONGER_PROMPT}"
    ),
}


def check_stop(evidence: Evidence) -> Iterator[Verdict]:
    for overlap in evidence.overlaps:
        yield _judge(overlap, evidence.rules)
    for miss in evidence.missed("cut-in"):
        reason = f"no prompt was long enough to cut into. {LONGER_PROMPT}"
        yield Verdict("stop", Outcome.INCONCLUSIVE, reason, miss.at_ms, miss.at_ms)


def check_stays_stopped(evidence: Evidence) -> Iterator[Verdict]:
    for overlap in evidence.overlaps:
        line = overlap.line
        if overlap.fate is not Fate.CUT or not evidence.rules.bargein or overlap.end_ms >= line.end_ms:
            continue
        if again := evidence.hearing.starting(overlap.end_ms, line.end_ms):
            quiet_ms = again.start_ms - overlap.end_ms
            reason = f"the agent stopped, then spoke over the caller again {quiet_ms:.0f} ms later"
            kind = FailureKind.TALKED_OVER_AGAIN
            yield Verdict("stays-stopped", Outcome.FAIL, reason, again.start_ms, line.end_ms, quiet_ms, kind)
        elif line.end_ms <= evidence.hearing.end_ms:
            reason = "the agent let the caller finish"
            yield Verdict("stays-stopped", Outcome.PASS, reason, overlap.end_ms, line.end_ms)


def _judge(overlap: Overlap, rules: Rules) -> Verdict:
    verdict = partial(Verdict, "stop", start_ms=overlap.line.start_ms, end_ms=overlap.end_ms)
    if overlap.fate in _NOT_JUDGED:
        return verdict(Outcome.INCONCLUSIVE, _NOT_JUDGED[overlap.fate])
    took_ms, limit_ms = overlap.end_ms - overlap.anchor_ms, rules.limits.stop_ms
    anchor = "the hotword ended" if rules.bargeintype == "hotword" else "the caller cut in"
    if not rules.bargein:
        if overlap.fate is Fate.TALKED_ON:
            return verdict(Outcome.PASS, "barge-in was off, and the prompt played on")
        reason = f"barge-in was off, yet the agent stopped: {overlap.evidence}"
        return verdict(Outcome.FAIL, reason, value=took_ms, failure_kind=FailureKind.STOPPED_WRONGLY)
    if overlap.fate is Fate.TALKED_ON:
        reason = f"the agent was still talking {took_ms:.0f} ms after {anchor} (limit {limit_ms:g} ms)"
        return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.DID_NOT_STOP)
    when = f"{took_ms:.0f} ms after" if took_ms >= 0 else f"{-took_ms:.0f} ms before"
    reason = f"the agent stopped {when} {anchor} (limit {limit_ms:g} ms); {overlap.evidence}"
    if took_ms > limit_ms:
        return verdict(Outcome.FAIL, reason, value=took_ms, failure_kind=FailureKind.STOPPED_LATE)
    return verdict(Outcome.PASS, reason, value=took_ms)
