"""Did the agent wait for the caller to finish, and then answer?"""

from collections.abc import Iterator
from functools import partial

from scenarios.endings import How
from scenarios.evidence import Evidence
from scenarios.hearing import Hearing
from scenarios.model import NO_REPLY_MS
from scenarios.overlap import Fate
from scenarios.recording import Said
from scenarios.verdict import FailureKind, Outcome, Verdict


def check_waits(evidence: Evidence) -> Iterator[Verdict]:
    parts = [line for line in evidence.hearing.lines if line.intent == "turn"]
    for index, last in enumerate(parts):
        if last.ends_turn and last.part:
            yield _judge_turn(evidence.hearing, parts[index - last.part], last)
    for miss in evidence.missed("take-turn"):
        reason = "the agent never left the caller room to speak. Fix: test with shorter prompts"
        yield Verdict("waits", Outcome.INCONCLUSIVE, reason, miss.at_ms, miss.at_ms)


def check_replies(evidence: Evidence) -> Iterator[Verdict]:
    hearing, limit_ms = evidence.hearing, evidence.rules.limits.reply_ms
    stops = {o.line: o for o in evidence.overlaps if o.fate is Fate.CUT and o.expected.taken}
    # A key or a cough while the agent thinks starts no new turn.
    asides = [
        line
        for line in hearing.lines
        if line.intent in ("key", "sound") and evidence.script.steps[line.step].do == "resume"
    ]
    lines = [line for line in hearing.lines if line not in asides]
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.intent == "cut-in" and line in stops:
            from_ms = max(line.end_ms, stops[line].end_ms)
            owed = not hearing.starting(stops[line].end_ms, from_ms)
        elif line.intent in ("ask", "turn", "resume") and line.ends_turn:
            # Under hotword, or with barge-in off, words spoken over the agent are rightly lost.
            from_ms, owed = line.end_ms, not hearing.audible_between(line.start_ms, line.end_ms)
            owed = owed or (line.intent == "resume" and _gave_way(evidence, line))
        else:
            continue
        if hearing.audible_between(from_ms, from_ms):
            continue
        until_ms = following.start_ms if following else hearing.end_ms
        if any(line.end_ms <= aside.start_ms < until_ms for aside in asides):
            owed = False  # It may rightly hold the reply up; `fresh-reply` judges a cough.
        verdict = partial(Verdict, "replies", start_ms=line.end_ms)
        if reply := hearing.starting(from_ms, min(until_ms, line.end_ms + NO_REPLY_MS)):
            took_ms = reply.start_ms - line.end_ms
            reason = f"the agent replied after {took_ms:.0f} ms"
            if limit_ms is None or took_ms <= limit_ms:
                yield verdict(Outcome.PASS, reason, end_ms=reply.start_ms, value=took_ms)
            elif owed:
                reason, kind = f"{reason} (limit {limit_ms:g} ms)", FailureKind.REPLIED_LATE
                yield verdict(Outcome.FAIL, reason, end_ms=reply.start_ms, value=took_ms, failure_kind=kind)
        elif owed and until_ms - line.end_ms >= NO_REPLY_MS:
            reason = f'the agent did not reply to "{line.text}" within {NO_REPLY_MS / 1000:g} s'
            yield verdict(Outcome.FAIL, reason, end_ms=until_ms, failure_kind=FailureKind.NO_REPLY)


def _gave_way(evidence: Evidence, line: Said) -> bool:
    """Whether the agent cut its speech for a line that it was meant to take."""
    takes_speech = evidence.rules.bargein and evidence.rules.bargeintype == "speech"
    return takes_speech and any(
        ending.how is How.CUT and line.start_ms < ending.at_ms < line.end_ms for ending in evidence.endings
    )


def _judge_turn(hearing: Hearing, first: Said, last: Said) -> Verdict:
    verdict = partial(Verdict, "waits", start_ms=first.end_ms, end_ms=last.end_ms)
    if hearing.audible_between(first.start_ms, first.end_ms):
        reason = (
            "the agent began to speak before the caller paused, so the pause was not tested. Fix: add repeats"
        )
        return verdict(Outcome.INCONCLUSIVE, reason)
    if sound := hearing.starting(first.end_ms, last.end_ms):
        after_ms = sound.start_ms - first.end_ms
        reason = f"the agent spoke {after_ms:.0f} ms after the caller paused, before the caller had finished"
        return verdict(Outcome.FAIL, reason, value=after_ms, failure_kind=FailureKind.CUT_OFF_CALLER)
    if last.end_ms > hearing.end_ms:
        return verdict(Outcome.INCONCLUSIVE, "the call ended mid-sentence. Fix: raise limits.max_call_s")
    return verdict(Outcome.PASS, "the agent waited for the caller to finish")
