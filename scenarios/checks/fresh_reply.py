"""The caller went on while the agent was thinking: was the reply dropped, or kept after a mere cough?"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from scenarios.checks.openings import TIMEOUT_PROMPT_MS
from scenarios.model import NO_REPLY_MS
from scenarios.recording import Said
from scenarios.timeline.endings import How
from scenarios.timeline.model import Timeline
from scenarios.verdict import FailureKind, Outcome, Verdict

# Until then the agent may not yet have known the sound for speech.
WELL_INTO_MS = 500
_ENDED_EARLY = "the call ended before the reply could be judged. Fix: raise limits.max_call_s"
_TOO_LATE = "the reply began before the agent could hear the caller go on"


def check_fresh_reply(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    for turn, line in pairwise(hearing.lines):
        if timeline.script.steps[line.step].do != "resume" or line.intent not in ("resume", "sound"):
            continue
        if hearing.audible_between(turn.start_ms, turn.end_ms):
            reason = "the agent spoke during the caller's turn, so it had no time to think. Fix: add repeats"
            yield Verdict("fresh-reply", Outcome.INCONCLUSIVE, reason, line.start_ms, line.end_ms)
        else:
            yield (_judge_speech if line.intent == "resume" else _judge_sound)(timeline, turn, line)
    for miss in timeline.missed("resume"):
        reason = "the agent left no time between the caller's turn and its reply. Fix: add repeats"
        yield Verdict("fresh-reply", Outcome.INCONCLUSIVE, reason, miss.at_ms, miss.at_ms)


def _judge_speech(timeline: Timeline, turn: Said, line: Said) -> Verdict:
    hearing, rules = timeline.hearing, timeline.rules
    verdict = partial(Verdict, "fresh-reply", start_ms=line.start_ms, end_ms=line.end_ms)
    stale = partial(verdict, Outcome.FAIL, failure_kind=FailureKind.STALE_REPLY)
    if early := hearing.starting(turn.end_ms, line.end_ms):
        into_ms = early.start_ms - line.start_ms
        if into_ms - line.delay_ms > WELL_INTO_MS:
            reason = f"the agent began its reply {into_ms:.0f} ms after the caller had gone on speaking"
            return stale(reason, value=into_ms)
        prompt = timeline.prompt_at(max(early.start_ms, line.start_ms))
        if not rules.speech_stops or (prompt and prompt.bargein is False):
            return verdict(Outcome.INCONCLUSIVE, f"{_TOO_LATE}, and speech may not stop it. Fix: add repeats")
        due_ms = max(early.start_ms, line.start_ms) + rules.limits.stop_ms
        if due_ms >= line.end_ms:
            return verdict(Outcome.INCONCLUSIVE, f"{_TOO_LATE}. Fix: give the resume step a longer line")
        if hearing.audible_between(due_ms, line.end_ms):
            reason = "the reply to the first part of the turn played on over the rest of it"
            return stale(reason, value=into_ms)
    if not hearing.starting(line.end_ms, _until_ms(timeline, line)):
        # Whether that is a failure is for `replies` to say.
        return verdict(Outcome.INCONCLUSIVE, "no reply to the whole turn was heard. Fix: listen to the call")
    return verdict(Outcome.PASS, "the agent let the caller go on, and replied after the whole turn")


def _judge_sound(timeline: Timeline, turn: Said, line: Said) -> Verdict:
    hearing, until_ms = timeline.hearing, _until_ms(timeline, line)
    verdict = partial(Verdict, "fresh-reply", start_ms=line.start_ms, end_ms=until_ms)
    if hearing.starting(turn.end_ms, line.start_ms):
        return verdict(Outcome.INCONCLUSIVE, f"the reply began before the {line.text}. Fix: add repeats")
    due_ms = line.end_ms + timeline.rules.limits.stop_ms
    kept = (
        sound
        for sound, ending in zip(hearing.sounds, timeline.endings, strict=True)
        if line.start_ms <= sound.start_ms < until_ms
        and not (ending.how is How.CUT and ending.at_ms < due_ms)
    )
    if reply := next(kept, None):
        if reply.start_ms < line.end_ms and until_ms < due_ms:
            return verdict(Outcome.INCONCLUSIVE, _ENDED_EARLY)
        took_ms = reply.start_ms - line.end_ms
        if took_ms <= TIMEOUT_PROMPT_MS:
            return verdict(Outcome.PASS, f"the reply still came after a {line.text}", end_ms=reply.start_ms)
        reason = f"the agent spoke {took_ms:.0f} ms after a {line.text}, perhaps only to ask who was there"
        return verdict(Outcome.INCONCLUSIVE, f"{reason}. Fix: listen to the call")
    if until_ms - turn.end_ms < NO_REPLY_MS:
        return verdict(Outcome.INCONCLUSIVE, _ENDED_EARLY)
    reason = f'after a {line.text}, the agent did not reply to "{turn.text}" within {NO_REPLY_MS / 1000:g} s'
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)


def _until_ms(timeline: Timeline, line: Said) -> float:
    later_ms = (other.start_ms for other in timeline.hearing.lines if other.start_ms > line.start_ms)
    return min(later_ms, default=timeline.hearing.end_ms)
