"""What every call must show: the agent spoke, did not hang up, and kept to its protocol."""

from collections.abc import Iterator
from dataclasses import replace

from scenarios.checks.registry import check
from scenarios.record.recording import STRAY, HungUp, ScriptEnded, Signalled, Violation
from scenarios.script.model import NO_REPLY_MS
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.tolerances import EDGE_MS, IN_FLIGHT_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

_AS_IF_BROKEN = (FailureKind.NEVER_SPOKE, FailureKind.NO_REPLY, FailureKind.HUNG_UP)


@check(
    "speaks",
    "The agent speaks, at the latest when it is spoken to.",
    (FailureKind.NEVER_SPOKE,),
    unit="Time to its first speech, in ms",
)
def check_speaks(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    if hearing.sounds:
        first_ms = hearing.sounds[0].start_ms
        yield Verdict("speaks", Outcome.PASS, f"first heard after {first_ms:.0f} ms", 0, first_ms, first_ms)
    elif hearing.lines and hearing.end_ms - hearing.lines[0].end_ms >= NO_REPLY_MS:
        reason, fix = "the agent said nothing audible, even when spoken to", None
        if hearing.other or hearing.background:
            change = "set" if timeline.rules.limits.audible_dbfs is None else "lower"
            fix = f"if other sounds stand in for its speech, {change} limits.audible_dbfs"
            reason = f"the agent played sounds but no speech, even when spoken to. Fix: {fix}"
        # Timed at the caller's line, so that a broken message, the likely cause, is reported first.
        at_ms, kind = hearing.lines[0].start_ms, FailureKind.NEVER_SPOKE
        yield Verdict("speaks", Outcome.FAIL, reason, at_ms, hearing.end_ms, None, kind, fix=fix)


@check(
    "stays-on",
    "The agent stays on the line to the end of the script, and never hangs up over its own audio.",
    (FailureKind.HUNG_UP,),
)
def check_stays_on(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    for end in hearing.events(HungUp):
        if end.by == "agent" and (_was_speaking(end, hearing) or not hearing.events(ScriptEnded)):
            when = "while its own audio was playing" if _was_speaking(end, hearing) else "mid-conversation"
            reason = f"the agent hung up after {end.at_ms / 1000:.1f} s, {when} ({end.detail})"
            yield Verdict("stays-on", Outcome.FAIL, reason, end.at_ms, end.at_ms, None, FailureKind.HUNG_UP)
        else:
            yield Verdict("stays-on", Outcome.PASS, "the agent stayed on the line", 0, end.at_ms)


def _was_speaking(end: HungUp, hearing: Hearing) -> bool:
    """An agent that sends in real time may hang up as its last sound is still dying away."""
    is_sounding = hearing.audible_between(hearing.end_ms - IN_FLIGHT_MS, hearing.end_ms)
    if end.unplayed_ms >= IN_FLIGHT_MS and (is_sounding or not hearing.background):
        return True
    return (
        is_sounding
        and not end.unplayed_ms
        and hearing.sounds[-1].breaks_off
        and hearing.rms(hearing.end_ms - EDGE_MS, hearing.end_ms) > hearing.usual / 2
    )


@check(
    "protocol",
    "Every message is one that the protocol allows.",
    (FailureKind.BROKE_PROTOCOL,),
    unit="The number of bad messages",
)
def check_protocol(timeline: Timeline) -> Iterator[Verdict]:
    if violations := timeline.hearing.events(Violation):
        first, kind = violations[0], FailureKind.BROKE_PROTOCOL
        yield Verdict("protocol", Outcome.FAIL, first.detail, first.at_ms, first.at_ms, len(violations), kind)
    else:
        strays = _told_by_agent(timeline, STRAY)
        reason = strays[0].fields["detail"] if strays else "every message was valid"
        yield Verdict("protocol", Outcome.PASS, reason, 0, timeline.hearing.end_ms)


def with_likely_cause(verdict: Verdict, timeline: Timeline) -> Verdict:
    """An error that the agent reported may explain its silence, and a stray message why it played on."""
    if verdict.failure_kind in _AS_IF_BROKEN:
        errors = [e for e in _told_by_agent(timeline, "error", "error-response") if e.at_ms <= verdict.end_ms]
        if errors and (said := errors[-1].fields.get("error") or errors[-1].fields.get("message")):
            return replace(verdict, reason=f"{verdict.reason}; it had reported the error {said[:200]!r}")
    if verdict.failure_kind is FailureKind.DID_NOT_STOP:
        strays = [e for e in _told_by_agent(timeline, STRAY) if verdict.start_ms <= e.at_ms <= verdict.end_ms]
        if strays:
            return replace(verdict, reason=f"{verdict.reason}; {strays[0].fields['detail']}")
    return verdict


def _told_by_agent(timeline: Timeline, *names: str) -> list[Signalled]:
    return [each for each in timeline.hearing.events(Signalled) if each.by == "agent" and each.name in names]
