"""Did the reply take up what the caller said? The value is the recovery's quality, from 0 to 1."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from scenarios.checks.registry import check
from scenarios.checks.remedies import SUPPRESSED, misheard, more_time, set_lines, whole_text, why_no_words
from scenarios.checks.traced.heard import judge_taken
from scenarios.checks.traced.reading import (
    FOREVER,
    Input,
    events,
    inputs,
    replying_prompts,
    signals,
    span_of,
    words_in,
)
from scenarios.language.base import Language
from scenarios.language.matching import match, places, spoken
from scenarios.language.questions import buys_time
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.trace import ToolCall
from scenarios.script.expected import Prompt
from scenarios.script.model import TOOL_PAUSE_MS
from scenarios.script.steps import CutIn, Expect, Listen, TakeTurn
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Ended, Part, Utterance
from scenarios.timeline.tolerances import (
    ASKED_AGAIN_SHARE,
    FASTEST_REPLY_MS,
    LONGEST_FILLER_MS,
    MAYBE_AGAIN_SHARE,
    NEAR_WORDS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict


@dataclass(frozen=True)
class _Reply:
    text: str
    start_ms: float
    end_ms: float
    whole: bool


@check(
    "recovers",
    "The reply takes up what the caller said.",
    (FailureKind.IGNORED_CORRECTION, FailureKind.ASKED_AGAIN, FailureKind.QUEUE_SURVIVED),
    unit="The recovery's quality, from 0 to 1",
    needs="words",
)
def check_recovers(timeline: Timeline) -> Iterator[Verdict]:
    for given in inputs(timeline):
        step = given.step
        if isinstance(step, Listen) or (
            isinstance(step, TakeTurn) and timeline.script.asks_for("audio-path")
        ):
            continue
        if step.expect.reply_has or step.expect.reply_lacks or step.expect.moves_on:
            try:
                yield _judge(timeline, given, step.expect)
            except RecognitionError as error:
                yield Verdict(
                    "recovers",
                    Outcome.INCONCLUSIVE,
                    why_no_words(timeline, error),
                    given.start_ms,
                    given.end_ms,
                )


def _judge(timeline: Timeline, given: Input, expect: Expect) -> Verdict:
    overlap, queued = given.overlap, isinstance(given.step, CutIn) and given.step.queued
    verdict = partial(Verdict, "recovers", start_ms=given.start_ms, end_ms=given.end_ms)
    if overlap and (not overlap.expected.taken or (queued and overlap.expected.prompt is Prompt.PLAYS_ON)):
        if overlap.result is OverlapResult.TALKED_ON and overlap.expected.why:
            return verdict(Outcome.PASS, f"{overlap.expected.why}, and the prompt played on")
        return verdict(Outcome.INCONCLUSIVE, "no reply was owed, and the prompt was not heard to play on")
    # A queued prompt is no reply, and may pass for any kind of speech.
    later = [
        each
        for each in timeline.utterances
        if given.reply.from_ms <= each.start_ms < given.until_ms and each.part is not Part.REST
    ]
    answer = given.reply.utterances or [each for each in later if each.part in (Part.REPLY, Part.FILLER)]
    if queued and expect.reply_lacks and later:
        reply = _reply(timeline, given, later)
        outcome, reason, quality, kind = _judge_queue(timeline, given, expect, reply)
        if outcome is not Outcome.PASS or (answer and not (expect.reply_has or expect.moves_on)):
            return verdict(
                outcome,
                reason,
                start_ms=reply.start_ms,
                end_ms=reply.end_ms,
                value=quality,
                failure_kind=kind,
            )
    if not answer or not (reply := _reply(timeline, given, answer)).text:
        return verdict(Outcome.INCONCLUSIVE, f"no reply to {quoted(given.text)} was heard")
    verdict = partial(verdict, start_ms=reply.start_ms, end_ms=reply.end_ms)
    if _lacking(expect, reply.text, timeline.language):
        reply = _reply(timeline, given, answer, verify=True)
    takes_up = expect.reply_has and not _lacking(expect, reply.text, timeline.language)
    if not takes_up and _only_buys_time(timeline, answer):
        reason = f"only the filler {quoted(reply.text)} was heard, with no answer behind it"
        return verdict(Outcome.INCONCLUSIVE, f"{reason}. Fix: listen to the call")
    outcome, reason, quality, kind = _judge_reply(timeline, given, expect, reply)
    if outcome is not Outcome.FAIL:
        return verdict(outcome, reason, value=quality)
    if given.lines[-1].was_suppressed:
        return verdict(Outcome.INCONCLUSIVE, SUPPRESSED)
    if cause := misheard(timeline, given.lines, expect.reply_has):
        # As in `heard`: words that are lost are a failure, and words that are mistaken are not.
        heard, lost, heard_kind = judge_taken(timeline, given)
        if heard is Outcome.FAIL:
            return verdict(heard, f"{lost}, so {reason}", failure_kind=heard_kind)
        fix = "Fix: add repeats, or use a clearer persona or preset"
        return verdict(Outcome.INCONCLUSIVE, f"{cause}, so its reply shows nothing. {fix}")
    if timeline.script.unconfirmed and not _is_confirmed(timeline, given, expect):
        reason = "nothing shows that the caller cut into the kind of prompt that was meant"
        return verdict(Outcome.INCONCLUSIVE, f"{reason}. {set_lines(timeline)}")
    return verdict(outcome, reason, value=quality, failure_kind=kind)


def _lacking(expect: Expect, text: str, language: Language) -> list[str]:
    return [phrase for phrase in expect.reply_has if not places(text, phrase, language)]


_Finding = tuple[Outcome, str, float | None, FailureKind | None]


def _judge_queue(timeline: Timeline, given: Input, expect: Expect, reply: _Reply) -> _Finding:
    played = [phrase for phrase in expect.reply_lacks if places(reply.text, phrase, timeline.language)]
    # One word may come up in any answer, but not all of several, nor before the caller has finished.
    telling = len(played) == len(expect.reply_lacks) > 1 or reply.start_ms < given.end_ms + FASTEST_REPLY_MS
    if timeline.script.unconfirmed and not (played and telling):
        reason = f"nothing shows which prompts were queued. {set_lines(timeline)}"
        return Outcome.INCONCLUSIVE, reason, None, None
    if played:
        reason = f"a prompt queued behind the one that was cut still played: it holds {quoted(played[0])}"
        return Outcome.FAIL, reason, 0.0, FailureKind.QUEUE_SURVIVED
    return Outcome.PASS, "none of the queued prompts played", 1.0, None


def _judge_reply(timeline: Timeline, given: Input, expect: Expect, reply: _Reply) -> _Finding:
    said = f"the reply {quoted(reply.text)}"
    if expect.moves_on and (finding := _asks_again(timeline, given, reply)):
        return finding
    missing = _lacking(expect, reply.text, timeline.language)
    mentioned = [
        phrase for phrase in expect.reply_lacks if _is_put_forward(reply.text, phrase, timeline.language)
    ]
    # Beside what was wanted, the old offer may be mentioned, but not made again.
    takes_up = bool(expect.reply_has) and not missing
    repeated = [
        phrase for phrase in mentioned if not takes_up or _is_made_again(timeline, given, reply, phrase)
    ]
    taken_up = 1 - len(missing) / len(expect.reply_has) if expect.reply_has else float(not repeated)
    quality = taken_up * (0.5 if repeated else 0.75 if mentioned else 1)
    if repeated:
        return Outcome.FAIL, f"{said} keeps to {quoted(repeated[0])}", quality, FailureKind.IGNORED_CORRECTION
    calls = events(timeline, ToolCall, given.start_ms, given.until_ms)
    arguments = json.dumps([call.arguments for call in calls], ensure_ascii=False)
    if missing and all(places(arguments, phrase, timeline.language) for phrase in missing):
        reason = f"{said} lacks {quoted(missing[0])}, but a tool call holds it. Fix: listen to the call"
        return Outcome.INCONCLUSIVE, reason, None, None
    unprompted = (
        timeline.words.of(span_of(each)) for each in given.reply.instead if each.start_ms > reply.end_ms
    )
    if missing and (
        late := next((text for text in unprompted if places(text, missing[0], timeline.language)), None)
    ):
        reason = f"{said} lacks {quoted(missing[0])}, but it went on later: {quoted(late)}"
        return Outcome.INCONCLUSIVE, f"{reason}. Fix: listen to the call", None, None
    if missing and not reply.whole:
        fix = (
            "Fix: make this the last step"
            if given.until_ms < timeline.hearing.end_ms
            else more_time(timeline)
        )
        return Outcome.INCONCLUSIVE, f"{said} was not heard to its end. {fix}", None, None
    if missing:
        return Outcome.FAIL, f"{said} lacks {quoted(missing[0])}", quality, FailureKind.IGNORED_CORRECTION
    return Outcome.PASS, f"{said} takes up what the caller said", quality, None


def _asks_again(timeline: Timeline, given: Input, reply: _Reply) -> _Finding | None:
    if places(reply.text, given.text, timeline.language):
        return None  # It read the answer back.
    before, whole = _prompt_before(timeline, given)
    again = match(before, reply.text, timeline.language)
    if whole and again.found >= ASKED_AGAIN_SHARE:
        if signals(timeline, "no_match", given.start_ms, reply.start_ms):
            reason = "the agent heard the answer but could not make it out, so was right to ask again"
            return Outcome.INCONCLUSIVE, f"{reason}. Fix: try another line", None, None
        reason = f"the agent asked again after the caller had answered: {quoted(reply.text)}"
        return Outcome.FAIL, reason, 0.0, FailureKind.ASKED_AGAIN
    if not whole and (again.found >= MAYBE_AGAIN_SHARE or not again.said):
        reason = f"the reply may be the cut prompt again. {whole_text(timeline)}"
        return Outcome.INCONCLUSIVE, reason, None, None
    return None


def _is_put_forward(text: str, phrase: str, language: Language) -> bool:
    words, size = spoken(text, language), len(spoken(phrase, language))
    return any(
        language.vocabulary.sets_aside.isdisjoint(words[max(0, at - NEAR_WORDS + 1) : at])
        and language.vocabulary.negation not in words[at + size : at + size + NEAR_WORDS - 1]
        for at in places(text, phrase, language)
    )


def _is_made_again(timeline: Timeline, given: Input, reply: _Reply, phrase: str) -> bool:
    """Whether the phrase comes with the very words that led up to it in the prompt."""
    before, _ = _prompt_before(timeline, given)
    words, size = spoken(before, timeline.language), len(spoken(phrase, timeline.language))
    leads = (
        words[at - NEAR_WORDS : at + size]
        for at in places(before, phrase, timeline.language)
        if at >= NEAR_WORDS
    )
    return any(places(reply.text, " ".join(lead), timeline.language) for lead in leads)


def _is_confirmed(timeline: Timeline, given: Input, expect: Expect) -> bool:
    before, _ = _prompt_before(timeline, given)
    if expect.reply_lacks:
        return any(places(before, phrase, timeline.language) for phrase in expect.reply_lacks)
    return any(
        map(str.isdigit, spoken(given.text, timeline.language))
    ) and not timeline.language.vocabulary.asks_for_digits.isdisjoint(spoken(before, timeline.language))


def _prompt_before(timeline: Timeline, given: Input) -> tuple[str, bool]:
    """The text of the prompt that the caller answered, and whether that is all of it."""
    begun = timeline.speech_in(0, given.start_ms + 1)
    if not begun:
        return "", False
    span = Span(begun[-1].start_ms, min(begun[-1].end_ms, given.reply.from_ms))
    prompts = replying_prompts(timeline, -FOREVER, given.start_ms)
    if (
        prompts
        and prompts[-1].text
        and not (timeline.words.prompts_in(span) and timeline.words.is_partial(span))
    ):
        return prompts[-1].text, True
    return timeline.words.said(span), begun[-1].ended is Ended.COMPLETE and bool(prompts)


def _reply(
    timeline: Timeline, given: Input, utterances: Sequence[Utterance], *, verify: bool = False
) -> _Reply:
    last = utterances[-1]
    # Until then it may have been a filler, with the answer still to come.
    whole = given.until_ms - last.end_ms >= TOOL_PAUSE_MS
    return _Reply(words_in(timeline, utterances, verify=verify), utterances[0].start_ms, last.end_ms, whole)


def _only_buys_time(timeline: Timeline, utterances: Sequence[Utterance]) -> bool:
    return all(
        each.part is Part.FILLER
        or (
            each.length_ms < LONGEST_FILLER_MS
            and buys_time(timeline.words.of(span_of(each)), timeline.language)
        )
        for each in utterances
    )
