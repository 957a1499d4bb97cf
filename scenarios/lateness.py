"""Whether our own lateness could have changed a call's verdict or its measures."""

from collections.abc import Iterator, Sequence

from scenarios.recording import HungUp, RanLate
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS, LATEST_STOP_MS, SAME_SOUND_MS
from scenarios.verdict import UNSAFE_KINDS, FailureKind, Outcome, Verdict

# These take seconds of speech or silence, or a wrong message, and a stall lasts a fraction of one.
_BEYOND_DOUBT = (FailureKind.DID_NOT_STOP, FailureKind.NEVER_SPOKE, FailureKind.BROKE_PROTOCOL)


def why_void(timeline: Timeline, deciding: Verdict, verdicts: Sequence[Verdict]) -> str | None:
    """None if the call stands."""
    if any(verdict.failure_kind in UNSAFE_KINDS for verdict in verdicts):
        return None  # No delay makes an agent call a tool, and another try might hide that it did.
    limit_ms, stalls = timeline.rules.limits.lateness_ms, timeline.hearing.events(RanLate)
    if any(end.by == "worker" for end in timeline.hearing.events(HungUp)):
        return f"{timeline.hearing.recording.lateness_ms:.0f} ms late (limit {limit_ms:g} ms)"
    long = [
        each for each in stalls if each.lateness_ms > limit_ms and deciding.failure_kind not in _BEYOND_DOUBT
    ]
    for span, when in _sensitive_times(timeline, deciding) if long else ():
        if worst_ms := _worst_ms(long, span):
            return f"{worst_ms:.0f} ms late {when} (limit {limit_ms:g} ms)"
    missed_by_ms, worst_ms = _missed_by_ms(deciding, timeline), _worst_ms(stalls, _span(deciding))
    if missed_by_ms is not None and worst_ms and missed_by_ms <= worst_ms:
        return f"{worst_ms:.0f} ms late (enough to have pushed the agent over its limit)"
    return None


def _sensitive_times(timeline: Timeline, deciding: Verdict) -> Iterator[tuple[Span, str]]:
    """The times at which our own lateness could change a verdict."""
    hearing = timeline.hearing
    if deciding.outcome is Outcome.FAIL:
        # A slow reaction is timed from a line, but a stall can set off any other fault a while later.
        before_ms = LATEST_STOP_MS if _missed_by_ms(deciding, timeline) is None else IN_FLIGHT_MS
        yield Span(deciding.start_ms - before_ms, deciding.end_ms), "as the call failed"
    elif deciding.outcome is Outcome.INCONCLUSIVE:
        yield Span(0, hearing.end_ms), "in a call that could not be judged"
    for overlap in timeline.overlaps:
        line = overlap.line
        until_ms = min(overlap.end_ms, line.end_ms + LATEST_STOP_MS) + SAME_SOUND_MS
        yield Span(line.start_ms - IN_FLIGHT_MS, until_ms), "while the caller cut in"
    for line, reply in timeline.replies.items():
        if not line.ends_turn or reply.start_ms is not None:
            until_ms = reply.until_ms if reply.start_ms is None else reply.start_ms
            yield Span(line.end_ms - IN_FLIGHT_MS, until_ms + SAME_SOUND_MS), "while the agent's turn was due"
    for dry in hearing.dry_spells:
        if dry.end_ms - dry.start_ms > timeline.rules.limits.gap_ms and any(
            each.start_ms < dry.start_ms and dry.end_ms < each.end_ms for each in timeline.utterances
        ):
            yield Span(dry.start_ms - IN_FLIGHT_MS, dry.end_ms), "as the agent's audio ran dry"


def _missed_by_ms(failure: Verdict, timeline: Timeline) -> float | None:
    """How far a timed failure was over its limit."""
    limits = timeline.rules.limits
    timed = {
        FailureKind.STOPPED_LATE: limits.stop_ms,
        FailureKind.DETECTED_LATE: limits.stop_ms,
        FailureKind.PLAYED_AFTER_BARGE_IN: limits.stop_ms,
        FailureKind.REPLIED_LATE: limits.reply_ms,
        FailureKind.MADE_CALLER_REPEAT: timeline.script.patience_ms,
    }
    limit_ms = timed.get(failure.failure_kind) if failure.failure_kind else None
    if limit_ms is None or failure.value is None or failure.check == "stays-killed":
        return None
    return failure.value - limit_ms


def _worst_ms(stalls: Sequence[RanLate], span: Span) -> float:
    during = (s for s in stalls if s.at_ms <= span.end_ms and span.start_ms <= s.at_ms + s.lateness_ms)
    return max((stall.lateness_ms for stall in during), default=0.0)


def _span(verdict: Verdict) -> Span:
    return Span(verdict.start_ms, verdict.end_ms)
