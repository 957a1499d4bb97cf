"""Did the agent wait for the caller to finish, and then answer?"""

from collections.abc import Iterator
from functools import partial

from scenarios.checks.registry import check
from scenarios.checks.remedies import more_time, send
from scenarios.language.words import quoted
from scenarios.record.recording import Said
from scenarios.script.expected import Prompt
from scenarios.script.model import NO_REPLY_MS
from scenarios.timeline.endings import EndingKind
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.replies import Reply
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Ended, Part
from scenarios.timeline.tolerances import COLLISION_MS, IN_FLIGHT_MS, WINDOW_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

_LATE_GREETING = (
    "the agent's greeting came only after the caller had begun. Fix: have it ready before the run"
)


@check(
    "waits",
    "The agent waits through a pause in the caller's turn.",
    (FailureKind.CUT_OFF_CALLER,),
    unit="How soon the agent cut in, in ms",
)
def check_waits(timeline: Timeline) -> Iterator[Verdict]:
    parts = [line for line in timeline.hearing.lines if line.intent == "turn"]
    turns = [(parts[at - last.part], last) for at, last in enumerate(parts) if last.ends_turn and last.part]
    for first, last in turns:
        tries = [each for each, _ in turns if each.step == first.step]
        during = [each for each in timeline.utterances if first.start_ms <= each.start_ms < last.end_ms]
        if during and during[0].part in (Part.IDLE_PROMPT, Part.GREETING):
            # That does not answer a part of the turn, so it is left to the `replies` check.
            reason = f"the agent's {during[0].part.replace('-', ' ')} fell in the turn. Fix: add repeats"
            yield Verdict("waits", Outcome.INCONCLUSIVE, reason, first.end_ms, last.end_ms)
        else:
            yield _judge_early(timeline.hearing, first, tries) or _judge_turn(timeline, first, last)
    for miss in timeline.missed("take-turn"):
        reason = "the agent never left the caller room to speak. Fix: test with shorter prompts"
        yield Verdict("waits", Outcome.INCONCLUSIVE, reason, miss.at_ms, miss.at_ms)


@check(
    "yields",
    "Speech that begins over the caller's turn gives way within `limits.stop_ms`.",
    (FailureKind.CUT_OFF_CALLER,),
    unit="How long it talked over the caller, in ms",
)
def check_yields(timeline: Timeline) -> Iterator[Verdict]:
    """Two may start at once, but then the agent gives way, unless speech cannot stop it."""
    limit_ms = timeline.rules.limits.stop_ms
    for line in timeline.hearing.lines if timeline.rules.speech_stops else ():
        if line.intent not in ("ask", "turn") or line.was_suppressed:
            continue
        for each in timeline.utterances:
            over_ms, prompt = (
                min(each.end_ms, line.end_ms) - each.start_ms,
                timeline.prompt_at(each.start_ms + IN_FLIGHT_MS),
            )
            if each.start_ms < line.start_ms or over_ms <= limit_ms + line.delay_ms + COLLISION_MS / 2:
                continue
            is_deaf = each.part is Part.IDLE_PROMPT and not timeline.replies[line].utterances
            if each.part is Part.GREETING or is_deaf or (prompt and prompt.bargein is False):
                continue
            into_ms = each.start_ms - line.start_ms
            reason = (
                f"the agent began {into_ms:.0f} ms into the caller's turn, and overlapped {over_ms:.0f} ms"
            )
            kind = FailureKind.CUT_OFF_CALLER
            yield Verdict(
                "yields", Outcome.FAIL, reason, each.start_ms, each.start_ms + over_ms, over_ms, kind
            )


@check(
    "replies",
    "Each turn is answered within `limits.reply_ms`. An idle prompt is no answer, nor is a filler alone.",
    (FailureKind.REPLIED_LATE, FailureKind.NO_REPLY),
    unit="Time to the reply, in ms",
)
def check_replies(timeline: Timeline) -> Iterator[Verdict]:
    overlaps = {overlap.line: overlap for overlap in timeline.overlaps}
    for line, reply in timeline.replies.items():
        overlap = overlaps.get(line)
        if overlap is None:
            is_turn = line.intent in ("ask", "turn", "resume") and line.ends_turn
        elif line.intent != "cut-in" or not overlap.expected.taken:
            continue
        elif overlap.expected.prompt is Prompt.PLAYS_ON and overlap.result is OverlapResult.TALKED_ON:
            yield _judge_deferred(timeline, overlap)
            continue
        else:
            is_turn = overlap.result is OverlapResult.CUT or reply.owed
        if is_turn and (verdict := _judge_reply(reply, timeline)):
            yield verdict


def _judge_reply(reply: Reply, timeline: Timeline) -> Verdict | None:
    line, limit_ms, took_ms = reply.line, timeline.rules.limits.reply_ms, reply.took_ms
    verdict = partial(Verdict, "replies", start_ms=line.end_ms, end_ms=reply.until_ms)
    instead = {each.part for each in reply.instead}
    if Part.GREETING in instead and timeline.profile.answers is not False:
        return verdict(Outcome.INCONCLUSIVE, _LATE_GREETING, doubtful=True)
    if reply.talked_through or Part.REST in instead:
        return None
    if took_ms is None or took_ms > NO_REPLY_MS:
        return _judge_silence(reply, timeline, line.end_ms) if reply.owed else None
    first = reply.utterances[0]
    if first.may_be_idle:
        reason = "what the agent said may have been its idle prompt, and no reply. Fix: add repeats"
        return verdict(Outcome.INCONCLUSIVE, reason, doubtful=True)
    is_bare = all(each.part is Part.FILLER and each.ended is not Ended.CUT for each in reply.utterances)
    if (
        is_bare
        and reply.owed
        and (unanswered := _judge_silence(reply, timeline, reply.utterances[-1].end_ms))
    ):
        return unanswered
    reason = f"the agent replied after {took_ms:.0f} ms"
    verdict = partial(verdict, end_ms=first.start_ms, value=took_ms)
    if limit_ms is None or took_ms <= limit_ms:
        return verdict(Outcome.PASS, reason)
    reason, kind = f"{reason} (limit {limit_ms:g} ms)", FailureKind.REPLIED_LATE
    return verdict(Outcome.FAIL, reason, failure_kind=kind) if reply.owed else None


def _judge_silence(reply: Reply, timeline: Timeline, since_ms: float) -> Verdict | None:
    """For a reply that is owed and has not come. None if the caller went on by design."""
    line, unanswered = reply.line, f'the agent did not reply to "{reply.line.text}"'
    verdict = partial(Verdict, "replies", start_ms=line.end_ms, end_ms=reply.until_ms)
    idle = (each for each in reply.instead if each.part is Part.IDLE_PROMPT)
    if prompt := next((each for each in idle if each.start_ms > line.start_ms + COLLISION_MS), None):
        said = quoted(prompt.words) if prompt.words else "its idle prompt"
        reason = f"{unanswered}, and only said {said}: {prompt.part_rule.told}"
        kind, end_ms = FailureKind.NO_REPLY, max(prompt.start_ms, line.end_ms)
        return verdict(Outcome.FAIL, reason, end_ms=end_ms, failure_kind=kind, rule=prompt.part_rule)
    if reply.until_ms - since_ms >= NO_REPLY_MS - WINDOW_MS:
        but = "" if since_ms == line.end_ms else " of its filler"
        reason = f"{unanswered} within {NO_REPLY_MS / 1000:g} s{but}"
        return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)
    if reply.until_ms < timeline.hearing.end_ms:
        return None
    reason = f"the call ended before the agent had answered. {more_time(timeline)}"
    return verdict(Outcome.INCONCLUSIVE, reason, doubtful=True)


def _judge_deferred(timeline: Timeline, overlap: Interruption) -> Verdict:
    """With kill_on_barge_in false, a reply is owed once the prompt has played. That wait is no latency."""
    hearing, line, reply = timeline.hearing, overlap.line, timeline.replies[overlap.line]
    until_ms, from_ms, timed_out = reply.until_ms, reply.from_ms, bool(reply.instead)
    verdict = partial(Verdict, "replies", start_ms=line.end_ms, end_ms=until_ms)
    if reply.start_ms is not None:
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
    if not (same_prompt or (last and last[-1].kind is EndingKind.COMPLETE)):
        fix = send(timeline, "prompt_started events with text")
        reason = f"nothing shows whether a reply ran on from the prompt. {fix}"
        return verdict(Outcome.INCONCLUSIVE, reason)
    reason = f'kill_on_barge_in was false, but no reply to "{line.text}" followed the prompt'
    return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.NO_REPLY)


def _judge_early(hearing: Hearing, first: Said, tries: list[Said]) -> Verdict | None:
    """Once may be chance. An agent that breaks in on every try ends turns in the gaps between words."""

    def breaks_in(line: Said) -> Span | None:
        collided = hearing.audible_between(line.start_ms, line.start_ms + COLLISION_MS)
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


def _judge_turn(timeline: Timeline, first: Said, last: Said) -> Verdict:
    hearing = timeline.hearing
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
        return verdict(Outcome.INCONCLUSIVE, f"the call ended mid-sentence. {more_time(timeline)}")
    return verdict(Outcome.PASS, "the agent waited for the caller to finish")
