"""While the caller was silent, did the agent finish what it was saying, and leave it at that?"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from scenarios.checks.registry import check
from scenarios.checks.remedies import longer_prompt
from scenarios.language.words import quoted
from scenarios.script.model import LONG_PROMPT_MS, LONGEST_LISTEN_MS, TOOL_PAUSE_MS
from scenarios.script.steps import CutIn, Listen
from scenarios.timeline.endings import Ending, EndingKind, judge_endings, utterance_start_ms
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Ended, Part, Utterance
from scenarios.timeline.tolerances import (
    EARLY_IDLE_MS,
    LATEST_STOP_MS,
    LONGEST_FILLER_MS,
    MIN_OVERLAP_MS,
    QUIET_MARGIN_MS,
    REACTION_MS,
    SOONEST_IDLE_MS,
    STOPPED_MS,
    UNDERRUN_MS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "completes",
    "While the caller is silent, the agent finishes what it is saying.",
    (FailureKind.SELF_INTERRUPTED,),
    unit="How long the prompt played, in ms",
    real_calls=True,
)
def check_completes(timeline: Timeline) -> Iterator[Verdict]:
    """Any call can fail this; only one that listened to a long prompt can pass it."""
    if not timeline.route.scripted:
        yield from _judge_unscripted(timeline)
    elif cut := next(_own_cuts(timeline), None):
        start_ms, ending = cut
        into_ms = ending.at_ms - start_ms
        assert ending.rule is not None
        reason = f"the agent broke off {into_ms:.0f} ms into a prompt while the caller was silent"
        reason = f"{reason}: {ending.rule.told}"
        if _cuts_in_controls(timeline):
            reason = f"{reason}. It does so on a clean line too"
        kind = FailureKind.SELF_INTERRUPTED
        yield Verdict(
            "completes", Outcome.FAIL, reason, ending.at_ms, ending.at_ms, into_ms, kind, ending.rule
        )
    elif any(step.do == "listen" for step in timeline.script.steps):
        yield _judge_listening(timeline)


def _judge_unscripted(timeline: Timeline) -> Iterator[Verdict]:
    """A real call is long, so every cut is reported, unless the caller spoke shortly before it."""
    hearing = timeline.hearing
    for index, ending in enumerate(timeline.endings):
        at_ms = ending.at_ms
        if ending.kind is not EndingKind.CUT or hearing.quiet_after_ms(index) < STOPPED_MS:
            continue
        start_ms = utterance_start_ms(hearing, timeline.endings, index)
        since_ms = min(max(at_ms - LATEST_STOP_MS, start_ms), at_ms - REACTION_MS)
        if any(line.start_ms <= at_ms + MIN_OVERLAP_MS and since_ms <= line.end_ms for line in hearing.lines):
            continue
        verdict = partial(Verdict, "completes", start_ms=at_ms, end_ms=at_ms)
        doubts = {
            Rule.CALLER_DEAD: timeline.route.caller_dead,
            Rule.CALLER_NOISE: timeline.route.caller_noises,
        }
        if rules := [
            rule for rule, spans in doubts.items() if any(a < at_ms and since_ms < b for a, b in spans)
        ]:
            yield verdict(
                Outcome.INCONCLUSIVE, f"the agent broke off mid-sound, but {rules[0].told}", rule=rules[0]
            )
            continue
        reason = "the agent broke off mid-sound with no caller speech behind it"
        if (loss_db := hearing.recording.residual_echo_loss_db) is not None:
            reason += f"; its echo was on the caller's channel, {loss_db:g} dB down"
        yield verdict(Outcome.FAIL, reason, failure_kind=FailureKind.SELF_INTERRUPTED, rule=ending.rule)


@check(
    "says-once", "The agent does not say the same thing twice in one turn.", (FailureKind.REPEATED_ITSELF,)
)
def check_says_once(timeline: Timeline) -> Iterator[Verdict]:
    for each in timeline.utterances:
        if each.part is Part.REPEAT:
            reason = f"the agent said the same thing twice in one turn: {each.part_rule.told}"
            kind = FailureKind.REPEATED_ITSELF
            yield Verdict(
                "says-once", Outcome.FAIL, reason, each.start_ms, each.end_ms, None, kind, each.part_rule
            )


@check(
    "leaves-room",
    "An idle prompt comes no sooner than 2 s after the agent's own words.",
    (FailureKind.PROMPTED_TOO_SOON,),
    unit="The silence before it, in ms",
)
def check_leaves_room(timeline: Timeline) -> Iterator[Verdict]:
    for before, each in pairwise(timeline.utterances):
        quiet_ms = each.start_ms - before.end_ms
        spoke = any(
            before.start_ms < line.end_ms and line.start_ms < each.start_ms for line in timeline.hearing.lines
        )
        if each.part is Part.IDLE_PROMPT and quiet_ms < EARLY_IDLE_MS and not spoke:
            said = quoted(each.words) if each.words else "its idle prompt"
            reason = (
                f"the agent said {said} {quiet_ms:.0f} ms after its own words, which left the caller no time"
            )
            kind = FailureKind.PROMPTED_TOO_SOON
            yield Verdict(
                "leaves-room",
                Outcome.FAIL,
                reason,
                each.start_ms,
                each.end_ms,
                quiet_ms,
                kind,
                each.part_rule,
            )


@check(
    "no-self-reply",
    "The agent does not speak again to a silent caller sooner than in the control calls.",
    (FailureKind.ANSWERED_ITSELF,),
    unit="The silence before it spoke again, in ms",
)
def check_no_self_reply(timeline: Timeline) -> Iterator[Verdict]:
    """Only control calls can tell a reply to nobody from a pause for a tool or "are you still there?"."""
    hearing = timeline.hearing
    for index, again in enumerate(hearing.sounds[1:]):
        utterance = timeline.utterance_at(again.start_ms)
        if not speaks_sooner_than_controls(timeline, index) or (utterance and utterance.part is Part.REPEAT):
            continue
        quiet_ms = hearing.quiet_after_ms(index)
        start_ms = utterance_start_ms(hearing, timeline.endings, index)
        if not any(start_ms <= line.end_ms and line.start_ms < again.start_ms for line in hearing.lines):
            reason = (
                f"the agent spoke again {quiet_ms:.0f} ms after its prompt, though the caller had said "
                "nothing; in the control calls it waited"
            )
            kind = FailureKind.ANSWERED_ITSELF
            yield Verdict("no-self-reply", Outcome.FAIL, reason, again.start_ms, again.end_ms, quiet_ms, kind)
            return


def speaks_sooner_than_controls(timeline: Timeline, index: int) -> bool:
    """Whether the sound ends a prompt after which the agent waited longer in two control calls."""
    hearing, ending = timeline.hearing, timeline.endings[index]
    if ending.kind is not EndingKind.COMPLETE or not ending.place or ending.place.witnesses < 2:
        return False
    if ending.place.goes_on and ending.place.quiet_ms < SOONEST_IDLE_MS:
        return False  # It is the next part of the same prompt.
    start_ms = utterance_start_ms(hearing, timeline.endings, index)
    is_reply = any(line.end_ms <= start_ms for line in hearing.lines)
    if is_reply and ending.at_ms - start_ms < LONG_PROMPT_MS:
        return False  # It may be a filler, and the tool behind it takes a different time in each call.
    return hearing.quiet_after_ms(index) + QUIET_MARGIN_MS < ending.place.quiet_ms


def _unprompted_cuts(hearing: Hearing, endings: Sequence[Ending]) -> Iterator[tuple[float, Ending]]:
    for index, ending in enumerate(endings):
        if ending.kind is EndingKind.CUT:
            start_ms = utterance_start_ms(hearing, endings, index)
            since_ms = min(start_ms, ending.at_ms - REACTION_MS)
            arrivals = (
                Span(line.start_ms + line.delay_ms, line.end_ms + line.delay_ms) for line in hearing.lines
            )
            if not any(line.start_ms <= ending.at_ms and line.end_ms >= since_ms for line in arrivals):
                yield start_ms, ending


def _own_cuts(timeline: Timeline) -> Iterator[tuple[float, Ending]]:
    """An agent may cut its own filler when the answer is ready, and then does so in the control calls too."""
    hearing = timeline.hearing
    for start_ms, ending in _unprompted_cuts(hearing, timeline.endings):
        later_ms = (line.start_ms for line in hearing.lines if line.start_ms > ending.at_ms)
        until_ms = min(next(later_ms, hearing.end_ms), ending.at_ms + TOOL_PAUSE_MS)
        is_filler = ending.at_ms - start_ms < LONGEST_FILLER_MS and timeline.speech_in(ending.at_ms, until_ms)
        if not (is_filler and _cuts_in_controls(timeline)):
            yield start_ms, ending


def _cuts_in_controls(timeline: Timeline) -> bool:
    endings = ((each, judge_endings(each, (), timeline.profile)) for each in timeline.controls)
    return any(any(_unprompted_cuts(*each)) for each in endings)


def _judge_listening(timeline: Timeline) -> Verdict:
    hearing = timeline.hearing
    for index, ending in enumerate(timeline.endings):
        # An abrupt edge with silence behind it may be an agent that cuts itself, and then starts again.
        is_odd = ending.kind is EndingKind.UNKNOWN and hearing.quiet_after_ms(index) >= UNDERRUN_MS
        if is_odd and not any(
            line.start_ms <= ending.at_ms <= line.end_ms + REACTION_MS for line in hearing.lines
        ):
            reason = (
                "a prompt ended abruptly, and the control calls do not show whether it was complete. "
                "Fix: have the agent send a clear when it is interrupted, and not trim the end of its speech"
            )
            return Verdict(
                "completes",
                Outcome.INCONCLUSIVE,
                reason,
                0,
                hearing.end_ms,
                doubtful=timeline.script.check == "completes",
            )
    for each in listened_to(timeline):
        is_finished = each.ended in (Ended.COMPLETE, Ended.STALLED)
        if each.length_ms >= (LONG_PROMPT_MS if is_finished else LONGEST_LISTEN_MS):
            reason = f"the agent spoke for {each.length_ms / 1000:.1f} s without breaking off"
            return Verdict(
                "completes",
                Outcome.PASS,
                reason,
                each.start_ms,
                each.end_ms,
                each.length_ms,
                rule=each.ended_rule,
            )
    reason = (
        f"no reply lasted {LONG_PROMPT_MS / 1000:g} s and was heard to its end. {longer_prompt(timeline)}"
    )
    return Verdict("completes", Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)


def listened_to(timeline: Timeline) -> list[Utterance]:
    """The utterances that can show how the agent's replies play. A greeting is often a recording."""
    steps = timeline.script.steps
    listen = next((index for index, step in enumerate(steps) if isinstance(step, Listen)), 0)
    wanted = isinstance(steps[0], CutIn | Listen) and steps[0].prompt == "greeting"
    takes_greeting = not listen and (wanted or timeline.profile.greeting_stands_for_reply(LONG_PROMPT_MS))
    # An earlier reply says nothing of the one that the steps before the `listen` asked for.
    since_ms = max((line.start_ms for line in timeline.hearing.lines if line.step < listen), default=0.0)
    parts = (Part.REPLY, Part.GREETING) if takes_greeting else (Part.REPLY,)
    return [each for each in timeline.utterances if each.part in parts and each.start_ms >= since_ms]
