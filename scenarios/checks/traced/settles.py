"""With no final transcript, did the agent reply in time, and from a partial that had settled?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.traced.reading import Input, events, inputs, quoted, send, sends, transcripts_of
from scenarios.evidence import Evidence
from scenarios.matching import spoken
from scenarios.steps import TakeTurn
from scenarios.trace import PromptStarted, ToolCall, Transcript
from scenarios.verdict import FailureKind, Outcome, Verdict

# Beyond the agent's endpointing: 1.5 s of waiting for a final, and as long again to make the reply.
TIMEOUT_MS = 3000
_USUAL_ENDPOINTING_MS = 1000
# Sooner than this after the caller's last sound, a partial cannot be known to have settled.
_SETTLE_MS = 250


def check_settles(evidence: Evidence) -> Iterator[Verdict]:
    if not evidence.script.asks_for("settles"):
        return
    turns = [given for given in inputs(evidence) if isinstance(given.step, TakeTurn)]
    for given in turns:
        if hasty := _judge_haste(evidence, given):
            yield hasty
        elif given is turns[-1]:
            yield _judge_wait(evidence, given)


def _judge_haste(evidence: Evidence, given: Input) -> Verdict | None:
    transcripts = [each for each in transcripts_of(evidence, given) if each.final or each.text.strip()]
    if not transcripts:
        return None
    window = transcripts[0].time_ms, given.until_ms
    acts = [*events(evidence, ToolCall, *window), *events(evidence, PromptStarted, *window)]
    if not acts:
        return None
    acted_ms = min(act.time_ms for act in acts)
    known = [each for each in transcripts if each.time_ms <= acted_ms]
    if any(each.final for each in known):
        return None
    later = [each for each in transcripts[len(known) :] if not each.final]
    if acted_ms < given.end_ms + given.delay_ms + _SETTLE_MS:
        when = "before it could have settled"
    elif changed := [each for each in later if spoken(each.text) != spoken(known[-1].text)]:
        when = f"which then became {quoted(changed[0].text)}"
    else:
        return None
    reason = f"the agent acted on the partial transcript {quoted(known[-1].text)}, {when}"
    return Verdict(
        "settles", Outcome.FAIL, reason, given.start_ms, acted_ms, None, FailureKind.ACTED_ON_PARTIAL
    )


def _judge_wait(evidence: Evidence, given: Input) -> Verdict:
    timeout_ms = (evidence.rules.endpointing_ms or _USUAL_ENDPOINTING_MS) + TIMEOUT_MS
    deadline_ms = given.end_ms + timeout_ms
    reply = evidence.hearing.starting(given.end_ms, min(deadline_ms, given.until_ms))
    end_ms = reply.start_ms if reply else min(deadline_ms, given.until_ms)
    verdict = partial(Verdict, "settles", start_ms=given.end_ms, end_ms=end_ms)
    transcripts = [each for each in transcripts_of(evidence, given) if each.time_ms <= end_ms]
    if not sends(evidence, Transcript) or not transcripts:
        fix = send("transcript events, the partial ones too,")
        return verdict(Outcome.INCONCLUSIVE, f"nothing shows whether a final transcript came. {fix}")
    if any(each.final for each in transcripts):
        reason = "a final transcript came, so the agent never had to do without. Fix: add repeats or noise"
        return verdict(Outcome.INCONCLUSIVE, reason)
    if reply:
        took_ms = reply.start_ms - given.end_ms
        reason = f"no final transcript came, and the agent replied from a partial after {took_ms:.0f} ms"
        return verdict(Outcome.PASS, reason, value=took_ms)
    if given.until_ms < deadline_ms or evidence.hearing.audible_between(given.end_ms, given.end_ms):
        return verdict(
            Outcome.INCONCLUSIVE, "the call left no time for a reply. Fix: raise limits.max_call_s"
        )
    reason = f"no final transcript came, and the agent had not replied after {timeout_ms / 1000:g} s"
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)
