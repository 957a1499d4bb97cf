"""Compares what the agent said with what it said, undisturbed, in the control calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import window_rms
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS

BLOCK_MS = 20
MIN_BLOCKS = 8
# The same audio differs by about 0 dB a block, and other speech by about 6.
SAME_AUDIO_DB = 1.5
# A steady tone matches itself at any offset, so its match says nothing about the place.
DISTINCT_DB = 2.0
SAME_LENGTH_MS = 300


class Speech:
    """The agent's loud samples over some time, run together so that playback gaps do not shift them."""

    def __init__(self, hearing: Hearing, start_ms: float, end_ms: float) -> None:
        samples = hearing.samples(start_ms, end_ms).astype(np.float32)
        loud = np.flatnonzero(np.abs(samples) > hearing.threshold)
        self.hearing = hearing
        self.times_ms = start_ms + loud / hearing.per_ms
        self._block = BLOCK_MS * hearing.per_ms
        self._envelope_db = 20 * np.log10(window_rms(samples[loud], self._block))

    def count_before(self, at_ms: float) -> int:
        return int(np.searchsorted(self.times_ms, at_ms))

    def envelope_db(self, start: int, end: int) -> NDArray[np.floating]:
        return self._envelope_db[start // self._block : end // self._block]

    def matches(self, other: "Speech", start: int, end: int) -> bool:
        ours, theirs = self.envelope_db(start, end), other.envelope_db(start, end)
        if len(ours) < MIN_BLOCKS or len(theirs) < len(ours) - 1:
            return False
        return bool(np.abs(ours[: len(theirs)] - theirs[: len(ours)]).mean() < SAME_AUDIO_DB)

    def goes_on_like(self, other: "Speech", count: int) -> bool:
        end = count + 2 * MIN_BLOCKS * self._block
        return self.matches(other, count, end) and self.is_distinct(end)

    def is_distinct(self, end: int) -> bool:
        return bool(self.envelope_db(0, end).std() > DISTINCT_DB)


@dataclass(frozen=True)
class Place:
    """What the control calls did at the point that this call has reached."""

    left_ms: float
    """How much of the utterance was still to come."""
    quiet_ms: float
    """How long they were silent from here."""
    goes_on: bool
    """Whether this call's next sound is also their next sound."""
    witnesses: int
    length_ms: float
    """How much of their turn had been loud by the utterance's end, which playback gaps do not change."""


def turns(controls: Sequence[Hearing], prompt: str | None) -> list[Speech]:
    """What the agent said in the control calls after the caller said `prompt`, or at first if None."""
    found = []
    for control in controls:
        starts = [(None, 0.0), *((line.text, line.end_ms) for line in control.lines)]
        ends = [*(line.start_ms for line in control.lines), control.end_ms]
        for (text, start_ms), end_ms in zip(starts, ends, strict=True):
            if text == prompt:
                found.append(Speech(control, start_ms, end_ms))
                break
    return found


def find_place(speech: Speech, at_ms: float, references: Sequence[Speech]) -> Place | None:
    """None unless the speech up to `at_ms` was heard in a control call, and all that had it agree."""
    count = speech.count_before(at_ms)
    found = (_place(speech, count, other) for other in references if speech.matches(other, 0, count))
    places = [place for place in found if place]
    if not places or np.ptp([place.left_ms for place in places]) > SAME_LENGTH_MS:
        return None
    # Any tone matches any other, so only one length in every control call shows that it is the same one.
    one_length = np.ptp([place.length_ms for place in places]) <= BLOCK_MS / 2
    if not speech.is_distinct(count) and not (one_length and len(places) == len(references) > 1):
        return None
    return Place(
        left_ms=min(place.left_ms for place in places),
        quiet_ms=min(place.quiet_ms for place in places),
        goes_on=any(place.goes_on for place in places),
        witnesses=len(places),
        length_ms=places[0].length_ms,
    )


def _place(speech: Speech, count: int, other: Speech) -> Place | None:
    control = other.hearing
    here_ms = float(other.times_ms[min(count, len(other.times_ms)) - 1])
    index = max((i for i, sound in enumerate(control.sounds) if sound.start_ms <= here_ms), default=0)
    sound_ends = control.sounds[index].end_ms - here_ms < 2 * BLOCK_MS
    quiet_ms = control.quiet_after_ms(index) if sound_ends else 0.0
    while index + 1 < len(control.sounds) and control.quiet_after_ms(index) < SAME_UTTERANCE_MS:
        index += 1
    left_ms = max(0.0, control.sounds[index].end_ms - here_ms)
    if max(left_ms, control.quiet_after_ms(index)) < SAME_UTTERANCE_MS:
        return None  # The control call ended here, so it does not show how much was left.
    length_ms = other.count_before(control.sounds[index].end_ms) / control.per_ms
    return Place(left_ms, quiet_ms, speech.goes_on_like(other, count), witnesses=1, length_ms=length_ms)
