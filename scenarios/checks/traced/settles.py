"""With no final transcript, did the agent reply in time, and from a partial that had settled?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.registry import check
from scenarios.checks.remedies import more_time, send
from scenarios.checks.traced.reading import (
    FOREVER,
    Input,
    events,
    inputs,
    replying_prompts,
    signals,
    transcripts_of,
)
from scenarios.language.matching import spoken
from scenarios.language.words import quoted
from scenarios.record.trace import State, ToolCall
from scenarios.script.steps import TakeTurn
from scenarios.timeline.model import Timeline
from scenarios.timeline.tolerances import FINAL_WAIT_MS, SETTLE_MS, THINKING_MS, USUAL_ENDPOINTING_MS
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "settles",
    "With no final transcript, the agent replies in time, and from a partial that has settled.",
    (FailureKind.ACTED_ON_PARTIAL, FailureKind.NO_REPLY),
    unit="Time to the reply, in ms",
    needs="trace",
    reads_words=True,
)
def check_settles(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("settles"):
        return
    turns = [given for given in inputs(timeline) if isinstance(given.step, TakeTurn)]
    for given in turns:
        if hasty := _judge_haste(timeline, given):
            yield hasty
        elif given is turns[-1]:
            yield _judge_wait(timeline, given)


def _judge_haste(timeline: Timeline, given: Input) -> Verdict | None:
    transcripts = [each for each in transcripts_of(timeline, given) if each.final or each.text.strip()]
    if not transcripts:
        return None
    window = transcripts[0].time_ms, given.until_ms
    acts = [*events(timeline, ToolCall, *window), *replying_prompts(timeline, *window)]
    if not acts:
        return None
    acted_ms = min(act.time_ms for act in acts)
    known = [each for each in transcripts if each.time_ms <= acted_ms]
    if any(each.final for each in known):
        return None
    # Once the reply plays, a partial may be its echo.
    reply = next(iter(given.reply.utterances), None)
    to_ms = reply.start_ms if reply else given.until_ms
    later = [each for each in transcripts[len(known) :] if not each.final and each.time_ms <= to_ms]
    if acted_ms < given.end_ms + given.delay_ms + SETTLE_MS:
        when = "before it could have settled"
    elif changed := [
        each
        for each in later
        if spoken(each.text, timeline.language) != spoken(known[-1].text, timeline.language)
    ]:
        when = f"which then became {quoted(changed[0].text)}"
    else:
        return None
    reason = f"the agent acted on the partial transcript {quoted(known[-1].text)}, {when}"
    return Verdict(
        "settles", Outcome.FAIL, reason, given.start_ms, acted_ms, None, FailureKind.ACTED_ON_PARTIAL
    )


def _judge_wait(timeline: Timeline, given: Input) -> Verdict:
    """An agent that reports when it starts to think is held to that moment, however slow its tools are."""
    hearing, from_ms = timeline.hearing, given.end_ms + given.delay_ms
    thoughts = [each for each in events(timeline, State) if each.state == "thinking"]
    timeout_ms = (timeline.rules.endpointing_ms or USUAL_ENDPOINTING_MS) + FINAL_WAIT_MS
    timeout_ms += 0 if thoughts else THINKING_MS
    deadline_ms = from_ms + timeout_ms
    reply = next(iter(given.reply.utterances), None)
    acts = [*thoughts, *events(timeline, ToolCall)]
    acts_ms = [act.time_ms for act in acts if given.start_ms <= act.time_ms]
    acted_ms = min([*acts_ms, reply.start_ms if reply else FOREVER])
    end_ms = min(deadline_ms, given.until_ms) if acted_ms > deadline_ms else max(acted_ms, given.end_ms)
    verdict = partial(Verdict, "settles", start_ms=given.end_ms, end_ms=end_ms)
    heard_by_ms = reply.start_ms if reply and acted_ms <= deadline_ms else end_ms
    transcripts = [each for each in transcripts_of(timeline, given) if each.time_ms <= heard_by_ms]
    if not transcripts:
        fix = send(timeline, "transcript events, the partial ones too,")
        return verdict(Outcome.INCONCLUSIVE, f"nothing shows whether a final transcript came. {fix}")
    if any(each.final for each in transcripts):
        reason = "a final transcript came, so the agent never had to do without. Fix: add repeats or noise"
        return verdict(Outcome.INCONCLUSIVE, reason)
    if signals(timeline, "no_match", given.start_ms, heard_by_ms + 1):
        reason = "the recogniser ended on a no-match, so the agent never had to do without. Fix: add repeats"
        return verdict(Outcome.INCONCLUSIVE, reason)
    if acted_ms <= deadline_ms:
        if not reply:  # The `replies` check decides whether that is a failure.
            return verdict(Outcome.INCONCLUSIVE, "no reply was heard. Fix: listen to the call")
        took_ms = reply.start_ms - given.end_ms
        reason = f"no final transcript came, and the agent replied from a partial after {took_ms:.0f} ms"
        return verdict(Outcome.PASS, reason, end_ms=reply.start_ms, value=took_ms)
    if given.until_ms < deadline_ms or hearing.audible_between(given.end_ms, given.end_ms):
        return verdict(Outcome.INCONCLUSIVE, f"the call left no time for a reply. {more_time(timeline)}")
    if thoughts and reply and not acts_ms and timeline.trace[-1].time_ms < deadline_ms:
        return verdict(
            Outcome.INCONCLUSIVE, f"the trace ends first. {send(timeline, 'each event as it happens')}"
        )
    reason = (
        f"no final transcript came, and the agent was still waiting for one after {timeout_ms / 1000:g} s"
    )
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)
