"""While the caller was silent, did the agent finish what it was saying, and leave it at that?"""

from collections.abc import Iterator, Sequence

from scenarios.checks.remedies import LONGER_PROMPT
from scenarios.model import LONG_PROMPT_MS, LONGEST_LISTEN_MS
from scenarios.timeline.endings import UNDERRUN_MS, Ending, How, judge_endings, utterance_start_ms
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

# An agent may still be reacting to a line for this long after its end.
REACTION_MS = 1000
QUIET_MARGIN_MS = 300


def check_completes(timeline: Timeline) -> Iterator[Verdict]:
    """Any call can fail this; only one that listened to a long prompt can pass it."""
    if cut := next(_unprompted_cuts(timeline.hearing, timeline.endings), None):
        yield _judge_cut(timeline, *cut)
    elif any(step.do == "listen" for step in timeline.script.steps):
        yield _judge_listening(timeline)


def check_no_self_reply(timeline: Timeline) -> Iterator[Verdict]:
    """Only control calls can tell a reply to nobody from a pause for a tool or "are you still there?"."""
    hearing = timeline.hearing
    for index, again in enumerate(hearing.sounds[1:]):
        if not speaks_sooner_than_controls(timeline, index):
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
    if ending.how is not How.COMPLETE or not ending.place or ending.place.witnesses < 2:
        return False
    start_ms = utterance_start_ms(hearing, timeline.endings, index)
    is_reply = any(line.end_ms <= start_ms for line in hearing.lines)
    if is_reply and ending.at_ms - start_ms < LONG_PROMPT_MS:
        return False  # It may be a filler, and the tool behind it takes a different time in each call.
    return hearing.quiet_after_ms(index) + QUIET_MARGIN_MS < ending.place.quiet_ms


def _unprompted_cuts(hearing: Hearing, endings: Sequence[Ending]) -> Iterator[tuple[float, Ending]]:
    for index, ending in enumerate(endings):
        if ending.how is How.CUT:
            start_ms = utterance_start_ms(hearing, endings, index)
            since_ms = min(start_ms, ending.at_ms - REACTION_MS)
            arrivals = (
                Span(line.start_ms + line.delay_ms, line.end_ms + line.delay_ms) for line in hearing.lines
            )
            if not any(line.start_ms <= ending.at_ms and line.end_ms >= since_ms for line in arrivals):
                yield start_ms, ending


def _judge_cut(timeline: Timeline, start_ms: float, ending: Ending) -> Verdict:
    if any(
        next(_unprompted_cuts(control, judge_endings(control, ())), None) for control in timeline.controls
    ):
        reason = (
            "the agent cut its own speech short, but it does so on a clean, silent line too. "
            "Fix: listen to the control calls, and test with prompts that it lets finish"
        )
        return Verdict("completes", Outcome.INCONCLUSIVE, reason, ending.at_ms, ending.at_ms)
    into_ms = ending.at_ms - start_ms
    reason = (
        f"the agent broke off {into_ms:.0f} ms into a prompt while the caller was silent: {ending.evidence}"
    )
    kind = FailureKind.SELF_INTERRUPTED
    return Verdict("completes", Outcome.FAIL, reason, ending.at_ms, ending.at_ms, into_ms, kind)


def _judge_listening(timeline: Timeline) -> Verdict:
    hearing = timeline.hearing
    reason = f"no prompt lasted {LONG_PROMPT_MS / 1000:g} s and was heard to its end. {LONGER_PROMPT}"
    doubt_ms = -1.0
    # A greeting that completes says nothing of the prompt that earlier steps were there to draw.
    listen = [step.do for step in timeline.script.steps].index("listen")
    drawn_ms = [line.start_ms for line in hearing.lines if line.step < listen]
    since_ms = max(drawn_ms, default=hearing.end_ms if listen else 0.0)
    for index, (sound, ending) in enumerate(zip(hearing.sounds, timeline.endings, strict=True)):
        start_ms = utterance_start_ms(hearing, timeline.endings, index)
        length_ms = sound.end_ms - start_ms
        ended = ending.how is How.COMPLETE or hearing.quiet_after_ms(index) >= SAME_UTTERANCE_MS
        finished = ended and ending.how in (How.COMPLETE, How.FADED)
        # Abrupt edges with silence behind them may be an agent that cuts itself and starts again.
        if ending.how is How.UNKNOWN and hearing.quiet_after_ms(index) >= UNDERRUN_MS:
            doubt_ms = sound.end_ms
        if sound.end_ms <= since_ms:
            continue
        if doubt_ms < start_ms and length_ms >= (LONG_PROMPT_MS if finished else LONGEST_LISTEN_MS):
            reason = f"the agent spoke for {length_ms / 1000:.1f} s without breaking off"
            return Verdict("completes", Outcome.PASS, reason, start_ms, sound.end_ms, length_ms)
        if doubt_ms > start_ms and length_ms >= LONG_PROMPT_MS:
            reason = (
                "the prompt ended abruptly, and the control calls do not show whether it was complete. "
                "Fix: have the agent send a clear when it is interrupted, and not trim the end of its speech"
            )
    return Verdict("completes", Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)
