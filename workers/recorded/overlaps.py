"""Finds where the caller cut in, and what the agent did then."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from workers.recorded.speech import Sound

# Agents pause for up to about 950 ms inside an utterance, and may start anew 1,200 ms after a stop.
STOPPED_MS = 1100
# Audio that arrives late also breaks off, but not for this long.
CUT_QUIET_MS = 400
_CUT_DB, _SURELY_CUT_DB = -12, -6
# At the end of a file, less silence than this may be a gap between two words.
_LAST_QUIET_MS, _LAST_QUIET_IF_CUT_MS = 200, 80
_SAME_TURN_MS, _REACTION_MS = 800, 150
_LEAST_OVERLAP_MS = 30
# An utterance that dies away later than both of these has simply been finished.
_AFTER_ONSET_MS, _AFTER_CALLER_MS = 3000, 1000
_LATEST_CUT_MS = 3000


@dataclass(frozen=True, slots=True)
class Stretch:
    """Sounds that make one turn of the caller, or one utterance of the agent."""

    sounds: Sequence[Sound]

    @property
    def start_ms(self) -> float:
        return self.sounds[0].start_ms

    @property
    def end_ms(self) -> float:
        return self.sounds[-1].end_ms


@dataclass(frozen=True, slots=True)
class Overlap:
    turn: Stretch
    utterance: Stretch
    stop_ms: float | None
    """None if the agent talked on, or was still talking when the recording ended."""
    was_cut: bool
    """Whether the utterance broke off mid-sound, and so would not have ended there anyway."""
    left_ms: float
    """How long the recording goes on after the utterance."""

    @property
    def onset_ms(self) -> float:
        return self.turn.start_ms


def utterances_of(agent: Sequence[Sound], caller: Sequence[Sound]) -> list[Stretch]:
    starts_ms = [sound.start_ms for sound in caller]

    def had_cause(sound: Sound) -> bool:
        begun = bisect_left(starts_ms, sound.end_ms)
        return begun > 0 and caller[begun - 1].end_ms > sound.end_ms - _AFTER_CALLER_MS

    def parted(sound: Sound, following: Sound) -> bool:
        was_cut = had_cause(sound) and sound.last_db > _SURELY_CUT_DB
        return following.start_ms - sound.end_ms >= (CUT_QUIET_MS if was_cut else STOPPED_MS)

    paused = [one for one, two in pairwise(agent) if two.start_ms - one.end_ms < STOPPED_MS]
    abrupt = [sound.last_db > _SURELY_CUT_DB for sound in paused if not had_cause(sound)]
    if sum(abrupt) > len(abrupt) / 2:
        # A voice that is spliced together breaks off at every pause, so its breaking off shows nothing.
        agent = [replace(sound, last_db=min(sound.last_db, _CUT_DB)) for sound in agent]
    return _split(agent, [parted(*pair) for pair in pairwise(agent)])


def turns_of(caller: Sequence[Sound], utterances: Sequence[Stretch]) -> list[Stretch]:
    starts_ms, ends_ms = [each.start_ms for each in utterances], [each.end_ms for each in utterances]

    def parted(sound: Sound, following: Sound) -> bool:
        at_ms = following.start_ms
        answered = bisect_left(starts_ms, sound.end_ms) < bisect_left(starts_ms, at_ms)
        # A stop too soon to be a reaction to these words is one to the words before.
        was_stopping = bisect_left(ends_ms, at_ms) < bisect_left(ends_ms, at_ms + _REACTION_MS)
        return answered or at_ms - sound.end_ms >= (STOPPED_MS if was_stopping else _SAME_TURN_MS)

    return _split(caller, [parted(*pair) for pair in pairwise(caller)])


def find_overlaps(
    turns: Sequence[Stretch], utterances: Sequence[Stretch], end_ms: float
) -> Iterator[Overlap]:
    starts_ms = [utterance.start_ms for utterance in utterances]
    for index, turn in enumerate(turns):
        if not (begun := bisect_left(starts_ms, turn.start_ms)):
            continue
        utterance = utterances[begun - 1]
        if not any(_shared_ms(sound, turn) >= _LEAST_OVERLAP_MS for sound in utterance.sounds):
            continue
        over_ms, was_cut = utterance.end_ms, utterance.sounds[-1].last_db > _CUT_DB
        has_ended = end_ms - over_ms >= (_LAST_QUIET_IF_CUT_MS if was_cut else _LAST_QUIET_MS)
        latest_ms = turn.end_ms + (_LATEST_CUT_MS if was_cut else _AFTER_CALLER_MS)
        # A stop belongs to the last turn that began before it.
        is_last = index + 1 == len(turns) or turns[index + 1].start_ms + _LEAST_OVERLAP_MS > over_ms
        stopped = has_ended and is_last and over_ms <= max(latest_ms, turn.start_ms + _AFTER_ONSET_MS)
        stop_ms = over_ms - turn.start_ms if stopped else None
        yield Overlap(turn, utterance, stop_ms, stopped and was_cut, end_ms - over_ms)


def unprompted_stops(turns: Sequence[Stretch], utterances: Sequence[Stretch], end_ms: float) -> list[float]:
    """When the agent broke off with no caller speech during the utterance's last seconds."""
    starts_ms, found = [turn.start_ms for turn in turns], []
    following_ms = [*(utterance.start_ms for utterance in utterances), end_ms][1:]
    for utterance, next_ms in zip(utterances, following_ms, strict=True):
        if utterance.sounds[-1].last_db > _SURELY_CUT_DB and next_ms - utterance.end_ms >= STOPPED_MS:
            begun = bisect_right(starts_ms, utterance.end_ms + 100)
            if not begun or turns[begun - 1].end_ms < max(
                utterance.start_ms, utterance.end_ms - _LATEST_CUT_MS
            ):
                found.append(utterance.end_ms)
    return found


def _shared_ms(sound: Sound, turn: Stretch) -> float:
    return min(sound.end_ms, turn.end_ms) - max(sound.start_ms, turn.start_ms)


def _split(sounds: Sequence[Sound], parted: Sequence[bool]) -> list[Stretch]:
    edges = [0, *(index for index, each in enumerate(parted, 1) if each), len(sounds)]
    return [Stretch(sounds[start:end]) for start, end in pairwise(edges) if start < end]
