"""From the speech on two channels to what a timeline starts from: the caller's lines, the agent's sounds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from orchestrator.store.real_calls import BRIEF_STEP, WORDY_STEP
from scenarios.recording import Said
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.hearing import Sound
from scenarios.timeline.sounds import Span
from workers.recorded.speech import Speech

# Of the level at a sound's end. A cut in a consonant reaches only the first, and so may a word's own end.
_CUT_DB, _SURELY_CUT_DB = -12, -6
_SAME_TURN_MS, _FASTEST_STOP_MS = 800, 150

S = TypeVar("S", bound=Span)


@dataclass(frozen=True, slots=True)
class Turn:
    line: Said
    speech: Sequence[Speech]


def sounds_of(agent: Sequence[Speech], caller: Sequence[Speech]) -> list[Sound]:
    """The fainter a sound's last moment, the more must agree before it is said to break off."""
    starts_ms = [each.start_ms for each in caller]

    def since_caller_ms(sound: Speech) -> float:
        begun = bisect_left(starts_ms, sound.end_ms)
        return sound.end_ms - caller[begun - 1].end_ms if begun else float("inf")

    is_last = [two.start_ms - one.end_ms >= allowed.STOPPED_MS for one, two in pairwise(agent)] + [True]
    own_pauses = [
        sound.last_db > _SURELY_CUT_DB
        for sound, last in zip(agent, is_last, strict=False)
        if not last and since_caller_ms(sound) >= allowed.REACTION_MS
    ]
    # A voice that is spliced together breaks off at every pause, so its breaking off shows nothing.
    is_spliced = sum(own_pauses) > len(own_pauses) / 2

    sounds: list[Sound] = []
    began_ms = 0.0
    for sound, last in zip(agent, is_last, strict=False):
        if not sounds or _yields_floor(sounds[-1], sound):
            began_ms = sound.start_ms
        if sound.last_db > _SURELY_CUT_DB:
            breaks_off = last or since_caller_ms(sound) < allowed.REACTION_MS
        else:
            was_talked_over = since_caller_ms(sound) < min(allowed.LATEST_STOP_MS, sound.end_ms - began_ms)
            breaks_off = sound.last_db > _CUT_DB and last and was_talked_over
        sounds.append(Sound(sound.start_ms, sound.end_ms, breaks_off and not is_spliced))
    return sounds


def turns_of(caller: Sequence[Speech], agent: Sequence[Sound]) -> list[Turn]:
    floors = _runs(agent, [_yields_floor(*pair) for pair in pairwise(agent)])
    starts_ms, ends_ms = [each[0].start_ms for each in floors], [each[-1].end_ms for each in floors]

    def parted(speech: Speech, following: Speech) -> bool:
        at_ms = following.start_ms
        answered = bisect_left(starts_ms, speech.end_ms) < bisect_left(starts_ms, at_ms)
        # A stop too soon to be a reaction to these words is one to the words before.
        was_stopping = bisect_left(ends_ms, at_ms) < bisect_left(ends_ms, at_ms + _FASTEST_STOP_MS)
        return answered or at_ms - speech.end_ms >= (allowed.STOPPED_MS if was_stopping else _SAME_TURN_MS)

    def turn(speech: Sequence[Speech]) -> Turn:
        start_ms, end_ms = speech[0].start_ms, speech[-1].end_ms
        begun = bisect_left(starts_ms, start_ms)
        cuts_in = any(
            min(sound.end_ms, end_ms) - max(sound.start_ms, start_ms) >= allowed.LEAST_OVERLAP_MS
            for sound in (floors[begun - 1] if begun else ())
        )
        is_brief = sum(each.end_ms - each.start_ms for each in speech) < allowed.BACKCHANNEL_MS
        step = BRIEF_STEP if is_brief else WORDY_STEP
        return Turn(Said(start_ms, end_ms, "", "cut-in" if cuts_in else "turn", step), speech)

    return [turn(speech) for speech in _runs(caller, [parted(*pair) for pair in pairwise(caller)])]


def _yields_floor(sound: Sound, following: Span) -> bool:
    quiet_ms = following.start_ms - sound.end_ms
    return quiet_ms >= (allowed.GAVE_WAY_MS if sound.breaks_off else allowed.STOPPED_MS)


def _runs(spans: Sequence[S], parted: Sequence[bool]) -> list[Sequence[S]]:
    edges = [0, *(index for index, each in enumerate(parted, 1) if each), len(spans)]
    return [spans[start:end] for start, end in pairwise(edges) if start < end]
