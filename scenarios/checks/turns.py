"""Did the agent wait for the caller to finish, and then answer?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.openings import TIMEOUT_PROMPT_MS, asks_who_is_there, opening_words
from scenarios.checks.remedies import send
from scenarios.expected import Prompt
from scenarios.model import NO_REPLY_MS
from scenarios.recording import Said
from scenarios.timeline.endings import How
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Interruption, Timeline
from scenarios.timeline.overlaps import Fate
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

# An agent that begins sooner than this into a line may not have noticed the caller yet: the usual stop limit.
_COLLISION_MS = 800


def check_waits(timeline: Timeline) -> Iterator[Verdict]:
    parts = [line for line in timeline.hearing.lines if line.intent == "turn"]
    turns = [(parts[at - last.part], last) for at, last in enumerate(parts) if last.ends_turn and last.part]
    for first, last in turns:
        tries = [each for each, _ in turns if each.step == first.step]
        yield _judge_early(timeline.hearing, first, tries) or _judge_turn(timeline.hearing, first, last)
    for miss in timeline.missed("take-turn"):
        reason = "the agent never left the caller room to speak. Fix: test with shorter prompts"
        yield Verdict("waits", Outcome.INCONCLUSIVE, reason, miss.at_ms, miss.at_ms)


def check_replies(timeline: Timeline) -> Iterator[Verdict]:
    hearing, limit_ms = timeline.hearing, timeline.rules.limits.reply_ms
    stops = {o.line: o for o in timeline.overlaps if o.fate is Fate.CUT and o.expected.taken}
    # A key or a cough while the agent thinks starts no new turn.
    asides = [
        line
        for line in hearing.lines
        if line.intent in ("key", "sound") and timeline.script.steps[line.step].do == "resume"
    ]
    lines = [line for line in hearing.lines if line not in asides]
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.intent == "cut-in" and line in stops:
            from_ms = max(line.end_ms, stops[line].end_ms)
            owed = not hearing.starting(stops[line].end_ms, from_ms)
        elif line.intent in ("ask", "turn", "resume") and line.ends_turn:
            # Under hotword, or with barge-in off, words spoken over the agent are rightly lost.
            from_ms, owed = line.end_ms, not hearing.audible_between(line.start_ms, line.end_ms)
            owed = owed or (line.intent == "resume" and _gave_way(timeline, line))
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
            if took_ms > TIMEOUT_PROMPT_MS and _is_timeout(timeline, reply):
                if owed:
                    reason = f'the agent did not reply to "{line.text}", and only asked who was there'
                    yield verdict(
                        Outcome.FAIL, reason, end_ms=reply.start_ms, failure_kind=FailureKind.NO_REPLY
                    )
                continue
            reason = f"the agent replied after {took_ms:.0f} ms"
            if limit_ms is None or took_ms <= limit_ms:
                yield verdict(Outcome.PASS, reason, end_ms=reply.start_ms, value=took_ms)
            elif owed:
                reason, kind = f"{reason} (limit {limit_ms:g} ms)", FailureKind.REPLIED_LATE
                yield verdict(Outcome.FAIL, reason, end_ms=reply.start_ms, value=took_ms, failure_kind=kind)
        elif owed and until_ms - line.end_ms >= NO_REPLY_MS:
            reason = f'the agent did not reply to "{line.text}" within {NO_REPLY_MS / 1000:g} s'
            yield verdict(Outcome.FAIL, reason, end_ms=until_ms, failure_kind=FailureKind.NO_REPLY)


def check_replies_after_prompt(timeline: Timeline) -> Iterator[Verdict]:
    """With kill_on_barge_in false, words said over a prompt are owed a reply once it has played."""
    for overlap in timeline.overlaps:
        kept = overlap.expected.prompt is Prompt.PLAYS_ON and overlap.expected.taken
        if kept and overlap.fate is Fate.TALKED_ON and overlap.line.intent == "cut-in":
            yield _judge_deferred(timeline, overlap)


def _judge_deferred(timeline: Timeline, overlap: Interruption) -> Verdict:
    """It has no value, as the wait is the prompt's length and no latency."""
    hearing, line = timeline.hearing, overlap.line
    later_ms = (other.start_ms for other in hearing.lines if other.start_ms > line.start_ms)
    until_ms, from_ms = min(later_ms, default=hearing.end_ms), max(overlap.end_ms, line.end_ms)
    verdict = partial(Verdict, "replies", start_ms=line.end_ms, end_ms=until_ms)
    reply = hearing.starting(overlap.end_ms, until_ms)
    timed_out = reply and reply.start_ms - from_ms > TIMEOUT_PROMPT_MS and _is_timeout(timeline, reply)
    if reply and not timed_out:
        return verdict(Outcome.PASS, "the agent replied once its prompt had played", end_ms=reply.start_ms)
    playing = timeline.prompt_at(overlap.end_ms)
    if playing and playing.time_ms >= line.end_ms and not overlap.step.queued:
        return verdict(Outcome.PASS, "the agent's next prompt ran on from the one that was cut into")
    if not timed_out and until_ms - from_ms < NO_REPLY_MS - IN_FLIGHT_MS:
        return verdict(Outcome.INCONCLUSIVE, "the call moved on before a reply to the cut-in was due")
    # A reply that follows the prompt closely sounds like more of it.
    last = [
        end for sound, end in zip(hearing.sounds, timeline.endings, strict=True) if sound.end_ms <= from_ms
    ]
    # An event with no text may only mark the start of speech, and so cover both.
    same_prompt = playing and playing.text and playing is overlap.prompt
    if not (same_prompt or (last and last[-1].how is How.COMPLETE)):
        reason = (
            f"nothing shows whether a reply ran on from the prompt. {send('prompt_started events with text')}"
        )
        return verdict(Outcome.INCONCLUSIVE, reason)
    reason = f'kill_on_barge_in was false, but no reply to "{line.text}" followed the prompt'
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)


def _is_timeout(timeline: Timeline, sound: Span) -> bool:
    return asks_who_is_there(opening_words(timeline, timeline.hearing.sounds.index(sound)))


def _gave_way(timeline: Timeline, line: Said) -> bool:
    """Whether the agent cut its speech for a line that it was meant to take."""
    takes_speech = timeline.rules.bargein and timeline.rules.bargeintype == "speech"
    return takes_speech and any(
        ending.how is How.CUT and line.start_ms < ending.at_ms < line.end_ms for ending in timeline.endings
    )


def _judge_early(hearing: Hearing, first: Said, tries: list[Said]) -> Verdict | None:
    """Once may be chance. An agent that breaks in on every try ends turns in the gaps between words."""

    def breaks_in(line: Said) -> Span | None:
        collided = hearing.audible_between(line.start_ms, line.start_ms + _COLLISION_MS)
        return None if collided else hearing.starting(line.start_ms, line.end_ms)

    if len(tries) < 2 or not all(map(breaks_in, tries)) or not (sound := breaks_in(first)):
        return None
    into_ms = sound.start_ms - first.start_ms
    reason = (
        f"the agent spoke {into_ms:.0f} ms into the caller's line, and broke in on all {len(tries)} tries"
    )
    return Verdict(
        "waits", Outcome.FAIL, reason, sound.start_ms, first.end_ms, None, FailureKind.CUT_OFF_CALLER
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
