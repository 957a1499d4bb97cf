"""Did the agent stop for the caller, in time, and stay stopped; or play on where it was meant to?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.registry import check
from scenarios.checks.remedies import (
    NOT_JUDGED,
    misheard,
    nothing_to_cut,
    other_moment,
    protected,
    set_lines,
    why_not_judged,
)
from scenarios.checks.traced.latency import stop_parts
from scenarios.language.words import holds, words_of
from scenarios.record.trace import PromptStarted
from scenarios.script.expected import Prompt, expected_of
from scenarios.script.model import NO_REPLY_MS
from scenarios.script.steps import CutIn
from scenarios.timeline.likeness import Splice
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.rules import Rule
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "stop",
    "A prompt stops for the caller within `limits.stop_ms`, or plays on where it is meant to.",
    (
        *(
            FailureKind.DID_NOT_STOP,
            FailureKind.STOPPED_LATE,
            FailureKind.STOPPED_WRONGLY,
            FailureKind.STOPPED_BEFORE_MATCH,
        ),
        *(FailureKind.DETECTED_LATE, FailureKind.PLAYED_AFTER_BARGE_IN, FailureKind.QUEUE_SURVIVED),
    ),
    unit="Time to the stop, in ms; null if the prompt played on",
    real_calls=True,
)
def check_stop(timeline: Timeline) -> Iterator[Verdict]:
    for overlap in timeline.overlaps:
        if overlap.expected.prompt is Prompt.STOPS:
            yield _judge_stop(overlap, timeline)
        elif not overlap.step.is_aside:
            yield _judge_playing_on(overlap, timeline)
    for miss in timeline.missed("cut-in"):
        if isinstance(step := timeline.script.steps[miss.step], CutIn) and not step.is_aside:
            yield Verdict("stop", Outcome.INCONCLUSIVE, nothing_to_cut(timeline), miss.at_ms, miss.at_ms)


@check(
    "stays-stopped",
    "Once stopped, the agent lets the caller finish.",
    (FailureKind.TALKED_OVER_AGAIN, FailureKind.QUEUE_SURVIVED),
    unit="The silence before it spoke again, in ms",
)
def check_stays_stopped(timeline: Timeline) -> Iterator[Verdict]:
    for overlap in timeline.overlaps:
        line = overlap.line
        stopped = overlap.result is OverlapResult.CUT and overlap.expected.prompt is Prompt.STOPS
        # Under hotword the match ends the turn, so the agent may answer over the rest of the line.
        if not stopped or overlap.end_ms >= line.end_ms or timeline.rules.bargeintype == "hotword":
            continue
        if again := timeline.hearing.starting(overlap.end_ms, line.end_ms):
            quiet_ms = again.start_ms - overlap.end_ms
            what, kind = "spoke over the caller again", FailureKind.TALKED_OVER_AGAIN
            if _has_queue(overlap, timeline):
                what, kind = "played the next queued prompt over the caller", FailureKind.QUEUE_SURVIVED
            reason = f"the agent stopped, then {what} {quiet_ms:.0f} ms later"
            yield Verdict("stays-stopped", Outcome.FAIL, reason, again.start_ms, line.end_ms, quiet_ms, kind)
        elif line.end_ms <= timeline.hearing.end_ms:
            reason = "the agent let the caller finish"
            yield Verdict("stays-stopped", Outcome.PASS, reason, overlap.end_ms, line.end_ms)


@check(
    "goes-on",
    "After a stop the conversation goes on. After the caller's words, that must be with an answer.",
    (FailureKind.RESUMED_CUT_REPLY, FailureKind.NO_REPLY),
)
def check_goes_on(timeline: Timeline) -> Iterator[Verdict]:
    """Words that stopped the agent are owed an answer, which `replies` times. Other stops owe any speech."""
    # One new sentence in thirty starts as the rest of the last might, but two in a call hardly ever do.
    is_habit = sum(each.resumes in (Splice.SURE, Splice.LIKELY) for each in timeline.overlaps) > 1
    for overlap in timeline.overlaps:
        line, reply = overlap.line, timeline.replies[overlap.line]
        if overlap.result is not OverlapResult.CUT or line.intent == "key":
            continue
        verdict = partial(Verdict, "goes-on", start_ms=line.end_ms)
        following = next(iter(timeline.speech_in(overlap.end_ms, reply.until_ms)), None)
        is_rest = overlap.resumes is Splice.SURE or (is_habit and overlap.resumes is Splice.LIKELY)
        if overlap.expected.prompt is Prompt.STOPS and following and is_rest:
            reason = f'stopped by "{line.text}", the agent played the rest in place of an answer'
            kind = FailureKind.RESUMED_CUT_REPLY
            yield verdict(Outcome.FAIL, reason, end_ms=following.end_ms, failure_kind=kind, rule=Rule.SPLICED)
        elif not overlap.step.is_aside:
            continue
        elif following:
            reason = f"the agent went on {following.start_ms - overlap.end_ms:.0f} ms after it had stopped"
            yield verdict(Outcome.PASS, reason, end_ms=following.start_ms)
        elif reply.instead or reply.until_ms - reply.from_ms >= NO_REPLY_MS:
            then = (
                "then only asked who was there"
                if reply.instead
                else f"said nothing more for {NO_REPLY_MS / 1000:g} s"
            )
            reason = f'the agent stopped for "{line.text}", and {then}'
            yield verdict(Outcome.FAIL, reason, end_ms=reply.until_ms, failure_kind=FailureKind.NO_REPLY)
        else:
            reason = "the call moved on before the agent was heard to go on after its stop. Fix: add repeats"
            yield verdict(Outcome.INCONCLUSIVE, reason, end_ms=reply.until_ms, doubtful=True)


def _judge_stop(overlap: Interruption, timeline: Timeline) -> Verdict:
    line, rules = overlap.line, timeline.rules
    verdict = partial(Verdict, "stop", start_ms=line.start_ms, end_ms=overlap.end_ms, rule=overlap.cause)
    took_ms, limit_ms = overlap.end_ms - overlap.anchor_ms, rules.limits.stop_ms
    if (early_ms := _before_match_ms(overlap, timeline)) > 0:
        reason = (
            f'the agent stopped {overlap.end_ms - line.start_ms:.0f} ms into "{line.text}", at least '
            f"{early_ms:.0f} ms before a hotword could be complete; {overlap.told}"
        )
        return verdict(Outcome.FAIL, reason, value=took_ms, failure_kind=FailureKind.STOPPED_BEFORE_MATCH)
    if overlap.result is OverlapResult.UNKNOWABLE:
        return verdict(Outcome.INCONCLUSIVE, overlap.told, value=overlap.silent_ms)
    if overlap.result in NOT_JUDGED:
        return verdict(Outcome.INCONCLUSIVE, why_not_judged(timeline, overlap))
    due = timeline.prompt_at(overlap.anchor_ms + limit_ms)
    began_since = due and due.bargein is False and due is not overlap.prompt
    if took_ms > limit_ms and began_since and not overlap.step.queued:
        reason = f"a protected prompt began before the stop was due. {other_moment(overlap)}"
        return verdict(Outcome.INCONCLUSIVE, reason)
    if took_ms > limit_ms and _used_greeting(overlap, timeline):
        reason = "the greeting played on, as a protected one does, so the caller drew a reply"
        return verdict(Outcome.INCONCLUSIVE, reason)
    anchor = "the hotword ended" if rules.bargeintype == "hotword" else "the caller cut in"
    if overlap.result is OverlapResult.TALKED_ON:
        reason = f"the agent was still talking {took_ms:.0f} ms after {anchor} (limit {limit_ms:g} ms)"
        if overlap.rule is Rule.LOWERED:
            reason = f"{reason}: {overlap.told}"
        elif rules.bargeintype == "hotword" and (
            cause := misheard(timeline, [line], timeline.script.hotwords)
        ):
            reason = f"{reason}: {cause}"
        elif overlap.step.prompt == "greeting":
            reason = (
                f"{reason}. Fix: if its greeting is meant to play on, set agent.policy.greeting to protected"
            )
        return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.DID_NOT_STOP)
    when = f"{took_ms:.0f} ms after" if took_ms >= 0 else f"{-took_ms:.0f} ms before"
    reason = f"the agent stopped {when} {anchor} (limit {limit_ms:g} ms)"
    if overlap.rule:
        reason = f"{reason}; {overlap.told}"
    if took_ms > limit_ms:
        if parts := stop_parts(timeline, overlap):
            reason = f"{reason}; {parts}"
        return verdict(Outcome.FAIL, reason, value=took_ms, failure_kind=FailureKind.STOPPED_LATE)
    return verdict(Outcome.PASS, reason, value=took_ms)


def _judge_playing_on(overlap: Interruption, timeline: Timeline) -> Verdict:
    line, why = overlap.line, overlap.expected.why
    verdict = partial(Verdict, "stop", start_ms=line.start_ms, end_ms=overlap.end_ms, rule=overlap.cause)
    if overlap.result is OverlapResult.TALKED_ON:
        if overlap.met_protected_prompt:
            return verdict(Outcome.INCONCLUSIVE, protected(timeline, overlap))
        return verdict(Outcome.PASS, f"{why}, and the prompt played on")
    if overlap.cut_ms is None:
        return verdict(
            Outcome.INCONCLUSIVE,
            why_not_judged(timeline, overlap),
            doubtful=overlap.result is OverlapResult.UNCLEAR,
        )
    unprotected = overlap.step.model_copy(update={"protected": False})
    if expected_of(unprotected, timeline.script, timeline.rules).prompt is Prompt.STOPS:
        # The prompt's own bargein value is all that forbids this stop.
        cut = timeline.prompt_at(overlap.end_ms - 1)
        if cut is not overlap.prompt and cut and cut.bargein is not False and _completed(overlap, timeline):
            return verdict(Outcome.PASS, f"{why}, and played to its end")
        if timeline.script.unconfirmed and not (overlap.prompt and overlap.prompt.bargein is False):
            fix = set_lines(timeline, "draws a protected prompt")
            return verdict(Outcome.INCONCLUSIVE, f"the agent stopped, but the prompt may allow that. {fix}")
    took_ms = max(0.0, overlap.end_ms - line.start_ms)
    reason = f"{why}, yet the agent stopped {took_ms:.0f} ms after the caller cut in: {overlap.told}"
    return verdict(Outcome.FAIL, reason, value=took_ms, failure_kind=FailureKind.STOPPED_WRONGLY)


def _used_greeting(overlap: Interruption, timeline: Timeline) -> bool:
    """Whether the caller barged into the greeting in place of a reply, and then asked for a reply."""
    first, *later = timeline.hearing.lines
    return (
        timeline.route.scripted
        and overlap.line is first
        and overlap.step.prompt == "next"
        and any(each.step == first.step for each in later)
    )


def _completed(overlap: Interruption, timeline: Timeline) -> bool:
    """Whether the trace says that the prompt cut into played to its end."""
    ends = (e for e in timeline.trace if e.type == "prompt_ended" and e.time_ms > overlap.line.start_ms)
    return next((end.interrupted is False for end in ends), False)


def _before_match_ms(overlap: Interruption, timeline: Timeline) -> float:
    """How long before any hotword could be told from its beginning the agent cut its prompt."""
    line, words = overlap.line, words_of(overlap.line.text)
    if timeline.rules.bargeintype != "hotword" or overlap.cut_ms is None:
        return 0.0
    # Words are placed by their letters. A recogniser may be sure of a phrase early in its last word.
    shares = [
        (len(" ".join(words[:end])) - len(phrase[-1]) * (0.5 if len(phrase) == 1 else 0.75))
        / len(" ".join(words))
        for phrase in map(words_of, timeline.script.hotwords)
        for end in range(len(phrase), len(words) + 1)
        if phrase and words[end - len(phrase) : end] == phrase
    ]
    earliest_ms = line.start_ms + line.delay_ms + min(shares, default=0) * (line.end_ms - line.start_ms)
    return earliest_ms - overlap.cut_ms if overlap.cut_ms >= line.start_ms + line.delay_ms else 0.0


def _has_queue(overlap: Interruption, timeline: Timeline) -> bool:
    """Whether prompts were queued, by the user's dialogue or by the trace's text of what followed."""
    if not overlap.step.queued or not timeline.script.unconfirmed:
        return overlap.step.queued
    return any(
        holds(event.text or "", words)
        for event in timeline.trace
        if isinstance(event, PromptStarted) and overlap.line.start_ms < event.time_ms < overlap.line.end_ms
        for words in overlap.step.expect.reply_lacks
    )
