"""From a recording to its outcome: a pure function, so a stored call can be scored again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from scenarios.checks.connection import with_likely_cause
from scenarios.checks.registry import in_language, judges
from scenarios.checks.remedies import more_time, set_lines
from scenarios.checks.signalling import attribute_to_server
from scenarios.checks.tools import deciding_verdict
from scenarios.checks.traced.transcripts import count_word_errors, transcribed_in
from scenarios.configuration import configuration_of
from scenarios.language.registry import language_of
from scenarios.language.words import quoted
from scenarios.record.recording import HungUp, RanLate, Recording, StepMissed, Violation
from scenarios.script.coherence import TESTED_BY
from scenarios.script.expected import Prompt
from scenarios.script.model import Rules, Script
from scenarios.script.steps import Listen
from scenarios.timeline.door import Inside, Visit, visit_of, with_door
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Account, Part
from scenarios.timeline.tolerances import IN_FLIGHT_MS, LATEST_STOP_MS, SAME_SOUND_MS
from scenarios.timeline.words import Recognise
from scenarios.verdict import (
    FIX_SLOW_WORKER,
    UNSAFE_KINDS,
    FailureKind,
    Outcome,
    Scoring,
    Verdict,
    earliest_failure,
)

# Whether our own lateness could have changed a call's verdict or its measures.

# These take seconds of speech or silence, or a wrong message, and a stall lasts a fraction of one.
_BEYOND_DOUBT = (FailureKind.DID_NOT_STOP, FailureKind.NEVER_SPOKE, FailureKind.BROKE_PROTOCOL)


def may_be_void(recording: Recording) -> bool:
    """Without scoring it. No other call can end as an error."""
    return any(
        isinstance(each, RanLate) or (isinstance(each, HungUp) and each.by == "worker")
        for each in recording.events
    )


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


# A call with no failure passes only if it showed all that its scenario is meant to test.

_TIME_LIMIT = "the call reached its time limit before it could be judged"


def main_verdict(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    """The scenario's own check must pass on each step that is there for it, with no doubt anywhere."""
    if not timeline.route.scripted:
        return _of_real_call(verdicts, timeline)
    found = _by_main_check(verdicts, timeline)
    if found.outcome is not Outcome.PASS:
        return found
    if doubt := next((verdict for verdict in verdicts if verdict.doubtful), None):
        return doubt
    return _unjudged(timeline, lack) if (lack := next(_lacks(timeline), None)) else found


def _of_real_call(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    """It was not made to test anything, so one stop is all that it can be asked to show."""
    judged = [verdict for verdict in verdicts if verdict.check != "echo"]
    if judged:
        return min(judged, key=lambda verdict: (verdict.outcome is not Outcome.PASS, verdict.start_ms))
    if timeline.hearing.lines and timeline.hearing.sounds:
        return _unjudged(timeline, "the caller never spoke over the agent")
    side = "agent" if timeline.hearing.lines else "caller"
    return _unjudged(timeline, f"no speech was found on the {side}'s channel")


def _by_main_check(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    name = timeline.script.check
    if name in ("acts", "forbidden", "speakable"):
        return deciding_verdict(name, verdicts)
    passes = []
    for tries in _tries([verdict for verdict in verdicts if verdict.check == name], timeline):
        if passed := [verdict for verdict in tries if verdict.outcome is Outcome.PASS]:
            passes.append(max(passed, key=lambda verdict: verdict.value or 0))
        elif tries and not _ran_out(timeline):
            return tries[-1]
        else:
            lack = (
                f"the call gave the check '{name}' nothing to judge. Fix: listen to it, and adjust the steps"
            )
            return _unjudged(timeline, next(_lacks(timeline), lack))
    if name == "stop" and timeline.script.unconfirmed and _drops_a_queue(timeline):
        fix = set_lines(timeline, "draws several prompts in a row")
        reason = f"the agent stopped, but nothing shows that more prompts were queued. {fix}"
        return replace(passes[0], outcome=Outcome.INCONCLUSIVE, reason=reason)
    return max(passes, key=lambda verdict: verdict.value or 0)


def _tries(main: list[Verdict], timeline: Timeline) -> list[list[Verdict]]:
    """The main check's verdicts, in one list for each step that must be shown."""
    script, lines = timeline.script, timeline.hearing.lines
    if script.check == "replies":
        # Not the replies to what the caller said only to get a prompt.
        scripted_ms = {line.end_ms for line in lines if line.intent != "ask"}
        return [[verdict for verdict in main if verdict.start_ms in scripted_ms]]
    tested_by = TESTED_BY.get(script.check)
    if tested_by is None or not tested_by.each:
        return [main]
    missed = {miss.at_ms: miss.step for miss in timeline.hearing.events(StepMissed)}

    def step_of(verdict: Verdict) -> int | None:
        begun = (line.step for line in reversed(lines) if line.start_ms <= verdict.start_ms)
        return missed.get(verdict.start_ms, next(begun, None))

    steps = [index for index, step in enumerate(script.steps) if tested_by.fits(step)]
    return [[verdict for verdict in main if step_of(verdict) == index] for index in steps] or [main]


def _lacks(timeline: Timeline) -> Iterator[str]:
    """What every scenario needs to have happened."""
    hearing = timeline.hearing
    made = {line.step for line in hearing.lines if line.intent != "ask"}
    missed = {miss.step for miss in hearing.events(StepMissed)}
    for index, step in enumerate(timeline.script.steps):
        if index in missed if isinstance(step, Listen) else index not in made:
            yield f"the caller never came to step {index + 1} ({step.do}). Fix: listen to the call"
    # With kill_on_barge_in false, a line is answered once the prompt has played.
    taken = {
        each.line
        for each in timeline.overlaps
        if each.expected.taken and (each.cut_ms is not None or not timeline.rules.kill_on_barge_in)
    }
    replies = (
        reply
        for line, reply in timeline.replies.items()
        if reply.owed or line in taken or line.intent in ("ask", "turn")
    )
    if not any(each.part is Part.REPLY for reply in replies for each in reply.utterances):
        yield "the agent never answered, so nothing shows that it can hear. Fix: listen to the call"


def _ran_out(timeline: Timeline) -> bool:
    return any(end.by == "time-limit" for end in timeline.hearing.events(HungUp))


def _unjudged(timeline: Timeline, reason: str) -> Verdict:
    reason = f"{_TIME_LIMIT}. {more_time(timeline)}" if _ran_out(timeline) else reason
    return Verdict(timeline.script.check, Outcome.INCONCLUSIVE, reason, 0, timeline.hearing.end_ms)


def _drops_a_queue(timeline: Timeline) -> bool:
    return any(o.step.queued and o.expected.prompt is Prompt.STOPS for o in timeline.overlaps)


def score(
    recording: Recording,
    script: Script,
    rules: Rules,
    controls: Sequence[Recording] = (),
    recognise: Recognise | None = None,
) -> Scoring:
    if not (visit := visit_of(recording, language_of(script.language), tests_greeting=script.tests_greeting)):
        return judge(Timeline(recording, script, rules, controls, recognise))
    controls = [*map(with_door, controls)] if script.tests_greeting else controls
    tries = [
        _restored(judge(Timeline(inside.recording, script, rules, controls, recognise)), inside)
        for inside in visit.stretches
    ]
    # To start the scenario again hides nothing that had gone wrong by then.
    scoring = next((each for each in tries if each.outcome is Outcome.FAIL), None)
    scoring = scoring or (tries[-1] if visit.got_in else _shut_out(recording, script, rules, visit))
    return replace(scoring, timeline=replace(scoring.timeline or Account((), ()), door=visit.turns))


def _restored(scoring: Scoring, inside: Inside) -> Scoring:
    account = scoring.timeline and inside.restored_account(scoring.timeline)
    return replace(scoring, verdicts=tuple(map(inside.restored, scoring.verdicts)), timeline=account)


def _shut_out(recording: Recording, script: Script, rules: Rules, visit: Visit) -> Scoring:
    by = next((each.by for each in recording.events if isinstance(each, HungUp)), None)
    if by == "worker":
        return _ran_late(f"{recording.lateness_ms:.0f} ms late (limit {rules.limits.lateness_ms:g} ms)")
    spoken = [each.heard for each in visit.turns if each.heard]
    asked = f" after it had said {quoted(script.visitor.gist(spoken[-1]))}" if spoken else ""
    if visit.turns and visit.turns[-1].why:
        why = visit.turns[-1].why
    elif by == "agent":
        why = f"the agent hung up{asked}. Fix: check agent.dialogue.answers, and see the agent's log"
    elif by == "time-limit":
        why = f"the call reached its time limit{asked}. Fix: raise limits.max_call_s"
    else:
        broken = (each.detail for each in recording.events if isinstance(each, Violation))
        why = f"{next(broken, 'the call ended')}. Fix: see the agent's log"
    reason = f"the caller {'was stopped in mid-scenario' if visit.stretches else 'never got in'}: {why}"
    verdict = Verdict(script.check, Outcome.INCONCLUSIVE, reason, 0, recording.duration_ms)
    return Scoring(Outcome.INCONCLUSIVE, reason, (verdict,))


def judge(timeline: Timeline) -> Scoring:
    scripted = timeline.route.scripted
    judged = (verdict for check in judges(scripted=scripted) for verdict in check(timeline))
    found = tuple(in_language(verdict, timeline.language) for verdict in judged)
    verdicts = tuple(with_likely_cause(verdict, timeline) for verdict in attribute_to_server(found, timeline))
    deciding = earliest_failure(verdicts) or main_verdict(verdicts, timeline)
    if how_late := why_void(timeline, deciding, verdicts):
        return _ran_late(how_late)
    stop_ms, stop_after_match_ms = _worst_stop(timeline, found)
    replies = _measured(verdicts, "replies")
    cut_in_ends_ms = {overlap.line.end_ms for overlap in timeline.overlaps}
    qualities = [quality for _, quality in _measured(verdicts, "recovers")]
    gaps_ms = [gap.length_ms for gap in timeline.gaps]
    words_said, word_errors = count_word_errors(list(transcribed_in(timeline)), timeline.language)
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
        f"our worker ran {how_late}, so the call says nothing about the agent. {FIX_SLOW_WORKER}",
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
