"""Does the agent remember its prompt as the caller heard it?"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile

from scenarios.checks.registry import check
from scenarios.checks.remedies import more_time, send, why_no_words
from scenarios.checks.traced.reading import (
    Finding,
    Input,
    callers_own,
    events,
    inputs,
    is_agents,
    is_callers,
    transcripts_of,
    unknown,
)
from scenarios.language.base import Language
from scenarios.language.matching import letters, match, spoken
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.trace import History, Message, PromptStarted
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import (
    CLOCK_MS,
    FASTEST_PACE,
    IN_FLIGHT_MS,
    MARGIN_WORDS,
    PACE_SPREAD,
    SLOWEST_PACE,
    UNDERRUN_MS,
    WHOLE_RECOGNISED_SHARE,
    WHOLE_TEXT_SHARE,
    WORD_LETTERS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict

_MARK_LETTERS = 40
_CUT_MARK = re.compile(
    r"(\.\.\.|[\u2026\u2013\u2014-]|[\[(<][^\[(<]*(interrupt|cut)[^\[(<]*[\])>])\s*$", re.I
)


@check(
    "history",
    "The agent remembers a prompt as the caller heard it.",
    (FailureKind.KEPT_UNHEARD_WORDS, FailureKind.HISTORY_WRONG),
    needs="trace",
    reads_words=True,
)
def check_history(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("history"):
        return
    for given in inputs(timeline):
        if overlap := given.overlap:
            try:
                outcome, reason, kind = _judge(timeline, given, overlap)
            except RecognitionError as error:
                outcome, reason, kind = unknown(why_no_words(timeline, error))
            yield Verdict("history", outcome, reason, overlap.end_ms, overlap.end_ms, None, kind)


def _wrong(reason: str) -> Finding:
    return Outcome.FAIL, reason, FailureKind.HISTORY_WRONG


def _judge(timeline: Timeline, given: Input, overlap: Interruption) -> Finding:
    histories = events(timeline, History, max(given.start_ms, overlap.end_ms - IN_FLIGHT_MS))
    if not histories:
        fix = send(timeline, "a history event after each prompt and each turn of the caller's")
        return unknown(f"nothing shows what the agent remembers of its prompt. {fix}")
    if overlap.result is OverlapResult.TALKED_ON:
        return _judge_whole(timeline, given, overlap, histories)
    if overlap.result is not OverlapResult.CUT:
        return unknown("nothing shows that the prompt was cut short. Fix: add repeats")
    # An agent may trim its history only once it has the caller's turn.
    texts = [given.text, *(each.text for each in transcripts_of(timeline, given) if each.final)]
    settled = [each for each in histories if each.time_ms >= given.end_ms]
    for history in reversed([each for each in settled if each.time_ms < given.until_ms] or settled[:1]):
        messages = [each for each in history.messages if is_callers(each) or is_agents(each)]
        turns = [n for n, each in enumerate(messages) if is_callers(each)]
        ours = [n for n in turns if _is_one_of(messages[n].text, texts, timeline.language)]
        if ours and ours[-1] == turns[-1]:
            first = ours[-1]
            while first - 1 in ours and _is_part(messages[first].text, given.text, timeline.language):
                first -= 1
            return _judge_cut(timeline, overlap, messages[:first])
    return unknown(
        f"no history holds the caller's interruption. {send(timeline, 'a history event after each turn')}"
    )


def _is_one_of(text: str, texts: Sequence[str], language: Language) -> bool:
    return any(text == other or match(other, text, language).alike for other in texts)


def _is_part(text: str, line: str, language: Language) -> bool:
    return len(spoken(text, language)) < len(spoken(line, language))


def _judge_cut(timeline: Timeline, overlap: Interruption, before: Sequence[Message]) -> Finding:
    kept = [each for each in takewhile(is_agents, reversed(before)) if spoken(each.text, timeline.language)][
        ::-1
    ]
    from_ms = _turn_start_ms(timeline, overlap)
    policy = timeline.script.policy.cut_turn
    earlier = events(timeline, PromptStarted, to_ms=overlap.line.start_ms)[:-1]
    text = " ".join(each.text for each in kept)
    # A filler before the prompt may be kept or not.
    fewest, _ = _letters_heard(timeline, _prompt_start_ms(timeline, overlap, from_ms), overlap.end_ms)
    _, most = _letters_heard(timeline, from_ms, overlap.end_ms)
    margin = MARGIN_WORDS * WORD_LETTERS
    if not kept or (
        any(_opens(each, kept[-1]) for each in earlier)
        and not _is_marked(kept[-1])
        and not _opens(overlap.prompt, kept[-1])
    ):
        if policy == "keep-heard" and fewest > margin:
            return _wrong("the agent dropped the cut turn from its history, though its policy is keep-heard")
        return Outcome.PASS, "the agent dropped the cut turn from its history", None
    # What it said before this turn, with no turn of the caller's in between, was heard too.
    while len(kept) > 1 and any(
        _opens(each, kept[0]) for each in events(timeline, PromptStarted, to_ms=from_ms)
    ):
        kept.pop(0)
    words = spoken(" ".join(map(_unmarked, kept)), timeline.language)
    if letters(words) > most + margin:
        reason = f"the agent's history holds words that the caller never heard: {quoted(text[-70:])}"
        return Outcome.FAIL, reason, FailureKind.KEPT_UNHEARD_WORDS
    if policy == "drop":
        return _wrong(
            f"the agent kept {quoted(text)} in its history, though its policy is to drop a cut turn"
        )
    if letters(words) < fewest - margin:
        return _wrong(f"the caller heard more than the {quoted(text)} that is in the agent's history")
    prompts = [*events(timeline, PromptStarted, from_ms, overlap.end_ms), overlap.prompt]
    texts = dict.fromkeys(each.text or "" for each in prompts if each)
    if (
        overlap.prompt
        and overlap.prompt.text
        and not match(" ".join(texts), " ".join(words), timeline.language).alike
    ):
        return _wrong(f"the agent's history holds {quoted(text)}, which is not the prompt that was cut")
    if not _is_marked(kept[-1]):
        if kept[-1].interrupted is None:
            reason = f"the agent's history holds {quoted(text)}, as heard. Its trace cannot show a mark"
            return Outcome.PASS, reason, None
        return _wrong(f"the agent's history holds {quoted(text)} as if it were complete, not as interrupted")
    return Outcome.PASS, f"the agent's history holds {quoted(text)}, marked as cut", None


def _judge_whole(
    timeline: Timeline, given: Input, overlap: Interruption, histories: Sequence[History]
) -> Finding:
    if timeline.hearing.end_ms - overlap.end_ms < IN_FLIGHT_MS:
        return unknown(f"the call ended before the prompt did. {more_time(timeline)}")
    prompt = overlap.prompt
    if prompt and prompt.text and not timeline.words.is_partial(Span(prompt.time_ms, overlap.end_ms)):
        text, share = prompt.text, WHOLE_TEXT_SHARE
    else:
        text, share = timeline.words.recognised(Span(given.start_ms, overlap.end_ms)), WHOLE_RECOGNISED_SHARE
    for history in histories:
        whole = " ".join(
            each.text for each in history.messages[-8:] if is_agents(each) and not each.interrupted
        )
        if match(text, whole, timeline.language).found >= share:
            return Outcome.PASS, "the prompt played to its end, and the agent's history holds it all", None
    if histories[-1].time_ms < overlap.end_ms - CLOCK_MS:
        return unknown(
            f"no history follows the prompt's end. {send(timeline, 'a history event after each prompt')}"
        )
    return _wrong(f"the caller heard all of {quoted(text)}, but the agent's history does not hold it whole")


def _is_marked(message: Message) -> bool:
    return bool(message.interrupted) or _unmarked(message) != message.text


def _unmarked(message: Message) -> str:
    return message.text[:-_MARK_LETTERS] + _CUT_MARK.sub("", message.text[-_MARK_LETTERS:])


def _opens(prompt: PromptStarted | None, message: Message) -> bool:
    """The trace may give only the start of a prompt's text."""
    return bool(prompt and prompt.text and message.text.startswith(prompt.text))


def _turn_start_ms(timeline: Timeline, overlap: Interruption) -> float:
    """The end of the caller's last turn, or of the prompt that it cut."""
    others = {each.line: each for each in timeline.overlaps}
    for line in reversed(callers_own(timeline.hearing)):
        if line.start_ms < overlap.line.start_ms and (line.step != overlap.line.step or line.intent == "ask"):
            if line not in others:
                return line.end_ms
            if others[line].result is OverlapResult.CUT:
                return others[line].end_ms
    return 0


def _prompt_start_ms(timeline: Timeline, overlap: Interruption, from_ms: float) -> float:
    """By the trace, or else after the last pause that may have been for a tool."""
    if overlap.prompt:
        return max(from_ms, overlap.prompt.time_ms)
    sounds = timeline.hearing.sounds_in(from_ms, overlap.end_ms)
    anew = (after for before, after in pairwise(sounds) if after.start_ms - before.end_ms >= UNDERRUN_MS)
    return max((sound.start_ms for sound in anew), default=from_ms)


def _letters_heard(timeline: Timeline, from_ms: float, to_ms: float) -> tuple[float, float]:
    """Bounds on how much was said in this time: by the agent's own pace, by recognition, or by any pace."""
    heard_s = timeline.hearing.audible_ms(from_ms, to_ms) / 1000
    if pace := timeline.words.pace:
        return heard_s * pace * (1 - PACE_SPREAD), heard_s * pace * (1 + PACE_SPREAD)
    with suppress(RecognitionError):
        count = letters(spoken(timeline.words.recognised(Span(from_ms, to_ms)), timeline.language))
        if heard_s * SLOWEST_PACE <= count <= heard_s * FASTEST_PACE:
            return count, count
    return heard_s * SLOWEST_PACE, heard_s * FASTEST_PACE
