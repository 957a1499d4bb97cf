"""What every call must show: the agent spoke, stayed on the line and kept to its protocol."""

from collections.abc import Iterator

from scenarios.model import NO_REPLY_MS
from scenarios.recording import HungUp, ScriptEnded, Violation
from scenarios.timeline.model import Timeline
from scenarios.verdict import FailureKind, Outcome, Verdict


def check_speaks(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    if hearing.sounds:
        first_ms = hearing.sounds[0].start_ms
        yield Verdict("speaks", Outcome.PASS, f"first heard after {first_ms:.0f} ms", 0, first_ms, first_ms)
    elif hearing.lines and hearing.end_ms - hearing.lines[0].end_ms >= NO_REPLY_MS:
        reason = "the agent said nothing audible, even when spoken to"
        # Timed at the caller's line, so that a broken message, which may be the cause, names the call.
        at_ms = hearing.lines[0].start_ms
        yield Verdict("speaks", Outcome.FAIL, reason, at_ms, hearing.end_ms, None, FailureKind.NEVER_SPOKE)


def check_stays_on(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    for end in hearing.events(HungUp):
        if end.by == "agent" and not hearing.events(ScriptEnded):
            reason = f"the agent hung up after {end.at_ms / 1000:.1f} s, mid-conversation ({end.detail})"
            yield Verdict("stays-on", Outcome.FAIL, reason, end.at_ms, end.at_ms, None, FailureKind.HUNG_UP)
        else:
            yield Verdict("stays-on", Outcome.PASS, "the agent stayed on the line", 0, end.at_ms)


def check_protocol(timeline: Timeline) -> Iterator[Verdict]:
    if violations := timeline.hearing.events(Violation):
        first, kind = violations[0], FailureKind.BROKE_PROTOCOL
        yield Verdict("protocol", Outcome.FAIL, first.detail, first.at_ms, first.at_ms, len(violations), kind)
    else:
        yield Verdict("protocol", Outcome.PASS, "every message was valid", 0, timeline.hearing.end_ms)
