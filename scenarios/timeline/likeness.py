"""Compares the agent's audio with its own: the same speech again, and the two sides of a splice."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from scenarios.timeline import tolerances as allowed
from scenarios.timeline.hearing import PREDICTOR_ORDER, Hearing, predictor
from scenarios.timeline.sounds import Span, ratio, window_rms
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS

BLOCK_MS = 20
MIN_BLOCKS = 8


class Speech:
    """The agent's loud samples over some time, run together so that playback gaps do not shift them."""

    def __init__(self, hearing: Hearing, start_ms: float, end_ms: float) -> None:
        samples = hearing.samples(start_ms, end_ms).astype(np.float32)
        loud = np.flatnonzero(np.abs(samples) > hearing.threshold)
        self.hearing = hearing
        self.times_ms = max(start_ms, 0) + loud / hearing.per_ms
        self._block = BLOCK_MS * hearing.per_ms
        self._envelope_db = 20 * np.log10(window_rms(samples[loud], self._block))

    def count_before(self, at_ms: float) -> int:
        return int(np.searchsorted(self.times_ms, at_ms))

    def same_point(self, count: int) -> int:
        """Of the end of a sound in another call. A count that is a little off must not skip a pause."""
        ends = (self.count_before(each.end_ms) for each in self.hearing.sounds if self.hearing.is_inexact)
        near = [end for end in ends if end and abs(end - count) <= self._block]
        return min(near, key=lambda end: abs(end - count), default=min(count, len(self.times_ms)))

    def envelope_db(self, start: int, end: int) -> NDArray[np.floating]:
        return self._envelope_db[start // self._block : end // self._block]

    def matches(self, other: "Speech", start: int, end: int) -> bool:
        ours, theirs = self.envelope_db(start, end), other.envelope_db(start, end)
        if len(ours) < MIN_BLOCKS or len(theirs) < len(ours) - 1:
            return False
        return bool(np.abs(ours[: len(theirs)] - theirs[: len(ours)]).mean() < allowed.SAME_AUDIO_DB)

    def is_same_up_to(self, other: "Speech", count: int) -> bool:
        """Two answers can open with the same sentence, which would outweigh a different last word."""
        recent = max(0, count - 2 * MIN_BLOCKS * self._block)
        return self.matches(other, 0, count) and self.matches(other, recent, count)

    def goes_on_like(self, other: "Speech", count: int) -> bool:
        end = count + 2 * MIN_BLOCKS * self._block
        return self.matches(other, count, end) and self.is_distinct(end)

    def is_distinct(self, end: int) -> bool:
        return bool(self.envelope_db(0, end).std() > allowed.DISTINCT_DB)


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
    found = (_place(speech, count, other) for other in references if speech.is_same_up_to(other, count))
    places = [place for place in found if place]
    if not places or np.ptp([place.left_ms for place in places]) > allowed.SAME_LENGTH_MS:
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
    here_ms = float(other.times_ms[other.same_point(count) - 1])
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


def sounds_the_same(
    hearing: Hearing, span: Span, other: Hearing, whole: Span, *, anywhere: bool = False
) -> bool:
    """Whether `span` opens with the audio that opens `whole`, or that stands `anywhere` in it."""
    length_ms = min(span.end_ms - span.start_ms, whole.end_ms - whole.start_ms, allowed.COMPARED_MS)
    if length_ms < allowed.LEAST_COMPARED_MS or hearing.per_ms != other.per_ms:
        return False
    until_ms = whole.end_ms if anywhere else whole.start_ms + length_ms
    ours = hearing.samples(span.start_ms, span.start_ms + length_ms).astype(np.float32)
    around = other.samples(whole.start_ms - allowed.SLIP_MS, until_ms + allowed.SLIP_MS).astype(np.float32)
    if len(around) < len(ours):
        return False
    theirs = around[_best_match(ours, around) :][: len(ours)]
    if _correlation(ours, theirs) <= allowed.SAME_WAVEFORM:
        return False
    # Any two steady voices of one pitch have the same waveform, so they must also swell alike.
    floor = max(hearing.threshold, 3 * hearing.background, 3 * other.background)
    levels = (np.maximum(window_rms(each, BLOCK_MS * hearing.per_ms), floor) for each in (ours, theirs))
    ours_db, theirs_db = (20 * np.log10(each) for each in levels)
    return bool(
        np.abs(ours_db - theirs_db).mean() < allowed.SAME_AUDIO_DB and ours_db.std() > allowed.DISTINCT_DB
    )


def goes_back(hearing: Hearing, cut: Span, onward: Span) -> bool:
    """Whether speech takes up a cut utterance from a little before the cut.

    It must begin inside a run of words, since a new reply may open with the same sentence by chance.
    """

    def piece(start_ms: float) -> NDArray[np.float32]:
        return hearing.samples(start_ms, start_ms + allowed.REWIND_MS).astype(np.float32)

    ours, said = piece(onward.start_ms), hearing.samples(cut.start_ms, cut.end_ms).astype(np.float32)
    levels = window_rms(ours, BLOCK_MS * hearing.per_ms)
    if len(said) <= len(ours) or not len(levels) or (20 * np.log10(levels + 1)).std() < allowed.DISTINCT_DB:
        return False
    at_ms = cut.start_ms + _best_match(ours, said) / hearing.per_ms
    last_ms = cut.end_ms - allowed.REWIND_MS
    return (
        hearing.rms(at_ms - 3 * BLOCK_MS, at_ms) > hearing.usual / ratio(allowed.STRONG_UNDER_USUAL_DB)
        and _correlation(ours, piece(at_ms)) > allowed.SAME_SAMPLES
        and _correlation(piece(last_ms), piece(last_ms + onward.start_ms - at_ms)) > allowed.SAME_WAVEFORM
    )


def _correlation(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    size = float(np.linalg.norm(one) * np.linalg.norm(other))
    return float(one @ other) / size if size and len(one) == len(other) else 0.0


def _best_match(ours: NDArray[np.float32], around: NDArray[np.float32]) -> int:
    """The offset in `around` at which it is most like `ours`."""
    size = 1 << len(around).bit_length()
    match = np.fft.irfft(np.fft.rfft(around, size) * np.fft.rfft(ours, size).conj())
    energy = np.cumsum(np.r_[0, around.astype(np.float64) ** 2])
    norms = np.sqrt(energy[len(ours) :] - energy[: -len(ours)] + 1)
    return int((match[: len(norms)] / norms).argmax())


def outline_db(samples: NDArray[np.int16], per_ms: int) -> tuple[int, ...]:
    """The level of each block, which is enough to know the same audio again."""
    levels = window_rms(samples[: allowed.COMPARED_MS * per_ms], BLOCK_MS * per_ms)
    return tuple(np.round(20 * np.log10(np.maximum(levels, 1))).astype(int).tolist())


def has_outline(hearing: Hearing, span: Span, outline: Sequence[int]) -> bool:
    """Whether the span opens with that audio, give or take what the agent took to be in flight."""
    floor_db = 20 * np.log10(max(hearing.threshold, 3 * hearing.background))
    wanted = np.maximum(outline, floor_db)[MIN_BLOCKS:]
    wanted = wanted[: int((span.end_ms - span.start_ms) // BLOCK_MS) - 2 * MIN_BLOCKS]
    if len(wanted) * BLOCK_MS < allowed.LEAST_COMPARED_MS or wanted.std() < allowed.DISTINCT_DB:
        return False
    for slip_ms in range(-allowed.SLIP_MS, allowed.SLIP_MS, 5):
        start_ms = span.start_ms + MIN_BLOCKS * BLOCK_MS + slip_ms
        heard = outline_db(hearing.samples(start_ms, start_ms + len(wanted) * BLOCK_MS), hearing.per_ms)
        if (
            len(heard) == len(wanted)
            and np.abs(np.maximum(heard, floor_db) - wanted).mean() < allowed.SAME_AUDIO_DB
        ):
            return True
    return False


class Splice(Enum):
    """Whether speech takes up where earlier speech broke off."""

    SURE = auto()
    LIKELY = auto()
    UNKNOWN = auto()
    FRESH = auto()


def splice(hearing: Hearing, end_ms: float, start_ms: float) -> Splice:
    """A voice changes little in 16 ms, so the two sides of a cut have one level and one timbre."""
    window_ms, fall_db, rise_db = allowed.WINDOW_MS, 0.0, 0.0
    if hearing.background:
        (end_ms, fall_db), (start_ms, rise_db) = hearing.step(end_ms, -1), hearing.step(start_ms, 1)
    last, first = hearing.rms(end_ms - window_ms, end_ms), hearing.rms(start_ms, start_ms + window_ms)
    if not last or not first or hearing.follows_other(start_ms):
        return Splice.UNKNOWN
    step_db = 20 * np.log10(first / last)
    swell_db = 20 * np.log10(max(hearing.rms(start_ms + window_ms, start_ms + 4 * window_ms), 1) / first)
    shape_db = _shape_distance_db(
        hearing.samples(end_ms - allowed.SPLICE_MS, end_ms),
        hearing.samples(start_ms, start_ms + allowed.SPLICE_MS),
    )
    is_level = abs(step_db) < allowed.SPLICE_LEVEL_DB and swell_db < allowed.SPLICE_RISE_DB
    is_loud = last > hearing.usual / ratio(allowed.LOUD_UNDER_USUAL_DB)
    if hearing.background:
        if not is_loud:
            return Splice.UNKNOWN
        # The background blurs the timbre, but a step at both edges is itself rare in natural speech.
        is_stepped = min(fall_db, rise_db) > allowed.SPLICE_STEP_DB
        is_sure = is_level and is_stepped and shape_db < allowed.STEPPED_SPLICE_SHAPE_DB
        is_unlike = shape_db > allowed.FRESH_SHAPE_DB or abs(step_db) > allowed.FRESH_DROP_DB
        is_fresh = is_unlike and fall_db > allowed.ABRUPT_STEP_DB
    else:
        is_strong = last > hearing.usual / ratio(allowed.STRONG_UNDER_USUAL_DB)
        is_sure = is_level and is_strong and shape_db < allowed.SPLICE_SHAPE_DB
        swells = swell_db > allowed.FRESH_RISE_DB or first < hearing.usual / ratio(allowed.MID_WORD_ONSET_DB)
        is_fresh = is_loud and swells and -step_db > allowed.FRESH_DROP_DB
    if is_sure or is_fresh:
        return Splice.SURE if is_sure else Splice.FRESH
    is_likely = shape_db < allowed.LIKELY_SPLICE_SHAPE_DB and abs(step_db) < allowed.LIKELY_SPLICE_LEVEL_DB
    is_telling = not hearing.background or min(fall_db, rise_db) > allowed.SPLICE_STEP_DB - 2
    return Splice.LIKELY if is_likely and is_telling else Splice.UNKNOWN


def _shape_distance_db(one: NDArray[np.int16], other: NDArray[np.int16]) -> float:
    """Itakura's: how much worse each is predicted by the other's linear predictor than by its own."""
    if min(len(one), len(other)) <= 2 * PREDICTOR_ORDER:
        return float("inf")
    pieces = [each.astype(np.float64) for each in (one, other)]
    predictors = [predictor(each) for each in pieces]
    (own, foreign), (theirs, its_own) = (
        [np.mean(np.convolve(piece, each, "valid") ** 2) + 1e-3 for each in predictors] for piece in pieces
    )
    return float(5 * np.log10(foreign / own * theirs / its_own))
