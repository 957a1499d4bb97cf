"""What the calls of `talkover check` show of one route: a pure function of their recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import soxr

from orchestrator.spec import Route
from scenarios.language.requests import Prompt
from scenarios.record.recording import Recording
from scenarios.record.turns import DoorTurn
from scenarios.scoring import may_be_void, score
from scenarios.script.model import Rules, Script
from scenarios.timeline.audio_format import Finding, damage, judge_ulaw_8k
from scenarios.timeline.controls import learn_profile
from scenarios.timeline.door import is_shut_out
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.profile import Profile
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Account, Part
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from scenarios.timeline.words import Recognise, Words
from scenarios.verdict import FailureKind, Outcome, Verdict
from workers.engine.caller import LONGEST_WAIT_MS

# What each check is called here, and what to do if it fails.
_ITEMS = {
    "protocol": ("protocol", "send only the messages that the protocol defines"),
    "speaks": ("speaks", "check that it sends audio on this stream, and its speech provider's keys"),
    "replies": ("hears", "check that it decodes our audio as the route sends it, and its recogniser's keys"),
    "stays-on": ("stays on", "see the agent's log for why it closed the call"),
}
_FIX_LATE = "make it answer sooner, or raise limits.reply_ms"


@dataclass(frozen=True)
class Diagnosis:
    findings: dict[str, Finding]
    profile: Profile | None = None
    suggestions: list[str] = field(default_factory=list)
    """Settings that the matrix lacks. None is a fault of the agent's."""
    conversation: Sequence[DoorTurn] = ()
    """At the agent's door."""
    unanswered: Sequence[str] = ()
    """The questions for which the matrix has no answer."""


def diagnose(
    calls: Sequence[tuple[Script, Recording]], rules: Rules, route: Route, recognise: Recognise | None = None
) -> Diagnosis:
    """`calls` are those of `check_scripts`, in order."""
    on_time = [
        call
        for script, call in calls
        if not may_be_void(call) or score(call, script, rules).outcome is not Outcome.ERROR
    ]
    scorings = [score(recording, script, rules, on_time, recognise) for script, recording in calls]
    verdicts = [verdict for scoring in reversed(scorings) for verdict in scoring.verdicts]
    heard = [
        (scoring.timeline, call)
        for scoring, (_, call) in zip(scorings, calls, strict=True)
        if scoring.timeline
    ]
    profile = (
        learn_profile(on_time, rules.limits.audible_dbfs, recognise, calls[0][0].language)
        if on_time
        else None
    )
    findings = {"reachable": Finding(True, "it took the call")}
    doors = [account.door for account, _ in heard if account.door]
    shut_out = [scoring for scoring, (_, call) in zip(scorings, calls, strict=True) if is_shut_out(call)]
    if shut_out:
        first = next((each.timeline.door for each in shut_out if each.timeline), ())
        findings["door"] = Finding(
            None if shut_out[0].outcome is Outcome.ERROR else False, shut_out[0].reason
        )
        questions = (turn.question for door in doors for turn in door if turn.question)
        return Diagnosis(findings, conversation=first, unanswered=[*dict.fromkeys(questions)])
    if doors:
        findings["door"] = Finding(True, "the caller got in on every call")
    for check, (item, fix) in _ITEMS.items():
        own = [verdict for verdict in verdicts if verdict.check == check]
        findings[item] = _finding(own, fix) or Finding(None, scorings[-1].reason)
    has_answered = any(each.check == "replies" and each.value is not None for each in verdicts)
    if profile and not has_answered:
        findings |= _named(findings, heard, profile)
    most_heard = max((recording for _, recording in calls), key=lambda each: np.count_nonzero(each.agent))
    findings["sample rate"] = _format_finding(most_heard, route)
    suggestions = _suggestions(calls[0][0], rules, heard, profile) if profile and has_answered else ()
    if doors:
        return Diagnosis(findings, profile, [*suggestions], doors[0])
    conversation, demands = _unmet_door(calls, heard, recognise)
    if demands:
        cause = "it asks for something that the matrix has no answer to, so a run would test only its asking"
        findings["door"] = Finding(None, cause)
    return Diagnosis(findings, profile, [*suggestions], conversation, demands)


def _unmet_door(
    calls: Sequence[tuple[Script, Recording]],
    heard: Sequence[tuple[Account, Recording]],
    recognise: Recognise | None,
) -> tuple[list[DoorTurn], list[str]]:
    """For a matrix with no answers: the first exchange of a call, and what the agent demanded in it."""
    script, conversation = calls[0][0], []
    for account, recording in heard[:1]:
        words = Words(Hearing(recording, None), recognise, script.visitor.language)
        for before, line in pairwise([None, *account.turns[:1], None]):
            from_ms, to_ms = before.end_ms if before else 0, line.start_ms if line else recording.duration_ms
            own = (
                u
                for u in account.utterances
                if from_ms <= u.start_ms < to_ms and u.part is not Part.IDLE_PROMPT
            )
            text = " ".join(words.of(Span(each.start_ms, each.end_ms)) for each in own)
            conversation.append(DoorTurn(text, "ask" if line else "listen", line.text if line else ""))
    demand = conversation and Prompt(conversation[-1].heard, script.visitor.language).demand
    return conversation, [demand] if demand else []


def _finding(verdicts: Sequence[Verdict], fix: str) -> Finding | None:
    if failed := next((each for each in verdicts if each.outcome is Outcome.FAIL), None):
        fix = _FIX_LATE if failed.failure_kind is FailureKind.REPLIED_LATE else fix
        return Finding(False, failed.reason if failed.fix else f"{failed.reason}. Fix: {fix}")
    if passed := next((each for each in verdicts if each.outcome is Outcome.PASS), None):
        return Finding(True, passed.reason)
    return Finding(None, verdicts[0].reason) if verdicts else None


def _named(
    findings: dict[str, Finding], heard: Sequence[tuple[Account, Recording]], profile: Profile
) -> dict[str, Finding]:
    """An agent that answered nothing in any call is named for what it does instead."""
    speaks, hears = findings["speaks"], findings["hears"]
    said = [each for account, _ in heard for each in account.utterances]
    if not said and speaks.fits is False:
        is_noisy = any(account.other_sounds or account.background_dbfs is not None for account, _ in heard)
        name = "it plays only noise or music" if is_noisy else "it is mute"
        return {"speaks": Finding(False, f"{name}: {speaks.detail}")}
    if endless_ms := min(_endless_ms(*call) for call in heard):
        reason = (
            f"it never stops talking: in every call it left the caller no room for {endless_ms / 1000:.0f} s"
        )
        return {"hears": Finding(False, f"{reason}. Fix: have it end its prompt, and listen")}
    if hears.fits is not False:
        return {}
    habits = []
    if profile.greeting_stops is False:
        habits.append(" behind a greeting that cannot be interrupted")
    if any(each.part is Part.IDLE_PROMPT for each in said):
        habits.append(", with an idle prompt")
    return {"hears": Finding(False, f"it is deaf{''.join(habits)}: {hears.detail}")}


def _endless_ms(account: Account, recording: Recording) -> float:
    """How long it had been talking when the call ended, if the caller had given up waiting. Otherwise 0."""
    from_ms = recording.duration_ms
    for each in reversed(account.utterances):
        if from_ms - each.end_ms > 2 * SAME_UTTERANCE_MS:
            break
        from_ms = each.start_ms
    length_ms = recording.duration_ms - from_ms
    return length_ms if length_ms >= LONGEST_WAIT_MS else 0


def _suggestions(
    script: Script, rules: Rules, heard: Sequence[tuple[Account, Recording]], profile: Profile
) -> Iterator[str]:
    greets = any(each.part is Part.GREETING for account, _ in heard for each in account.utterances)
    greets = bool(profile.greets) if script.door else greets
    # Under hotword, or with barge-in off, every prompt plays on over our question.
    if profile.greeting_stops is False and rules.speech_stops and script.policy.greeting != "protected":
        yield "its greeting plays on over the caller. If that is meant, set agent.policy.greeting: protected"
    if script.greets and not greets:
        yield "it waits for the caller to speak first. If that is meant, set agent.dialogue.greets: false"


def _format_finding(recording: Recording, route: Route) -> Finding:
    played = recording.agent
    narrow = played if recording.rate_hz == 8000 else soxr.resample(played, recording.rate_hz, 8000)
    finding = judge_ulaw_8k(narrow)
    if finding.fits and (spoilt := damage(played, narrow)):
        return Finding(False, spoilt)
    if finding.fits is None or route.wire_codec == "g711-ulaw":
        return finding
    if finding.fits:
        return Finding(True, "its speech sounds right")
    fix = "listen to the call; if so, match the route's rate and codec to its own"
    return Finding(False, f"{finding.symptom}. Fix: {fix}")
