"""Overlaps in a real call, where nobody knows what the caller meant or what the agent had left to say."""

from collections.abc import Sequence
from itertools import pairwise

from scenarios.model import Rules
from scenarios.recording import Said
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.endings import Ending, EndingKind
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.overlaps import Overlap, OverlapResult
from scenarios.timeline.rules import Rule


def follow_unscripted(
    hearing: Hearing, endings: Sequence[Ending], line: Said, rules: Rules, *, may_be_backchannel: bool
) -> Overlap:
    """No control call tells a pause from an end, so the utterance is followed to a cut or a long silence."""
    first = last = sum(sound.start_ms <= line.start_ms for sound in hearing.sounds) - 1
    while last + 1 < len(endings) and endings[last].kind is not EndingKind.CUT:
        if hearing.quiet_after_ms(last) >= allowed.STOPPED_MS:
            break
        last += 1
    end_ms, ending = hearing.sounds[last].end_ms, endings[last]
    silent_ms = end_ms - line.start_ms if _fell_silent_for(hearing, last, line) else None
    is_cut = silent_ms is not None and ending.kind is EndingKind.CUT
    if rules.bargeintype == "hotword":
        doubt: Rule | None = Rule.WORDS_UNKNOWN
    elif end_ms - line.start_ms <= rules.limits.stop_ms:
        is_seen = silent_ms is not None and hearing.end_ms - end_ms >= allowed.GAVE_WAY_MS
        doubt = None if is_seen and is_cut else Rule.MAY_HAVE_ENDED if is_seen else Rule.STOP_UNSEEN
    else:
        doubt = _excuse(hearing, first, last, line, rules.limits.stop_ms)
        doubt = doubt or (Rule.MAY_BE_BACKCHANNEL if may_be_backchannel and not is_cut else None)
    result = (
        OverlapResult.UNKNOWABLE
        if doubt
        else OverlapResult.TALKED_ON
        if silent_ms is None
        else OverlapResult.CUT
    )
    cut_ms = end_ms if is_cut else None
    return Overlap(line, result, end_ms, line.start_ms, doubt or ending.rule, cut_ms, silent_ms=silent_ms)


def _fell_silent_for(hearing: Hearing, index: int, line: Said) -> bool:
    """A stop belongs to the last line that began before it, and only if it came soon enough."""
    sound = hearing.sounds[index]
    least_quiet_ms = allowed.LAST_QUIET_IF_CUT_MS if sound.breaks_off else allowed.LAST_QUIET_MS
    latest_ms = max(
        line.start_ms + allowed.LATEST_STOP_MS,
        line.end_ms + (allowed.LATEST_STOP_MS if sound.breaks_off else allowed.REACTION_MS),
    )
    is_last = not any(
        line.start_ms < later.start_ms <= sound.end_ms - allowed.LEAST_OVERLAP_MS for later in hearing.lines
    )
    return is_last and sound.end_ms <= min(latest_ms, hearing.end_ms - least_quiet_ms)


def _excuse(hearing: Hearing, first: int, last: int, line: Said, limit_ms: float) -> Rule | None:
    """Why speech past the limit may not be the utterance that was cut into."""
    for before, after in pairwise(hearing.sounds[first : last + 1]):
        if before.end_ms <= line.start_ms < after.start_ms - allowed.SAME_SOUND_MS:
            return Rule.BEGAN_IN_PAUSE
        is_long = after.start_ms - before.end_ms >= allowed.UNDERRUN_MS
        if is_long and 0 <= before.end_ms - line.start_ms <= limit_ms:
            return Rule.MAY_HAVE_PAUSED
    return None
