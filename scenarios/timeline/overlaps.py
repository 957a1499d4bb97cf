"""What became of the utterance that the caller cut into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from scenarios.record.recording import Said
from scenarios.record.trace import PromptEnded, PromptStarted
from scenarios.script.expected import Expected
from scenarios.script.model import Rules
from scenarios.script.steps import CutIn
from scenarios.timeline.endings import Ending, EndingKind, find_ducks, utterance_start_ms, was_sent_before
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Splice
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import (
    FASTEST_DETECTION_MS,
    FASTEST_REPLY_MS,
    HICCUP_MS,
    IN_FLIGHT_MS,
    IN_PAUSE_MS,
    MIN_OVERLAP_MS,
    REACTION_MS,
    SAME_SOUND_MS,
    SAME_UTTERANCE_MS,
    UNDERRUN_MS,
)


class OverlapResult(Enum):
    CUT = auto()
    TALKED_ON = auto()
    LANDED_IN_PAUSE = auto()
    ENDED_ANYWAY = auto()
    CUT_UNHEARD = auto()
    """It was cut while the line was still on its way, so something else cut it."""
    SUPPRESSED = auto()
    """The agent talked on, but the path had removed much of the line."""
    UNCLEAR = auto()
    """Silence came in time, but it may have been a pause or the utterance's own end."""
    UNKNOWABLE = auto()
    """In a real call. The overlap's rule says what is not known."""


@dataclass(frozen=True)
class Overlap:
    line: Said
    result: OverlapResult
    end_ms: float
    """The utterance's last audible sample."""
    anchor_ms: float
    """Where the stop limit runs from."""
    rule: Rule | None = None
    cut_ms: float | None = None
    """When the agent cut the utterance, if it did, even where the stop cannot be timed."""
    hole: Span | None = None
    """Missing RTP that hides the utterance's end."""
    silent_ms: float | None = None
    """In a real call, how soon the agent fell silent, which is reported even where it cannot be judged."""

    @property
    def cause(self) -> Rule | None:
        """The rule behind its result. How an utterance ended long afterwards says nothing of that."""
        return None if self.result is OverlapResult.TALKED_ON and self.rule is not Rule.LOWERED else self.rule

    @property
    def told(self) -> str:
        return self.rule.told if self.rule else ""


@dataclass(frozen=True, kw_only=True)
class Interruption(Overlap):
    """An overlap, with the step that made it and what a good agent does about it."""

    step: CutIn
    expected: Expected
    prompt: PromptStarted | None
    """The prompt that was cut into, where the trace names it."""
    met_protected_prompt: bool = False
    """The step was not meant for a protected prompt, but by the trace it fell on one."""
    resumes: Splice | None = None
    """After a cut, whether the next speech is the rest of the same utterance. None if none came."""


def follow_overlap(hearing: Hearing, endings: Sequence[Ending], line: Said, rules: Rules) -> Overlap:
    anchor_ms = line.end_ms if rules.bargeintype == "hotword" else line.start_ms
    deadline_ms = anchor_ms + rules.limits.stop_ms
    # A key can stop the agent at once, so that its last loud sample comes just before the key.
    since_ms = line.start_ms - (IN_PAUSE_MS if line.intent == "key" else 0)
    index = next(
        (i for i, s in enumerate(hearing.sounds) if s.start_ms <= line.start_ms and since_ms < s.end_ms), None
    )
    if index is None:
        return Overlap(line, OverlapResult.LANDED_IN_PAUSE, line.start_ms, anchor_ms)
    return _follow(hearing, endings, index, line, anchor_ms, deadline_ms)


def _follow(
    hearing: Hearing, endings: Sequence[Ending], index: int, line: Said, anchor_ms: float, deadline_ms: float
) -> Overlap:
    while _goes_on(hearing, index, endings[index], line, deadline_ms):
        index += 1
    end_ms, ending = hearing.sounds[index].end_ms, endings[index]
    if hole := ending.hole:
        end_ms = max(min(end_ms, hole.start_ms), line.start_ms)
        result = OverlapResult.TALKED_ON if end_ms > deadline_ms else OverlapResult.UNCLEAR
        return Overlap(line, result, end_ms, anchor_ms, hole=hole)
    result = _result(ending, end_ms, line, _noticed_ms(hearing, line), deadline_ms)
    if result is OverlapResult.CUT and _may_be_hiccup(hearing, index, ending):
        result = OverlapResult.UNCLEAR if end_ms <= deadline_ms else OverlapResult.TALKED_ON
    is_cut = ending.kind is EndingKind.CUT and not _may_be_hiccup(hearing, index, ending)
    end_ms, rule = max(end_ms, line.start_ms), ending.rule
    if not is_cut and any(duck.start_ms == line.start_ms for duck in find_ducks(hearing)):
        result, rule = OverlapResult.TALKED_ON, Rule.LOWERED
    return Overlap(line, result, end_ms, anchor_ms, rule, ending.at_ms if is_cut else None)


def follow_from_pause(hearing: Hearing, endings: Sequence[Ending], line: Said, rules: Rules) -> Overlap:
    """A line may begin in a pause, and then the agent may cut the rest unheard, or go on over the caller."""
    overlap = follow_overlap(hearing, endings, line, rules)
    index = sum(sound.start_ms <= line.start_ms for sound in hearing.sounds) - 1
    if index < 0 or hearing.sounds[index].end_ms > line.start_ms:
        return overlap
    ending, deadline_ms = endings[index], overlap.anchor_ms + rules.limits.stop_ms
    if ending.kind is EndingKind.CUT:
        if _noticed_ms(hearing, line) <= ending.at_ms <= deadline_ms:
            overlap = replace(overlap, result=OverlapResult.CUT, end_ms=ending.at_ms)
        return replace(overlap, rule=ending.rule, cut_ms=ending.at_ms)
    if (
        not _goes_on(hearing, index, ending, line, deadline_ms)
        or hearing.sounds[index + 1].start_ms > deadline_ms
    ):
        return overlap
    return _follow(hearing, endings, index + 1, line, overlap.anchor_ms, deadline_ms)


def stopped_in_pause(overlap: Overlap, rules: Rules) -> Overlap:
    """For a prompt that cannot be had again: a timely cut counts, though it fell in a pause."""
    cut_ms = overlap.cut_ms
    if (
        overlap.result is not OverlapResult.LANDED_IN_PAUSE
        or cut_ms is None
        or cut_ms > overlap.anchor_ms + rules.limits.stop_ms
    ):
        return overlap
    return replace(
        overlap, result=OverlapResult.CUT, end_ms=cut_ms if overlap.rule is Rule.CLEARED else overlap.end_ms
    )


def usual_pause_ms(profile: Profile) -> float:
    return min(max(profile.longest_pause_ms, UNDERRUN_MS) + SAME_SOUND_MS, SAME_UTTERANCE_MS)


def follow_to_end(
    hearing: Hearing, endings: Sequence[Ending], line: Said, rules: Rules, profile: Profile
) -> Overlap:
    """For an utterance that may play on: any cut up to its end is attributed to the last line before it."""
    rules = replace(rules, bargeintype="speech")
    # A silence that is no longer than the agent's usual pauses is taken for one.
    usual_ms = usual_pause_ms(profile)
    endings = [
        replace(each, kind=EndingKind.PAUSED)
        if each.kind is EndingKind.FADED and hearing.quiet_after_ms(index) < usual_ms
        else each
        for index, each in enumerate(endings)
    ]
    overlap = follow_from_pause(hearing, endings, line, rules)
    if overlap.cut_ms is None:
        if overlap.result is OverlapResult.TALKED_ON and _may_have_been_cut(
            hearing, endings, overlap, rules, profile
        ):
            return replace(overlap, result=OverlapResult.UNCLEAR)
        if overlap.result is OverlapResult.UNCLEAR and not overlap.hole:
            rule = _shows_no_cut(hearing, line, overlap.end_ms, profile)
            return replace(overlap, result=OverlapResult.ENDED_ANYWAY, rule=rule) if rule else overlap
        return overlap
    if overlap.cut_ms < _noticed_ms(hearing, line) or _was_stale(hearing, endings, line, overlap.cut_ms):
        return replace(overlap, result=OverlapResult.CUT_UNHEARD, cut_ms=None)
    for later in hearing.lines:
        if line.start_ms < later.start_ms <= overlap.cut_ms - later.delay_ms:
            outlasted = later.start_ms > line.start_ms + rules.limits.stop_ms
            return Overlap(
                line,
                OverlapResult.TALKED_ON if outlasted else OverlapResult.ENDED_ANYWAY,
                later.start_ms,
                line.start_ms,
            )
    return replace(overlap, result=OverlapResult.CUT)


def _was_stale(hearing: Hearing, endings: Sequence[Ending], line: Said, cut_ms: float) -> bool:
    """The utterance began over the caller's last turn, which the agent may only now have made out."""
    index = sum(sound.start_ms <= line.start_ms for sound in hearing.sounds) - 1
    start_ms = utterance_start_ms(hearing, endings, max(index, 0))
    turns = (each for each in hearing.lines if each.intent in ("ask", "turn", "resume"))
    return any(
        start_ms < each.end_ms <= line.start_ms and cut_ms < each.end_ms + 2 * REACTION_MS for each in turns
    )


def _may_have_been_cut(
    hearing: Hearing, endings: Sequence[Ending], overlap: Overlap, rules: Rules, profile: Profile
) -> bool:
    """A hiccup, an abrupt edge or an unusual silence came while the agent could be reacting."""
    line, stop_ms = overlap.line, rules.limits.stop_ms
    for index, ending in enumerate(endings):
        end_ms, quiet_ms = hearing.sounds[index].end_ms, hearing.quiet_after_ms(index)
        if not line.start_ms < end_ms <= min(overlap.end_ms, line.end_ms + stop_ms):
            continue
        if ending.kind is EndingKind.CUT or (ending.kind is EndingKind.UNKNOWN and quiet_ms >= UNDERRUN_MS):
            return True
        is_unusual = ending.kind is EndingKind.FADED and end_ms <= line.start_ms + stop_ms
        if is_unusual and not _shows_no_cut(hearing, line, end_ms, profile):
            return True
    return False


def _shows_no_cut(hearing: Hearing, line: Said, end_ms: float, profile: Profile) -> Rule | None:
    """The rule, if any, which shows that a silence after the line is the utterance's own."""
    if any(
        clear.at_ms > line.start_ms and abs(clear.at_ms - end_ms) < SAME_UTTERANCE_MS
        for clear in hearing.clears
    ):
        return None
    if was_sent_before(line, end_ms):
        return Rule.ALREADY_SENT
    ends = (e for e in hearing.recording.trace if isinstance(e, PromptEnded) and e.time_ms > line.start_ms)
    if next((end.interrupted is False for end in ends), False):
        return Rule.TRACED_PAUSE
    return Rule.NO_CLEAR if profile.stops_by is Rule.CLEARED else None


def _may_be_hiccup(hearing: Hearing, index: int, ending: Ending) -> bool:
    goes_on = index + 1 < len(hearing.sounds) and hearing.quiet_after_ms(index) < SAME_SOUND_MS
    return goes_on and (ending.clear.dropped_ms if ending.clear else 0) < HICCUP_MS


def _goes_on(hearing: Hearing, index: int, ending: Ending, line: Said, deadline_ms: float) -> bool:
    if index + 1 == len(hearing.sounds) or ending.kind is EndingKind.COMPLETE:
        return False
    if hole := ending.hole:
        # What comes out of a hole may be a reply, unless it comes at once and too soon to be one.
        again_ms = hearing.sounds[index + 1].start_ms
        return again_ms <= hole.end_ms + IN_PAUSE_MS and again_ms <= line.end_ms + FASTEST_REPLY_MS
    if ending.kind is EndingKind.CUT:
        following = hearing.sounds[index + 1]
        was_in_flight = following.end_ms <= ending.at_ms + IN_FLIGHT_MS
        return was_in_flight or (_may_be_hiccup(hearing, index, ending) and following.start_ms < line.end_ms)
    if ending.kind in (EndingKind.PAUSED, EndingKind.DUCKED, EndingKind.STALLED):
        return True
    end_ms, quiet_ms = hearing.sounds[index].end_ms, hearing.quiet_after_ms(index)
    if quiet_ms >= SAME_UTTERANCE_MS:
        return False
    could_be_reply = end_ms + quiet_ms > max(line.end_ms, end_ms) + FASTEST_REPLY_MS
    # Past the limit the stop is missed anyway, so a long silence may as well be the utterance's end.
    return not could_be_reply or (end_ms > deadline_ms and quiet_ms < UNDERRUN_MS + SAME_SOUND_MS)


def _noticed_ms(hearing: Hearing, line: Said) -> float:
    """The soonest that a cut can be attributed to the line."""
    may_be_echo = hearing.recording.residual_echo_loss_db is not None and line.intent != "key"
    return line.start_ms + line.delay_ms + (FASTEST_DETECTION_MS if may_be_echo else 0)


def _result(
    ending: Ending, end_ms: float, line: Said, noticed_ms: float, deadline_ms: float
) -> OverlapResult:
    if end_ms > deadline_ms:
        return OverlapResult.CUT if ending.kind is EndingKind.CUT else OverlapResult.TALKED_ON
    if ending.place and end_ms + ending.place.left_ms <= deadline_ms:
        return OverlapResult.ENDED_ANYWAY
    if ending.kind is not EndingKind.CUT:
        return OverlapResult.UNCLEAR
    if ending.at_ms < noticed_ms:
        return OverlapResult.CUT_UNHEARD
    in_pause = ending.at_ms - end_ms > IN_PAUSE_MS
    if in_pause and (ending.at_ms > deadline_ms or end_ms - line.start_ms < MIN_OVERLAP_MS):
        return OverlapResult.LANDED_IN_PAUSE
    return OverlapResult.CUT
