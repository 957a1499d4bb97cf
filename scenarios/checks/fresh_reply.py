"""The caller went on while the agent was thinking: was the reply dropped, or kept after a mere cough?"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from scenarios.checks.registry import check
from scenarios.checks.remedies import more_time
from scenarios.record.recording import Said
from scenarios.script.model import NO_REPLY_MS
from scenarios.timeline.model import Timeline
from scenarios.timeline.stored import Ended
from scenarios.timeline.tolerances import (
    IN_FLIGHT_MS,
    LATE_SPEECH_MS,
    LONGEST_IDLE_MS,
    UNDER_WAY_MS,
    WELL_INTO_MS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict

_ENDED_EARLY = "the call ended before the reply could be judged"
_TOO_LATE = "the reply began before the agent could hear the caller go on"


@check(
    "fresh-reply",
    "A reply that is being prepared is dropped if the caller goes on, and kept after a mere cough.",
    (FailureKind.STALE_REPLY, FailureKind.NO_REPLY),
    unit="How far into the speech a stale reply began, in ms",
)
def check_fresh_reply(timeline: Timeline) -> Iterator[Verdict]:
    hearing = timeline.hearing
    for turn, line in pairwise(hearing.lines):
        if timeline.script.steps[line.step].do != "resume" or line.intent not in ("resume", "sound"):
            continue
        if hearing.audible_between(turn.start_ms, turn.end_ms) or timeline.replies[turn].instead:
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
    if early := next(iter(timeline.speech_in(turn.end_ms, line.end_ms)), None):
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
        if into_ms - line.delay_ms < UNDER_WAY_MS + min(line.queued_ms, IN_FLIGHT_MS):
            return verdict(
                Outcome.INCONCLUSIVE, f"{_TOO_LATE}, so it was no longer thinking. Fix: add repeats"
            )
    if not timeline.replies[line].utterances:
        # The `replies` check decides whether that is a failure.
        return verdict(Outcome.INCONCLUSIVE, "no reply to the whole turn was heard. Fix: listen to the call")
    return verdict(Outcome.PASS, "the agent let the caller go on, and replied after the whole turn")


def _judge_sound(timeline: Timeline, turn: Said, line: Said) -> Verdict:
    reply = timeline.replies[line]
    verdict = partial(Verdict, "fresh-reply", start_ms=line.start_ms, end_ms=reply.until_ms)
    if timeline.hearing.starting(turn.end_ms, line.start_ms):
        return verdict(Outcome.INCONCLUSIVE, f"the reply began before the {line.text}. Fix: add repeats")
    due_ms = line.end_ms + timeline.rules.limits.stop_ms
    said = timeline.speech_in(line.start_ms, reply.until_ms)
    if kept := next((each for each in said if each.ended is not Ended.CUT or each.end_ms >= due_ms), None):
        if kept.start_ms < line.end_ms and reply.until_ms < due_ms:
            return verdict(Outcome.INCONCLUSIVE, f"{_ENDED_EARLY}. {more_time(timeline)}")
        took_ms = kept.start_ms - line.end_ms
        if kept.may_be_idle or (
            took_ms > LATE_SPEECH_MS and kept.length_ms <= LONGEST_IDLE_MS and not kept.words
        ):
            reason = (
                f"the agent spoke {took_ms:.0f} ms after a {line.text}, perhaps only to ask who was there"
            )
            return verdict(Outcome.INCONCLUSIVE, f"{reason}. Fix: listen to the call", doubtful=True)
        return verdict(Outcome.PASS, f"the reply still came after a {line.text}", end_ms=kept.start_ms)
    if reply.until_ms - turn.end_ms < NO_REPLY_MS and not reply.instead:
        return verdict(Outcome.INCONCLUSIVE, f"{_ENDED_EARLY}. {more_time(timeline)}")
    instead = ", and only asked who was there" if reply.instead else f" within {NO_REPLY_MS / 1000:g} s"
    reason = f'after a {line.text}, the agent did not reply to "{turn.text}"{instead}'
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)
