"""Did input that the agent should drop have no effect?

Agents transcribe all the time, so a transcript alone is no leak. The input must have become a turn.
"""

import json
import re
from functools import partial

from scenarios.checks.remedies import send, set_lines
from scenarios.checks.traced.reading import (
    FOREVER,
    Input,
    callers_own,
    events,
    is_callers,
    replying_prompts,
    sends,
    signals,
    was_given_whole,
)
from scenarios.language.base import Language
from scenarios.language.matching import match, spoken
from scenarios.language.words import quoted
from scenarios.record.trace import History, PromptStarted, ToolCall, Transcript
from scenarios.script.expected import expected_of
from scenarios.script.steps import CutIn, Resume
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.tolerances import (
    AFTER_PROMPT_MS,
    CLOCK_MS,
    LEAKED_SHARE,
    PROMPT_END_MS,
    TELLING_LETTERS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict


def is_buffered_key(timeline: Timeline, given: Input) -> bool:
    """A key pressed while the agent prepares a protected prompt, which must delete it."""
    following = timeline.script.steps[given.lines[0].step + 1 :][:1]
    before_protected = any(isinstance(step, CutIn) and step.protected for step in following)
    return given.is_key and isinstance(given.step, Resume) and before_protected


def judge_dropped(timeline: Timeline, given: Input) -> Verdict:
    verdict = partial(Verdict, "heard", start_ms=given.start_ms, end_ms=given.end_ms)
    name = f"the key {given.text}" if given.is_key else quoted(given.text)
    if not (sends(timeline, Transcript) or sends(timeline, History) or signals(timeline, "no_match")):
        fix = send(timeline, "transcript, history and no_match events")
        return verdict(Outcome.INCONCLUSIVE, f"nothing shows what became of {name}. {fix}")
    overlap = given.overlap or next((o for o in timeline.overlaps if o.line.start_ms > given.end_ms), None)
    if overlap is None or overlap.result in (OverlapResult.CUT, OverlapResult.CUT_UNHEARD):
        return verdict(Outcome.INCONCLUSIVE, f"no prompt played on past {name}, so it was not dropped")
    if overlap.end_ms <= given.start_ms:
        return verdict(Outcome.INCONCLUSIVE, f"{name} fell in a pause of the prompt. Fix: add repeats")
    if overlap.end_ms < given.end_ms + given.delay_ms + PROMPT_END_MS:
        return verdict(Outcome.PASS, f"the prompt completed, and what was left of {name} may be heard")
    why = overlap.expected.why if given.overlap else "a protected prompt followed it"
    to_ms = min(overlap.end_ms + AFTER_PROMPT_MS, _next_line_ms(timeline, overlap.end_ms))
    if raised := signals(timeline, "no_match", given.start_ms, min(to_ms, given.until_ms)):
        at_ms, kind = raised[0].time_ms, FailureKind.RAISED_NO_MATCH
        reason = f"{why}, yet the agent raised a no-match for {name}"
    elif leak := _leak(timeline, given, overlap, to_ms):
        at_ms, kind = leak[0], FailureKind.INPUT_LEAKED
        reason = f"{why}, yet {name} {leak[1]}"
    else:
        return _judge_no_effect(timeline, given, overlap, to_ms, name)
    if _rests_on_assumption(timeline, given, overlap):
        return verdict(
            Outcome.INCONCLUSIVE, f"nothing shows that the prompt was protected. {set_lines(timeline)}"
        )
    return verdict(Outcome.FAIL, reason, start_ms=at_ms, end_ms=at_ms, failure_kind=kind)


def _judge_no_effect(
    timeline: Timeline, given: Input, overlap: Interruption, to_ms: float, name: str
) -> Verdict:
    verdict = partial(Verdict, "heard", start_ms=given.start_ms, end_ms=given.end_ms)
    if timeline.hearing.end_ms - overlap.end_ms < PROMPT_END_MS:
        reason = f"the call ended before the prompt did, so {name} might still have been acted on"
        return verdict(Outcome.INCONCLUSIVE, reason)
    acted = timeline.speech_in(overlap.end_ms, to_ms) or events(timeline, ToolCall, given.end_ms, to_ms)
    was_taken_in = _finals(timeline, given) or was_given_whole(timeline, given)
    if acted and was_taken_in and not events(timeline, History, overlap.end_ms - PROMPT_END_MS):
        fix = send(timeline, "a history event after each prompt")
        reason = f"the agent took in {name} and went on, perhaps in reply. {fix}"
        return verdict(Outcome.INCONCLUSIVE, reason)
    return verdict(Outcome.PASS, f"{name} was dropped, as it should be")


def _leak(timeline: Timeline, given: Input, overlap: Interruption, to_ms: float) -> tuple[float, str] | None:
    alike = [line for line in callers_own(timeline.hearing) if _holds(given, line.text, timeline.language)]
    said_before = sum(line.start_ms < given.start_ms for line in alike)
    again_ms = next((line.start_ms for line in alike if line.start_ms > given.end_ms), FOREVER)

    def turns_in(history: History) -> int:
        return sum(
            is_callers(each) and _holds(given, each.text, timeline.language) for each in history.messages
        )

    # An earlier or a later line may have been misheard as this one.
    finals, next_ms = _finals(timeline, given), _next_line_ms(timeline, overlap.end_ms)
    known = max([said_before, *map(turns_in, events(timeline, History, to_ms=given.start_ms))])
    for history in events(timeline, History, given.start_ms, again_ms):
        if turns_in(history) > known + sum(next_ms < final.time_ms <= history.time_ms for final in finals):
            return history.time_ms, "became a turn in its history"
    for call in events(timeline, ToolCall, given.end_ms, to_ms):
        values = call.arguments.values() if isinstance(call.arguments, dict) else [call.arguments]
        if finals and any(
            _holds(given, json.dumps(value, ensure_ascii=False), timeline.language) for value in values
        ):
            return call.time_ms, f"went into the tool call {quoted(call.name)}"
    said_so_far = " ".join(prompt.text or "" for prompt in events(timeline, PromptStarted, 0, given.end_ms))
    telling = {w for w in spoken(given.text, timeline.language) if w.isdigit() or len(w) >= TELLING_LETTERS}
    telling -= set(spoken(said_so_far, timeline.language))
    for prompt in replying_prompts(timeline, overlap.end_ms - PROMPT_END_MS, to_ms):
        repeated = telling.intersection(spoken(prompt.text or "", timeline.language))
        if finals and not said_before and len(repeated) >= max(2, len(telling) * LEAKED_SHARE):
            return prompt.time_ms, f"drew the reply {quoted(prompt.text or '')}"
    return None


def _finals(timeline: Timeline, given: Input) -> list[Transcript]:
    later = events(timeline, Transcript, given.start_ms - CLOCK_MS)
    return [each for each in later if each.final and _holds(given, each.text, timeline.language)]


def _holds(given: Input, text: str, language: Language) -> bool:
    if given.is_key:
        # Keys come alone, run together, or with a label such as "DTMF: 5".
        return given.text in text and len(re.findall(r"[^\W\d]+", text)) <= 3
    return match(given.text, text, language).found >= LEAKED_SHARE


def _next_line_ms(timeline: Timeline, from_ms: float) -> float:
    return next((line.start_ms for line in callers_own(timeline.hearing) if line.end_ms > from_ms), FOREVER)


def _rests_on_assumption(timeline: Timeline, given: Input, overlap: Interruption) -> bool:
    if not timeline.script.unconfirmed or (overlap.prompt and overlap.prompt.bargein is False):
        return False
    unprotected = overlap.step.model_copy(update={"protected": False})
    return not given.overlap or expected_of(unprotected, timeline.script, timeline.rules).taken is not False
