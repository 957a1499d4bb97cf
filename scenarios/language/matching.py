"""Loose comparison of what was said with what a recogniser or an agent wrote down."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from scenarios.language.base import Language

Words = Sequence[str]

# "Colour" and "color" are 91 alike; "Tuesday" and "Thursday", 80.
_SAME_WORD = 85
_LIKE = 0.6
# No prompt or turn is longer, and comparing costs the product of two lengths.
_MOST_CHARACTERS = 20_000


def spoken(text: str, language: Language) -> list[str]:
    """The words, with every number as single digits: "10:15" and "ten fifteen" are both 1, 0, 1, 5."""
    return language.split(language.fold(text[:_MOST_CHARACTERS]))


def letters(words: Words) -> int:
    """The length of the words as written out, with spaces, which follows the time that they take to say."""
    return sum(4 if word.isdigit() else len(word) + 1 for word in words)


@dataclass(frozen=True)
class Match:
    """The words that two texts have in common, in order."""

    said: Words
    written: Words
    pairs: Sequence[tuple[int, int]]
    """Where each stands in `said` and in `written`."""
    language: Language

    @property
    def found(self) -> float:
        """The share of the said words that were written."""
        return len(self.pairs) / max(1, len(self.said))

    @property
    def alike(self) -> bool:
        """Whether the shorter is mostly a part of the longer."""
        return len(self.pairs) >= _LIKE * max(1, min(len(self.said), len(self.written)))


@lru_cache(maxsize=1024)  # Each history event repeats all the messages before it.
def match(said: str, written: str, language: Language) -> Match:
    ours, theirs = spoken(said, language), spoken(written, language)
    known = dict.fromkeys(ours)
    respelled = {word: word if word in known else _nearest(word, list(known)) for word in set(theirs)}
    blocks = LCSseq.editops(ours, [respelled[word] for word in theirs]).as_matching_blocks()
    pairs = [(block.a + n, block.b + n) for block in blocks for n in range(block.size)]
    return Match(ours, theirs, pairs, language)


def places(text: str, phrase: str, language: Language) -> list[int]:
    """Where the phrase starts among the text's `spoken` words. A long one may be a word in five off."""
    words, wanted = spoken(text, language), spoken(phrase, language)
    size = len(wanted)
    windows = ((at, " ".join(words[at : at + size + size // 5])) for at in range(len(words)))
    may_miss = 0 if any(map(str.isdigit, wanted)) else size // 5
    opening = wanted[: 1 + may_miss]
    return [
        at
        for at, window in windows
        if _nearest(words[at], opening) in opening
        and len(match(phrase, window, language).pairs) >= size - may_miss
    ]


def _nearest(word: str, known: Words) -> str:
    return next((other for other in known if fuzz.ratio(word, other) >= _SAME_WORD), word)
