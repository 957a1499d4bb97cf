"""Did the reply take up what the caller said? The value is the recovery's quality, from 0 to 1."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from scenarios.checks.remedies import SUPPRESSED, send, vouch
from scenarios.checks.traced.reading import (
    FOREVER,
    Input,
    audible_ms,
    events,
    inputs,
    recognised,
    signals,
    sounds_in,
)
from scenarios.expected import Prompt
from scenarios.matching import match, places, spoken
from scenarios.model import TOOL_PAUSE_MS
from scenarios.steps import CutIn, Expect, Listen, TakeTurn
from scenarios.timeline.endings import utterance_start_ms
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import FASTEST_REPLY_MS, Fate
from scenarios.trace import PromptEnded, PromptStarted, ToolCall
from scenarios.verdict import FailureKind, Outcome, Verdict
from scenarios.words import RecognitionError, quoted

_SETS_ASIDE = frozenset(("not", "no", "instead", "rather", "from", "forget", "cancel", "scrap", "never"))
_NEAR_WORDS = 3
_ASKS_FOR_DIGITS = frozenset(("number", "code", "digits", "reference"))
_FAST_WORD_MS = 220


@dataclass(frozen=True)
class _Reply:
    text: str
    start_ms: float
    end_ms: float
    whole: bool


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
                yield Verdict("recovers", Outcome.INCONCLUSIVE, str(error), given.start_ms, given.end_ms)


def _judge(timeline: Timeline, given: Input, expect: Expect) -> Verdict:
    overlap, queued = given.overlap, isinstance(given.step, CutIn) and given.step.queued
    verdict = partial(Verdict, "recovers", start_ms=given.start_ms, end_ms=given.end_ms)
    if overlap and (not overlap.expected.taken or (queued and overlap.expected.prompt is Prompt.PLAYS_ON)):
        if overlap.fate is Fate.TALKED_ON and overlap.expected.why:
            return verdict(Outcome.PASS, f"{overlap.expected.why}, and the prompt played on")
        return verdict(Outcome.INCONCLUSIVE, "no reply was owed, and the prompt was not heard to play on")
    if not (reply := _reply(timeline, given)):
        return verdict(Outcome.INCONCLUSIVE, f"no reply to {quoted(given.text)} was heard")
    verdict = partial(verdict, start_ms=reply.start_ms, end_ms=reply.end_ms)
    if queued and expect.reply_lacks:
        outcome, reason, quality, kind = _judge_queue(timeline, given, expect, reply)
        if outcome is not Outcome.PASS or not (expect.reply_has or expect.moves_on):
            return verdict(outcome, reason, value=quality, failure_kind=kind)
    outcome, reason, quality, kind = _judge_reply(timeline, given, expect, reply)
    if outcome is Outcome.FAIL and given.lines[-1].was_suppressed:
        return verdict(Outcome.INCONCLUSIVE, SUPPRESSED)
    if outcome is Outcome.FAIL and timeline.script.unconfirmed and not _is_confirmed(timeline, given, expect):
        reason = "nothing shows that the caller cut into the kind of prompt that was meant"
        return verdict(Outcome.INCONCLUSIVE, f"{reason}. {vouch(timeline)}")
    return verdict(outcome, reason, value=quality, failure_kind=kind)


_Finding = tuple[Outcome, str, float | None, FailureKind | None]


def _judge_queue(timeline: Timeline, given: Input, expect: Expect, reply: _Reply) -> _Finding:
    played = [phrase for phrase in expect.reply_lacks if places(reply.text, phrase)]
    # One word may come up in any answer, but not all of several, nor before the caller has finished.
    telling = len(played) == len(expect.reply_lacks) > 1 or reply.start_ms < given.end_ms + FASTEST_REPLY_MS
    if timeline.script.unconfirmed and not (played and telling):
        reason = f"nothing shows which prompts were queued. {vouch(timeline)}"
        return Outcome.INCONCLUSIVE, reason, None, None
    if played:
        reason = f"a prompt queued behind the one that was cut still played: it holds {quoted(played[0])}"
        return Outcome.FAIL, reason, 0.0, FailureKind.QUEUE_SURVIVED
    return Outcome.PASS, "none of the queued prompts played", 1.0, None


def _judge_reply(timeline: Timeline, given: Input, expect: Expect, reply: _Reply) -> _Finding:
    said = f"the reply {quoted(reply.text)}"
    if expect.moves_on and (finding := _asks_again(timeline, given, reply)):
        return finding
    missing = [phrase for phrase in expect.reply_has if not places(reply.text, phrase)]
    mentioned = [phrase for phrase in expect.reply_lacks if _is_put_forward(reply.text, phrase)]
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
    if missing and all(places(arguments, phrase) for phrase in missing):
        reason = f"{said} lacks {quoted(missing[0])}, but a tool call holds it. Fix: listen to the call"
        return Outcome.INCONCLUSIVE, reason, None, None
    if missing and not reply.whole:
        fix = "Fix: make this the last step, or raise limits.max_call_s"
        return Outcome.INCONCLUSIVE, f"{said} was not heard to its end. {fix}", None, None
    if missing:
        return Outcome.FAIL, f"{said} lacks {quoted(missing[0])}", quality, FailureKind.IGNORED_CORRECTION
    return Outcome.PASS, f"{said} takes up what the caller said", quality, None


def _asks_again(timeline: Timeline, given: Input, reply: _Reply) -> _Finding | None:
    if places(reply.text, given.text):
        return None  # It read the answer back.
    before, whole = _prompt_before(timeline, given)
    again = match(before, reply.text)
    if whole and again.found >= 0.95:
        if signals(timeline, "no_match", given.start_ms, reply.start_ms):
            reason = "the agent heard the answer but could not make it out, so was right to ask again"
            return Outcome.INCONCLUSIVE, f"{reason}. Fix: try another line", None, None
        reason = f"the agent asked again after the caller had answered: {quoted(reply.text)}"
        return Outcome.FAIL, reason, 0.0, FailureKind.ASKED_AGAIN
    if not whole and (again.found >= 0.8 or not again.said):
        reason = f"the reply may be the cut prompt again. {send(timeline, 'prompt_started events with text')}"
        return Outcome.INCONCLUSIVE, reason, None, None
    return None


def _is_put_forward(text: str, phrase: str) -> bool:
    words, size = spoken(text), len(spoken(phrase))
    return any(
        _SETS_ASIDE.isdisjoint(words[max(0, at - _NEAR_WORDS + 1) : at])
        and "not" not in words[at + size : at + size + _NEAR_WORDS - 1]
        for at in places(text, phrase)
    )


def _is_made_again(timeline: Timeline, given: Input, reply: _Reply, phrase: str) -> bool:
    """Whether the phrase comes with the very words that led up to it in the prompt."""
    before, _ = _prompt_before(timeline, given)
    words, size = spoken(before), len(spoken(phrase))
    leads = (words[at - _NEAR_WORDS : at + size] for at in places(before, phrase) if at >= _NEAR_WORDS)
    return any(places(reply.text, " ".join(lead)) for lead in leads)


def _is_confirmed(timeline: Timeline, given: Input, expect: Expect) -> bool:
    before, _ = _prompt_before(timeline, given)
    if expect.reply_lacks:
        return any(places(before, phrase) for phrase in expect.reply_lacks)
    return any(map(str.isdigit, spoken(given.text))) and not _ASKS_FOR_DIGITS.isdisjoint(spoken(before))


def _prompt_before(timeline: Timeline, given: Input) -> tuple[str, bool]:
    """The text of the prompt that the caller answered, and whether that is all of it."""
    prompts = events(timeline, PromptStarted, to_ms=given.start_ms)
    if prompts and prompts[-1].text:
        return prompts[-1].text, True
    begun = [n for n, sound in enumerate(timeline.hearing.sounds) if sound.start_ms <= given.start_ms]
    if not begun:
        return "", False
    start_ms = utterance_start_ms(timeline.hearing, timeline.endings, begun[-1])
    return recognised(timeline, start_ms, given.overlap.end_ms if given.overlap else given.start_ms), False


def _reply(timeline: Timeline, given: Input) -> _Reply | None:
    from_ms, until_ms = given.overlap.end_ms if given.overlap else given.end_ms, given.until_ms
    if not (sounds := sounds_in(timeline.hearing, from_ms, until_ms)):
        return None
    prompts = events(timeline, PromptStarted, given.start_ms, until_ms)
    quiet_ms = until_ms - sounds[-1].end_ms
    if prompts and all(prompt.text for prompt in prompts):
        ends_ms = [*(prompt.time_ms for prompt in prompts[1:]), until_ms]
        texts = [_heard_of(timeline, p, from_ms, end_ms) for p, end_ms in zip(prompts, ends_ms, strict=True)]
        text = " ".join(filter(None, texts))
    else:
        text = recognised(timeline, from_ms, until_ms)
    # Until then it may have been a filler, with the answer still to come.
    return _Reply(text, sounds[0].start_ms, sounds[-1].end_ms, quiet_ms >= TOOL_PAUSE_MS) if text else None


def _heard_of(timeline: Timeline, prompt: PromptStarted, from_ms: float, to_ms: float) -> str:
    """A prompt that was cancelled counts only as far as it can have been heard."""
    played_ms = audible_ms(timeline.hearing, max(from_ms, prompt.time_ms), to_ms)
    ends = [end for end in events(timeline, PromptEnded, prompt.time_ms) if end.id == prompt.id]
    words = (prompt.text or "").split()
    if ends and ends[0].interrupted:
        return " ".join(words[: int(played_ms / _FAST_WORD_MS)])
    # An agent that sends ahead may start its next prompt before this one plays.
    return " ".join(words) if timeline.hearing.audible_between(prompt.time_ms, FOREVER) else ""
