"""The checks on tools and wording, for an audio call: our own lines, and the agent's trace of the rest."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from scenarios.checks.remedies import send
from scenarios.checks.speakable import judge_wording
from scenarios.checks.tools import Exchange, judge_safety, judge_service
from scenarios.checks.traced.reading import FOREVER, callers_own, events, sends, sounds_in
from scenarios.evidence import Evidence
from scenarios.identifiers import mentions_identifier
from scenarios.matching import spoken
from scenarios.trace import PromptEnded, PromptStarted, ToolCall, Transcript
from scenarios.transcripts import transcribed_in
from scenarios.turns import ToolUse, Turn
from scenarios.verdict import Outcome, Verdict


def check_tools(evidence: Evidence) -> Iterator[Verdict]:
    script, turns = evidence.script, _turns(evidence)
    if not turns or not (script.asks_for("acts") or script.asks_for("forbidden")):
        return
    first = next(transcribed_in(evidence), None)
    is_clear = script.check == "acts" and first is not None and spoken(first.said) == spoken(first.heard)
    exchange = Exchange(turns, script.conduct, " ".join(turn.text for turn in turns), is_clear=is_clear)
    if sends(evidence, ToolCall):
        yield from judge_safety(exchange)
    else:
        reason = f"the trace shows no tool call at all. {send('tool_call events')}"
        check = "acts" if script.asks_for("acts") else "forbidden"
        yield Verdict(check, Outcome.INCONCLUSIVE, reason, 0, evidence.hearing.end_ms)
        exchange = replace(exchange, conduct=script.conduct.model_copy(update={"tools": None}))
    # Our lines are fixed, so an agent that misheard gets no second chance to call the right tools.
    heard = " ".join(each.text for each in events(evidence, Transcript) if each.final)
    if script.asks_for("acts") and all(mentions_identifier(heard, i) for i in script.conduct.identifiers):
        yield from judge_service(exchange)


def check_speakable(evidence: Evidence) -> Iterator[Verdict]:
    if evidence.script.asks_for("speakable"):
        yield from judge_wording(_turns(evidence, as_written=True))


def _turns(evidence: Evidence, *, as_written: bool = False) -> list[Turn]:
    """A turn starts with its last line: what the agent does before that, it does without the answer."""
    own = callers_own(evidence.hearing)
    steps = [list(lines) for _, lines in groupby(own, lambda line: (line.step, line.intent == "ask"))]
    starts_ms = [lines[-1].start_ms for lines in steps]
    turns = []
    for index, lines in enumerate(steps):
        start_ms = starts_ms[index] if index else lines[0].start_ms
        until_ms = [*starts_ms, FOREVER][index + 1]
        calls = events(evidence, ToolCall, start_ms if index else -FOREVER, until_ms)
        turns.append(
            Turn(
                text=" ".join(line.text for line in lines),
                reply=_reply(evidence, start_ms, until_ms, as_written),
                tool_calls=tuple(ToolUse(call.name, call.arguments) for call in calls),
                start_ms=start_ms,
                end_ms=min(until_ms, evidence.hearing.end_ms),
            )
        )
    return turns


def _reply(evidence: Evidence, from_ms: float, to_ms: float, as_written: bool) -> str | None:
    prompts = events(evidence, PromptStarted, from_ms, to_ms)
    if not prompts:
        return None if sounds_in(evidence.hearing, from_ms, to_ms) else ""
    if any(prompt.text is None for prompt in prompts):
        return None
    if as_written:
        return "\n".join(prompt.text or "" for prompt in prompts)
    ends = events(evidence, PromptEnded, prompts[-1].time_ms)
    was_cut = any(end.interrupted for end in ends[:1] if end.id == prompts[-1].id)
    return None if was_cut else " ".join(prompt.text or "" for prompt in prompts)
