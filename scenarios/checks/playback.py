"""Did the agent's audio play whole, with nothing lost at its start and no dropout inside it?"""

from collections.abc import Iterator

from scenarios.checks.completes import listened_to
from scenarios.checks.registry import check
from scenarios.checks.remedies import longer_prompt
from scenarios.script.model import LONG_PROMPT_MS
from scenarios.timeline.model import Timeline
from scenarios.timeline.rules import Rule
from scenarios.timeline.stored import Part
from scenarios.timeline.tolerances import LEAST_ONSETS, STALL_MS
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "playback",
    "The agent's audio does not stall; nor drop out for over `limits.gap_ms`, where the scenario asks.",
    (FailureKind.PLAYBACK_GAP,),
    unit="The longest gap, in ms",
)
def check_playback(timeline: Timeline) -> Iterator[Verdict]:
    """Every call is held to the limit of a stall, and those that ask for it to `limits.gap_ms`."""
    hearing, is_asked = timeline.hearing, timeline.script.asks_for("playback")
    limit_ms = timeline.rules.limits.gap_ms if is_asked else max(timeline.rules.limits.gap_ms, STALL_MS)
    gaps = timeline.gaps
    worst_ms = max((gap.length_ms for gap in gaps), default=0.0)
    if over := [gap for gap in gaps if gap.length_ms > limit_ms and (is_asked or gap.rule is Rule.STALLED)]:
        first, kind = over[0], FailureKind.PLAYBACK_GAP
        cause = "the next audio came late" if first.ran_dry else "the agent sent no speech"
        reason = f"playback dropped out for up to {worst_ms:.0f} ms (limit {limit_ms:g} ms): {cause}"
        yield Verdict(
            "playback", Outcome.FAIL, reason, first.start_ms, first.end_ms, worst_ms, kind, first.rule
        )
    elif not is_asked:
        return
    elif any(each.length_ms >= LONG_PROMPT_MS for each in listened_to(timeline)):
        reason = f"the longest gap in playback was {worst_ms:.0f} ms (limit {limit_ms:g} ms)"
        yield Verdict("playback", Outcome.PASS, reason, 0, hearing.end_ms, worst_ms)
    else:
        reason = f"no reply lasted {LONG_PROMPT_MS / 1000:g} s. {longer_prompt(timeline)}"
        yield Verdict("playback", Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)


@check(
    "starts-whole", "The agent's replies do not begin in the middle of a word.", (FailureKind.CLIPPED_START,)
)
def check_starts_whole(timeline: Timeline) -> Iterator[Verdict]:
    """A word may begin sharply, so the agent must do it in many replies and seldom elsewhere."""
    calls = [timeline.hearing, *timeline.controls]
    firsts = [[hearing.starting(line.end_ms) for line in hearing.lines] for hearing in calls]
    replies = [{sound for sound in sounds if sound} for sounds in firsts]
    others = [s for hearing, own in zip(calls, replies, strict=True) for s in hearing.sounds if s not in own]
    clipped = [sound for sounds in replies for sound in sounds if sound.starts_mid_word]
    is_habit = len(clipped) >= max(2, sum(map(len, replies)) / 3)
    if (
        not is_habit
        or len(others) < LEAST_ONSETS
        or sum(s.starts_mid_word for s in others) * 10 > len(others)
    ):
        return
    for each in timeline.utterances:
        sound = timeline.hearing.starting(each.start_ms)
        if each.part in (Part.REPLY, Part.FILLER) and sound and sound.starts_mid_word:
            reason = f"the reply began mid-word, as did {len(clipped) - 1} more here and in the control calls"
            yield Verdict(
                "starts-whole",
                Outcome.FAIL,
                reason,
                each.start_ms,
                each.start_ms,
                None,
                FailureKind.CLIPPED_START,
            )
            return
