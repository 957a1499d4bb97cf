"""Finds a step's moment in an utterance that is still playing."""

from collections.abc import Sequence

from presets.model import FRAME_MS
from scenarios.steps import Cue
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_SOUND_MS
from scenarios.words import words_of
from workers.engine.ear import Ear

# A moment that turns out to lie further back than this is missed, not made up for.
LATE_MS = 100
RETRY_LATER_MS = 300


def word_offset_ms(word: str, prompt: str, sounds: Sequence[Span]) -> float | None:
    """The middle of a word, taking each letter and space for an equal share of the audible time."""
    text, wanted = f" {' '.join(words_of(prompt))} ", words_of(word)
    before = text.find(f" {' '.join(wanted)} ")
    if before < 0 or not sounds:
        return None
    share = (before + len(wanted[0]) / 2) / (len(text) - 2)
    left_ms = share * sum(sound.end_ms - sound.start_ms for sound in sounds)
    for sound in sounds:
        if sound.start_ms + left_ms <= sound.end_ms:
            break
        left_ms -= sound.end_ms - sound.start_ms
    return sound.start_ms + left_ms - sounds[0].start_ms


class Aim:
    """One step's cue, with what has been learnt of its prompt."""

    def __init__(self, cue: Cue, later_ms: int, ear: Ear, room_ms: float = 0) -> None:
        """An utterance is let pass if it is known to end within `room_ms` of an `into_ms` cue."""
        self.learnt_ms: float | None = None
        """Where the cue fell in an earlier hearing of the prompt."""
        self._cue, self._later_ms, self._ear = cue, later_ms, ear
        self._room_ms = room_ms
        self._buffered: Sequence[Span] = ()
        self._buffered_ms: float | None = None

    @property
    def needs_length(self) -> bool:
        return self._cue.before_end_ms is not None or self._cue.word is not None

    @property
    def reach_ms(self) -> int:
        return (self._cue.into_ms or 0) + self._later_ms

    def learn(self, sounds: Sequence[Span]) -> None:
        """Of wordings that differ the shortest is kept, as its cue falls inside the others too."""
        offset_ms = self._offset_ms(sounds)
        if offset_ms is not None:
            self.learnt_ms = min(offset_ms, self.learnt_ms or offset_ms)

    def move_on(self) -> None:
        """A scripted prompt has its pause in the same place at each try."""
        if self._cue.into_ms is not None:
            self._later_ms += RETRY_LATER_MS

    def moment(self, start_ms: float, soonest_ms: float) -> float | None:
        """When to begin, if that is within the next frame, in the utterance that began at `start_ms`."""
        ear, cue = self._ear, self._cue
        if cue.pause is not None:
            at_ms = self._in_pause(cue.pause, start_ms)
        elif ear.quiet_ms:
            return None
        elif cue.into_ms is not None:
            at_ms = start_ms + cue.into_ms + self._later_ms
        else:
            at_ms = self._by_length(start_ms, soonest_ms)
        if at_ms is None or at_ms >= soonest_ms + FRAME_MS:
            return None
        at_ms = max(at_ms, soonest_ms)
        whole = ear.whole_utterance(start_ms) if cue.into_ms is not None and self._room_ms else ()
        return None if whole and whole[-1].end_ms < at_ms + self._room_ms else at_ms

    def _in_pause(self, number: int, start_ms: float) -> float | None:
        """Silence is a pause once it is longer than a consonant's, unless it is known to be the end."""
        ear = self._ear
        if not ear.quiet_ms and not self._later_ms:
            return None
        sounds = ear.sounds_since(start_ms)
        if len(sounds) < number or (len(sounds) == number and ear.quiet_ms < SAME_SOUND_MS):
            return None
        if len(sounds) == number == len(ear.whole_utterance(start_ms)):
            return None
        return sounds[number - 1].end_ms + SAME_SOUND_MS + self._later_ms

    def _by_length(self, start_ms: float, soonest_ms: float) -> float | None:
        sounds = self._ear.whole_utterance(start_ms)
        if sounds is not self._buffered:
            offset_ms = self._offset_ms(sounds)
            in_time = offset_ms is not None and start_ms + offset_ms >= soonest_ms - LATE_MS
            self._buffered, self._buffered_ms = sounds, offset_ms if in_time else None
        offset_ms = self.learnt_ms if self._buffered_ms is None else self._buffered_ms
        return None if offset_ms is None else start_ms + offset_ms

    def _offset_ms(self, sounds: Sequence[Span]) -> float | None:
        """None unless the cue falls inside an utterance made of these sounds."""
        cue = self._cue
        if not sounds or not self.needs_length:
            return None
        length_ms = sounds[-1].end_ms - sounds[0].start_ms
        if cue.before_end_ms is not None:
            offset_ms: float | None = length_ms - cue.before_end_ms
        else:
            offset_ms = word_offset_ms(cue.word or "", cue.prompt or "", sounds)
        if offset_ms is None or not 0 < offset_ms + self._later_ms < length_ms:
            return None
        return offset_ms + self._later_ms
