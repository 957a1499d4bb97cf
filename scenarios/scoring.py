"""From a recording to its outcome: a pure function, so a stored call can be scored again."""

from collections.abc import Sequence
from statistics import fmean

from scenarios.checks.line import with_likely_cause
from scenarios.checks.registry import judges
from scenarios.checks.signalling import attribute_to_server
from scenarios.configuration import configuration_of
from scenarios.expected import Prompt
from scenarios.lateness import why_void
from scenarios.main_check import main_verdict
from scenarios.model import Rules, Script
from scenarios.recording import Recording
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import OverlapResult
from scenarios.timeline.words import Recognise
from scenarios.transcripts import count_word_errors, transcribed_in
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict, earliest_failure


def score(
    recording: Recording,
    script: Script,
    rules: Rules,
    controls: Sequence[Recording] = (),
    recognise: Recognise | None = None,
) -> Scoring:
    return judge(Timeline(recording, script, rules, controls, recognise))


def judge(timeline: Timeline) -> Scoring:
    scripted = timeline.route.scripted
    found = tuple(verdict for check in judges(scripted=scripted) for verdict in check(timeline))
    verdicts = tuple(with_likely_cause(verdict, timeline) for verdict in attribute_to_server(found, timeline))
    deciding = earliest_failure(verdicts) or main_verdict(verdicts, timeline)
    if how_late := why_void(timeline, deciding, verdicts):
        return _ran_late(how_late)
    stop_ms, stop_after_match_ms = _worst_stop(timeline, found)
    replies = _measured(verdicts, "replies")
    cut_in_ends_ms = {overlap.line.end_ms for overlap in timeline.overlaps}
    qualities = [quality for _, quality in _measured(verdicts, "recovers")]
    gaps_ms = [gap.length_ms for gap in timeline.gaps]
    words_said, word_errors = count_word_errors(list(transcribed_in(timeline)))
    return Scoring(
        outcome=deciding.outcome,
        reason=deciding.reason,
        verdicts=verdicts,
        failure_kind=deciding.failure_kind,
        stop_ms=stop_ms,
        stop_after_match_ms=stop_after_match_ms,
        reply_ms=max((took_ms for _, took_ms in replies), default=None),
        recovery_ms=max((took_ms for at_ms, took_ms in replies if at_ms in cut_in_ends_ms), default=None),
        recovery_quality=fmean(qualities) if qualities else None,
        gap_ms=max(gaps_ms, default=0.0) if scripted and timeline.hearing.sounds else None,
        words_said=words_said,
        word_errors=word_errors,
        configuration=configuration_of(timeline),
        timeline=timeline.account(),
    )


def _ran_late(how_late: str) -> Scoring:
    return Scoring(
        Outcome.ERROR,
        f"our worker ran {how_late}, so the call says nothing about the agent. "
        "Fix: lower agent.max_concurrent_calls, or use a quieter machine",
    )


def _worst_stop(timeline: Timeline, verdicts: Sequence[Verdict]) -> tuple[float | None, float | None]:
    """Only where a stop was due: a prompt that rightly played on is neither a fast stop nor a missed one."""
    kinds = {verdict.failure_kind for verdict in verdicts}
    stops = [
        o for o in timeline.overlaps if o.expected.prompt is Prompt.STOPS and o.result is OverlapResult.CUT
    ]
    untimed = {FailureKind.DID_NOT_STOP, FailureKind.STOPPED_BEFORE_MATCH}
    if timeline.route.scripted:  # An agent that cuts itself in so short a call may have been about to anyway.
        untimed.add(FailureKind.SELF_INTERRUPTED)
    if not stops or kinds & untimed:
        return None, None
    after_match_ms = max(stop.end_ms - stop.anchor_ms for stop in stops)
    return (
        max(stop.end_ms - stop.line.start_ms for stop in stops),
        after_match_ms if timeline.rules.bargeintype == "hotword" else None,
    )


def _measured(verdicts: Sequence[Verdict], check: str) -> list[tuple[float, float]]:
    """The start and the value of each judged verdict of a check."""
    return [
        (verdict.start_ms, verdict.value)
        for verdict in verdicts
        if verdict.check == check
        and verdict.outcome is not Outcome.INCONCLUSIVE
        and verdict.value is not None
    ]
