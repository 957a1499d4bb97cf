"""Where the agent's audio dropped out inside an utterance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scenarios.record.recording import RanLate
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.endings import Ending, EndingKind
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Splice, splice
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span, ratio
from scenarios.timeline.stored import Utterance
from scenarios.timeline.tolerances import (
    IN_FLIGHT_MS,
    REACTION_MS,
    SAME_SOUND_MS,
    SAME_UTTERANCE_MS,
    STALL_MS,
)

# G.711's smallest step: A-law has no zero.
_DIGITAL_SILENCE = 8


@dataclass(frozen=True)
class Gap:
    start_ms: float
    end_ms: float
    length_ms: float
    """Less any lateness of our own."""
    ran_dry: bool
    rule: Rule


def find_gaps(
    hearing: Hearing, endings: Sequence[Ending], utterances: Sequence[Utterance], profile: Profile
) -> list[Gap]:
    stalls = (
        _after(hearing, index) for index, ending in enumerate(endings) if ending.kind is EndingKind.STALLED
    )
    found = [
        *((span, Rule.STALLED) for span in stalls),
        *(
            (span, Rule.MID_WORD_GAP)
            for span in (*_in_silence(hearing, profile), *_in_background(hearing, profile))
        ),
        *((span, Rule.RAN_DRY) for span in _between_words(hearing, utterances, profile)),
    ]
    gaps: list[Gap] = []
    for span, rule in found:
        if _may_be_stop(hearing, span) or any(_meet(span, gap) for gap in gaps):
            continue
        ours_ms = sum(
            late.lateness_ms
            for late in hearing.events(RanLate)
            if late.at_ms <= span.end_ms and span.start_ms - IN_FLIGHT_MS <= late.at_ms + late.lateness_ms
        )
        ran_dry = any(dry.start_ms < span.end_ms and span.start_ms < dry.end_ms for dry in hearing.dry_spells)
        if (length_ms := span.end_ms - span.start_ms - ours_ms) >= allowed.SHORTEST_GAP_MS:
            gaps.append(Gap(span.start_ms, span.end_ms, length_ms, ran_dry, rule))
    return sorted(gaps, key=lambda gap: gap.start_ms)


def _in_silence(hearing: Hearing, profile: Profile) -> Iterator[Span]:
    """Dead silences that speech runs straight into and straight out of."""
    loud, samples = hearing.levels[hearing.levels > hearing.threshold], hearing.recording.agent
    if not len(loud):
        return
    audible = hearing.threshold * ratio(allowed.ABRUPT_OVER_AUDIBLE_DB)
    mid_word = max(audible, float(np.percentile(loud, 90)) / ratio(allowed.MID_WORD_GAP_DB))
    silent = (samples >= -_DIGITAL_SILENCE) & (samples <= _DIGITAL_SILENCE)
    runs_ms = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2) / hearing.per_ms
    lengths_ms = runs_ms[:, 1] - runs_ms[:, 0]
    for start_ms, end_ms in runs_ms[
        (lengths_ms >= allowed.SHORTEST_GAP_MS) & (lengths_ms < SAME_UTTERANCE_MS)
    ].tolist():
        is_loud = (
            min(
                hearing.rms(start_ms - allowed.GAP_EDGE_MS, start_ms),
                hearing.rms(end_ms, end_ms + allowed.GAP_EDGE_MS),
            )
            > mid_word
        )
        # Key clicks and music have dead silences too.
        before, after = (
            hearing.audible_between(ms - 1, ms + 1)
            for ms in (start_ms - allowed.GAP_EDGE_MS, end_ms + allowed.GAP_EDGE_MS)
        )
        if not (is_loud and before and after):
            continue
        # A voice that begins and ends its phrases at full strength has such silences by nature.
        ran_dry = any(dry.start_ms < end_ms and start_ms < dry.end_ms for dry in hearing.dry_spells)
        if ran_dry or not profile.pauses_abruptly or splice(hearing, start_ms, end_ms) is Splice.SURE:
            yield Span(start_ms, end_ms)


def _in_background(hearing: Hearing, profile: Profile) -> list[Span]:
    """A background fills a gap, which then shows only by its edges, or as one of several long pauses."""
    sure: list[Span] = []
    likely: list[Span] = []
    long_ones, breaks_off = [], False
    for index, sound in enumerate(hearing.sounds[:-1] if hearing.background else ()):
        span, quiet_ms = _after(hearing, index), hearing.quiet_after_ms(index)
        if quiet_ms >= SAME_UTTERANCE_MS or _may_be_stop(hearing, span):
            continue
        joint = splice(hearing, span.start_ms, span.end_ms)
        if joint in (Splice.SURE, Splice.LIKELY):
            (sure if joint is Splice.SURE else likely).append(span)
        if profile.answer_ms and quiet_ms > max(profile.longest_pause_ms + SAME_SOUND_MS, STALL_MS):
            long_ones.append(span)
            breaks_off |= sound.breaks_off and joint is not Splice.FRESH
    for span in _lulls(hearing) if hearing.background else ():
        if not _may_be_stop(hearing, span) and splice(hearing, span.start_ms, span.end_ms) is Splice.SURE:
            sure.append(span)
    # One short gap may be a consonant's closure.
    is_telling = len(sure + likely) > 1 or any(s.end_ms - s.start_ms > 1.5 * SAME_SOUND_MS for s in sure)
    return [
        *(sure + likely if sure and is_telling else ()),
        *(long_ones if breaks_off and len(long_ones) > 1 else ()),
    ]


def _lulls(hearing: Hearing) -> Iterator[Span]:
    """Inside a sound, since the background's own peaks can bridge a short gap."""
    is_low = hearing.levels < hearing.background * ratio(allowed.LULL_DB)
    runs_ms = np.flatnonzero(np.diff(is_low, prepend=False, append=False)).reshape(-1, 2) * allowed.WINDOW_MS
    for start_ms, end_ms in runs_ms[runs_ms[:, 1] - runs_ms[:, 0] >= allowed.SHORTEST_LULL_MS].tolist():
        if any(sound.start_ms < start_ms and end_ms < sound.end_ms for sound in hearing.sounds):
            yield Span(start_ms, end_ms)


def _between_words(hearing: Hearing, utterances: Sequence[Utterance], profile: Profile) -> Iterator[Span]:
    """Many agents send nothing between sentences, so an empty buffer alone is no gap."""
    has_tails = (profile.tail_ms or 0) >= allowed.NATURAL_TAIL_MS
    for utterance in utterances:
        inside = [
            d for d in hearing.dry_spells if utterance.start_ms < d.start_ms and d.end_ms < utterance.end_ms
        ]
        long_ones = [dry for dry in inside if dry.end_ms - dry.start_ms >= STALL_MS]
        for dry in inside:
            before = [sound for sound in hearing.sounds if sound.start_ms < dry.start_ms][-1]
            has_no_tail = before.tail_ms is not None and before.tail_ms <= allowed.FADE_TAIL_MS
            is_habit = profile.runs_dry is False and len(long_ones) > 1 and dry in long_ones
            if is_habit or (has_tails and has_no_tail and before.end_ms < dry.end_ms):
                yield Span(dry.start_ms, dry.end_ms)


def _after(hearing: Hearing, index: int) -> Span:
    return Span(hearing.sounds[index].end_ms, hearing.sounds[index + 1].start_ms)


def _meet(span: Span, gap: Gap) -> bool:
    return span.start_ms < gap.end_ms and gap.start_ms < span.end_ms


def _may_be_stop(hearing: Hearing, silence: Span) -> bool:
    """The agent cleared playback, or may have been giving way to the caller."""
    return any(
        silence.start_ms - IN_FLIGHT_MS <= clear.at_ms <= silence.end_ms for clear in hearing.clears
    ) or any(line.start_ms <= silence.start_ms < line.end_ms + REACTION_MS for line in hearing.lines)
