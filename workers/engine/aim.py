"""Where in a prompt the caller is to cut in."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenarios.language.words import words_of
from scenarios.script.steps import Cue
from scenarios.timeline.sounds import Span


@dataclass
class Aim:
    """A cut-in's cue, with what its tries have shown of the prompt."""

    cue: Cue
    later_ms: int = 0
    room_ms: float = 0
    """An utterance is let pass if it is known to end this soon after an `into_ms` cue."""
    learnt_ms: float | None = None
    """Where the cue fell in an earlier hearing of the prompt."""
    buffered: Sequence[Span] = ()
    buffered_ms: float | None = None
    """Where it falls in `buffered`, the utterance that the agent has sent ahead."""

    @property
    def into_ms(self) -> int:
        """How far into the prompt it is at least."""
        return (self.cue.into_ms or 0) + self.later_ms

    def learn(self, sounds: Sequence[Span]) -> None:
        """Of wordings that differ the shortest is kept, as its cue falls inside the others too."""
        if (offset_ms := self.offset_ms(sounds)) is not None:
            self.learnt_ms = min(offset_ms, self.learnt_ms or offset_ms)

    def offset_ms(self, sounds: Sequence[Span]) -> float | None:
        """Where a cue that depends on an utterance's length falls in it. None if that is outside it."""
        cue = self.cue
        if not sounds or (cue.before_end_ms is None and cue.word is None):
            return None
        length_ms = sounds[-1].end_ms - sounds[0].start_ms
        if cue.before_end_ms is not None:
            offset_ms: float | None = length_ms - cue.before_end_ms
        else:
            offset_ms = _word_offset_ms(cue.word or "", cue.prompt or "", sounds)
        if offset_ms is None or not 0 < offset_ms + self.later_ms < length_ms:
            return None
        return offset_ms + self.later_ms


def _word_offset_ms(word: str, prompt: str, sounds: Sequence[Span]) -> float | None:
    """The middle of a word, taking each letter and space for an equal share of the audible time."""
    text, wanted = f" {' '.join(words_of(prompt))} ", words_of(word)
    before = text.find(f" {' '.join(wanted)} ")
    if before < 0:
        return None
    share = (before + len(wanted[0]) / 2) / (len(text) - 2)
    left_ms = share * sum(sound.end_ms - sound.start_ms for sound in sounds)
    for sound in sounds:
        if sound.start_ms + left_ms <= sound.end_ms:
            break
        left_ms -= sound.end_ms - sound.start_ms
    return sound.start_ms + left_ms - sounds[0].start_ms
