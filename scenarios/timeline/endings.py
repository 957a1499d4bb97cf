"""Why each of the agent's sounds ended: was it cut, did it pause, or was it complete?

Silence alone cannot tell these apart, so each answer rests on other evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from scenarios.recording import Cleared, RanDry
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Place, Speech, find_place, turns
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_SOUND_MS, SAME_UTTERANCE_MS
from scenarios.trace import PromptEnded, PromptStarted

EDGE_MS = 20
# Speech dies away; it does not fall from 7 dB over the audible level by 25 dB at once.
ABRUPT_LEVEL, ABRUPT_FALL = 10 ** (7 / 20), 10 ** (25 / 20)
# A shorter silence after an abrupt edge may be the agent's audio arriving late.
UNDERRUN_MS = 600
NOTHING_LEFT_MS = 100


class How(Enum):
    CUT = auto()
    PAUSED = auto()
    COMPLETE = auto()
    FADED = auto()
    """It died away as speech does, and nothing says whether more was to come."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Ending:
    how: How
    at_ms: float
    """For a cut, when the agent made it, which is after the last sound if it fell in a pause."""
    evidence: str = ""
    place: Place | None = None
    dropped_ms: float = 0
    hole: Span | None = None
    """Missing RTP that hides how it ended."""


def judge_endings(hearing: Hearing, controls: Sequence[Hearing] | None) -> list[Ending]:
    """One ending per sound. During a call `controls` is None, and an abrupt edge is taken at its word."""
    trust_abrupt = controls is None or _ends_softly(controls)
    prompts = [line for line in hearing.lines if line.intent in ("ask", "turn")]
    speech: Speech | None = Speech(hearing, 0, hearing.end_ms) if controls else None
    whole = [control for control in controls or () if not control.holes]
    references, turn_ms = turns(whole, None), 0.0
    endings = []
    for index, sound in enumerate(hearing.sounds):
        while controls and prompts and prompts[0].end_ms <= sound.start_ms:
            prompt = prompts.pop(0)
            speech, references = Speech(hearing, prompt.end_ms, hearing.end_ms), turns(whole, prompt.text)
            turn_ms = prompt.end_ms
        if any(turn_ms < hole.end_ms and hole.start_ms < sound.end_ms for hole in hearing.holes):
            speech = None  # With some of it missing, it would seem to end short of the control calls.
        place = find_place(speech, sound.end_ms, references) if speech else None
        ending = _judge(hearing, index, place, trust_abrupt)
        if ending.how is How.CUT:
            speech = None  # What follows a cut has no counterpart in an undisturbed call.
        endings.append(ending)
    return endings


def utterance_start_ms(hearing: Hearing, endings: Sequence[Ending], index: int) -> float:
    while index and endings[index - 1].how not in (How.CUT, How.COMPLETE):
        if hearing.quiet_after_ms(index - 1) >= SAME_UTTERANCE_MS:
            break
        index -= 1
    return hearing.sounds[index].start_ms


def _judge(hearing: Hearing, index: int, place: Place | None, trust_abrupt: bool) -> Ending:
    end_ms, quiet_ms = hearing.sounds[index].end_ms, hearing.quiet_after_ms(index)
    if place and place.left_ms < NOTHING_LEFT_MS:
        return Ending(How.COMPLETE, end_ms, "it ends here in the control calls too", place)
    if hole := hearing.hole_after(index):
        return Ending(How.UNKNOWN, end_ms, hole=hole)
    abrupt = _is_abrupt(hearing, end_ms)
    clears = _clears_at(hearing, index)
    for clear in clears:
        if clear.dropped_audible or (abrupt and clear.at_ms - end_ms < SAME_SOUND_MS):
            evidence = "it cleared playback mid-utterance"
            return Ending(How.CUT, max(end_ms, clear.at_ms), evidence, place, clear.dropped_ms)
    # Where the control calls pause too, the edge is the sentence's own, and the next may only be slow.
    if abrupt and trust_abrupt and place and not place.quiet_ms and _gave_way(hearing, end_ms, quiet_ms):
        return Ending(How.CUT, end_ms, "its audio broke off mid-sound", place)
    if place and (ending := _by_controls(hearing, index, place, clears)):
        return ending
    if quiet_ms < SAME_SOUND_MS:
        return Ending(How.UNKNOWN, end_ms)  # The call ended first.
    if ending := _by_trace(hearing, index, abrupt):
        return ending
    if abrupt and trust_abrupt and quiet_ms >= UNDERRUN_MS:
        return Ending(How.CUT, end_ms, "its audio broke off mid-sound")
    return Ending(How.UNKNOWN if abrupt else How.FADED, end_ms)


def _gave_way(hearing: Hearing, end_ms: float, quiet_ms: float) -> bool:
    """A long silence that began as the caller cut in is a stop, even if the prompt comes back after it.

    Not if playback ran dry, as the agent may then have stalled.
    """
    return (
        quiet_ms >= UNDERRUN_MS
        and any(line.intent == "cut-in" and line.start_ms < end_ms < line.end_ms for line in hearing.lines)
        and not any(
            dry.start_ms < end_ms + quiet_ms and end_ms < dry.end_ms for dry in hearing.events(RanDry)
        )
    )


def _by_controls(hearing: Hearing, index: int, place: Place, clears: Sequence[Cleared]) -> Ending | None:
    end_ms = hearing.sounds[index].end_ms
    extra_quiet_ms = hearing.quiet_after_ms(index) - place.quiet_ms
    is_last = index + 1 == len(hearing.sounds)
    again_ms = end_ms + hearing.quiet_after_ms(index)
    under_line = any(line.start_ms <= end_ms and again_ms < line.end_ms for line in hearing.lines)
    # A break in a quiet part of a word is not abrupt, so it counts only if all of it is under the line.
    stopped = under_line and not place.quiet_ms and _gave_way(hearing, end_ms, extra_quiet_ms)
    longest_ms = SAME_UTTERANCE_MS if place.goes_on else SAME_SOUND_MS
    if not is_last and not stopped and extra_quiet_ms < longest_ms:
        return Ending(How.PAUSED, end_ms, "it goes on as in the control calls", place)
    # One call with the same first sentence does not show that a second had to follow.
    if place.quiet_ms and place.witnesses < 2:
        return None
    if extra_quiet_ms < UNDERRUN_MS and not clears and (is_last or _is_brief(hearing, index + 1)):
        return None
    # Cut in a pause, it decided at some time before the pause would have ended.
    at_ms = max(end_ms, clears[0].at_ms) if clears else end_ms + place.quiet_ms
    return Ending(How.CUT, at_ms, f"it goes on for {place.left_ms:.0f} ms more in the control calls", place)


def _by_trace(hearing: Hearing, index: int, abrupt: bool) -> Ending | None:
    """An agent may report a cut that it never made, so its word counts only where the audio fits it."""
    trace, end_ms = hearing.recording.trace, hearing.sounds[index].end_ms
    quiet_ms = hearing.quiet_after_ms(index)
    bounds = [event for event in trace if isinstance(event, PromptStarted | PromptEnded)]
    later = [event for event in bounds if event.time_ms >= end_ms - IN_FLIGHT_MS]
    ended = later[0] if later and isinstance(later[0], PromptEnded) else None
    if ended and ended.interrupted is False:
        goes_on = quiet_ms < SAME_UTTERANCE_MS and ended.time_ms > end_ms + quiet_ms + IN_FLIGHT_MS
        if goes_on and not abrupt and index + 1 < len(hearing.sounds):
            return Ending(How.PAUSED, end_ms, "its trace says that the prompt went on")
        return None
    starts_anew = any(
        isinstance(event, PromptStarted) and end_ms < event.time_ms <= end_ms + quiet_ms for event in later
    )
    if quiet_ms < SAME_UTTERANCE_MS and not starts_anew:
        return None
    for event in trace:
        says_cut = bool(ended and event is ended and ended.interrupted) or (
            abrupt and event.type == "barge_in"
        )
        if says_cut and -IN_FLIGHT_MS <= event.time_ms - end_ms <= min(quiet_ms, SAME_UTTERANCE_MS):
            return Ending(How.CUT, max(end_ms, event.time_ms), "its trace says that it was interrupted")
    return None


def _is_brief(hearing: Hearing, index: int) -> bool:
    """Too short to compare with the control calls."""
    return hearing.sounds[index].end_ms - hearing.sounds[index].start_ms < UNDERRUN_MS


def _clears_at(hearing: Hearing, index: int) -> list[Cleared]:
    sound = hearing.sounds[index]
    from_ms = max(sound.start_ms, sound.end_ms - IN_FLIGHT_MS)
    to_ms = sound.end_ms + hearing.quiet_after_ms(index)
    return [clear for clear in hearing.clears if from_ms <= clear.at_ms <= to_ms]


def _is_abrupt(hearing: Hearing, end_ms: float) -> bool:
    before = hearing.rms(end_ms - EDGE_MS, end_ms)
    after = hearing.rms(end_ms + 2, end_ms + 2 + EDGE_MS)
    return before > hearing.threshold * ABRUPT_LEVEL and before > after * ABRUPT_FALL


def _ends_softly(controls: Sequence[Hearing]) -> bool:
    """Whether the agent's undisturbed utterances were heard to end, and never abruptly."""
    abrupt = [
        _is_abrupt(control, sound.end_ms)
        for control in controls
        for index, sound in enumerate(control.sounds)
        if control.quiet_after_ms(index) >= UNDERRUN_MS and not control.hole_after(index)
    ]
    return bool(abrupt) and not any(abrupt)
