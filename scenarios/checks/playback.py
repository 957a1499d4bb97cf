"""Did the agent's audio drop out inside an utterance?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scenarios.checks.completes import REACTION_MS
from scenarios.checks.remedies import LONGER_PROMPT
from scenarios.model import LONG_PROMPT_MS
from scenarios.recording import RanDry, RanLate
from scenarios.timeline.endings import ABRUPT_LEVEL, utterance_start_ms
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_UTTERANCE_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

SHORTEST_GAP_MS = 20
EDGE_MS = 5
# G.711's smallest step: A-law has no zero.
DIGITAL_SILENCE = 8
# A sentence dies away further than this below the level of speech before a pause.
MID_WORD = 10 ** (-20 / 20)


@dataclass(frozen=True)
class Gap:
    start_ms: float
    end_ms: float
    length_ms: float
    """Less any lateness of our own."""
    ran_dry: bool


def check_playback(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("playback"):
        return
    hearing, limit_ms = timeline.hearing, timeline.rules.limits.gap_ms
    gaps = find_gaps(hearing)
    worst_ms = max((gap.length_ms for gap in gaps), default=0.0)
    if over := [gap for gap in gaps if gap.length_ms > limit_ms]:
        first, kind = over[0], FailureKind.PLAYBACK_GAP
        cause = "the next audio came late" if first.ran_dry else "the agent sent silence"
        reason = f"playback dropped out mid-word for up to {worst_ms:.0f} ms (limit {limit_ms:g} ms): {cause}"
        yield Verdict("playback", Outcome.FAIL, reason, first.start_ms, first.end_ms, worst_ms, kind)
    elif any(
        sound.end_ms - utterance_start_ms(hearing, timeline.endings, index) >= LONG_PROMPT_MS
        for index, sound in enumerate(hearing.sounds)
    ):
        reason = f"the longest gap in playback was {worst_ms:.0f} ms (limit {limit_ms:g} ms)"
        yield Verdict("playback", Outcome.PASS, reason, 0, hearing.end_ms, worst_ms)
    else:
        reason = f"no prompt lasted {LONG_PROMPT_MS / 1000:g} s. {LONGER_PROMPT}"
        yield Verdict("playback", Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)


def find_gaps(hearing: Hearing) -> list[Gap]:
    """Dead silences that speech runs straight into and straight out of."""
    loud = hearing.levels[hearing.levels > hearing.threshold]
    if not len(loud):
        return []
    mid_word = max(hearing.threshold * ABRUPT_LEVEL, float(np.percentile(loud, 90)) * MID_WORD)
    dry, stalls, gaps = hearing.events(RanDry), hearing.events(RanLate), []
    for silence in _silences(hearing):
        start_ms, end_ms = silence.start_ms, silence.end_ms
        edge = min(hearing.rms(start_ms - EDGE_MS, start_ms), hearing.rms(end_ms, end_ms + EDGE_MS))
        ran_dry = any(event.start_ms < end_ms and start_ms < event.end_ms for event in dry)
        if edge <= mid_word or _may_be_stop(hearing, silence):
            continue
        ours_ms = sum(
            late.lateness_ms
            for late in stalls
            if late.at_ms <= end_ms and start_ms - IN_FLIGHT_MS <= late.at_ms + late.lateness_ms
        )
        if (length_ms := end_ms - start_ms - ours_ms) >= SHORTEST_GAP_MS:
            gaps.append(Gap(start_ms, end_ms, length_ms, ran_dry))
    return gaps


def _silences(hearing: Hearing) -> Iterator[Span]:
    samples = hearing.recording.agent
    silent = (samples >= -DIGITAL_SILENCE) & (samples <= DIGITAL_SILENCE)
    runs_ms = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2) / hearing.per_ms
    lengths_ms = runs_ms[:, 1] - runs_ms[:, 0]
    for start_ms, end_ms in runs_ms[(lengths_ms >= SHORTEST_GAP_MS) & (lengths_ms < SAME_UTTERANCE_MS)]:
        yield Span(float(start_ms), float(end_ms))


def _may_be_stop(hearing: Hearing, silence: Span) -> bool:
    """The agent cleared playback, or may have been giving way to the caller."""
    return any(
        silence.start_ms - IN_FLIGHT_MS <= clear.at_ms <= silence.end_ms for clear in hearing.clears
    ) or any(line.start_ms <= silence.start_ms < line.end_ms + REACTION_MS for line in hearing.lines)
