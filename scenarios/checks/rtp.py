"""What a verdict over RTP should add, since nothing confirms that a packet came or that a prompt was cut."""

from dataclasses import replace

from scenarios.timeline.endings import EndingKind
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, UNDERRUN_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

_AS_IF_DEAF = (FailureKind.DID_NOT_STOP, FailureKind.NO_REPLY)
_SILENCES = (FailureKind.NO_REPLY, FailureKind.NEVER_SPOKE)
_SIGNS_OF_HEARING = ("speech_started", "speech_ended", "barge_in", "no_match", "transcript")


def with_doubts_of_rtp(verdict: Verdict, timeline: Timeline) -> Verdict:
    if not timeline.route.rtp:
        return verdict
    may_be_hidden = verdict.outcome is Outcome.INCONCLUSIVE or verdict.failure_kind in _SILENCES
    if may_be_hidden and (hole := _hole_behind(verdict, timeline)):
        reason = (
            f"the agent's RTP was late or lost for {hole.end_ms - hole.start_ms:.0f} ms, "
            "which hides what it did. Fix: add repeats, and check the agent's load and the network"
        )
        doubtful = verdict.doubtful or verdict.outcome is Outcome.FAIL
        return replace(
            verdict, outcome=Outcome.INCONCLUSIVE, reason=reason, failure_kind=None, doubtful=doubtful
        )
    if verdict.failure_kind is FailureKind.DID_NOT_STOP and (silence := _possible_stop(verdict, timeline)):
        return replace(verdict, reason=f"{verdict.reason}; {silence}")
    if verdict.failure_kind in _AS_IF_DEAF and not _ever_reacted(timeline):
        doubt = "it reacted to nothing in this call, so this may be one-way audio"
        check = "check the address in its SDP, and any firewall or NAT on the way to it"
        return replace(verdict, reason=f"{verdict.reason}; {doubt}: {check}")
    return verdict


def _hole_behind(verdict: Verdict, timeline: Timeline) -> Span | None:
    if verdict.failure_kind in _SILENCES:
        hidden = (
            (min(h.end_ms, verdict.end_ms) - max(h.start_ms, verdict.start_ms), h)
            for h in timeline.hearing.holes
        )
        return next((hole for length_ms, hole in hidden if length_ms >= UNDERRUN_MS), None)
    if verdict.check == "completes":
        return next((ending.hole for ending in timeline.endings if ending.hole), None)
    unclear = (
        each for each in timeline.overlaps if each.result is OverlapResult.UNCLEAR and verdict.check == "stop"
    )
    return next((each.hole for each in unclear if each.line.start_ms == verdict.start_ms), None)


def _possible_stop(verdict: Verdict, timeline: Timeline) -> str | None:
    hearing = timeline.hearing
    for index, ending in enumerate(timeline.endings):
        after_ms, quiet_ms = ending.at_ms - verdict.start_ms, hearing.quiet_after_ms(index)
        in_time = 0 < after_ms <= timeline.rules.limits.stop_ms
        if (
            in_time
            and ending.kind in (EndingKind.FADED, EndingKind.UNKNOWN)
            and quiet_ms >= UNDERRUN_MS
            and not ending.hole
        ):
            silence = f"it was silent for {quiet_ms:.0f} ms from {after_ms:.0f} ms"
            return f"{silence}, and only its trace can tell a pause from a stop that more speech followed"
    return None


def _ever_reacted(timeline: Timeline) -> bool:
    """It cut a prompt, began one after the caller had spoken, or says that it heard something."""
    hearing = timeline.hearing
    first_ms = min((line.start_ms for line in hearing.lines), default=0.0)
    return (
        any(event.type in _SIGNS_OF_HEARING for event in timeline.trace)
        or any(ending.kind is EndingKind.CUT for ending in timeline.endings)
        or any(
            sound.start_ms > first_ms
            and (not index or hearing.quiet_after_ms(index - 1) >= SAME_UTTERANCE_MS)
            for index, sound in enumerate(hearing.sounds)
        )
    )
