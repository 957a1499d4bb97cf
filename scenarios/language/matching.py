"""Loose comparison of what was said with what a recogniser or an agent wrote down."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from personas.words.numbers import cardinal, ordinal

Words = Sequence[str]

# "Colour" and "color" are 91 alike; "Tuesday" and "Thursday", 80.
_SAME_WORD = 85
_LIKE = 0.6
# No prompt or turn is longer, and comparing costs the product of two lengths.
_MOST_CHARACTERS = 20_000
_CARDINALS = {cardinal(n): n for n in (*range(20), *range(20, 100, 10))}
_VALUES = (
    _CARDINALS
    | {ordinal(n): n for n in _CARDINALS.values()}
    | {f"{word}th": n for word, n in _CARDINALS.items() if n < 20}  # Misspelt, as "nineth" is.
)
_SCALES = {"hundred": 100, "thousand": 1000, "million": 1_000_000}
_SPELLINGS = {"yeah": "yes", "yep": "yes", "yup": "yes", "ok": "okay", "nope": "no", "sometime": "some time"}
_REWRITES = [
    (re.compile(pattern), written)
    for pattern, written in {
        "\u2019": "'",
        r"(?<=\d)(?:[:.]00|st|nd|rd|th)\b|\bo'clock\b": " ",
        r"(?<![a-z])([ap])\. ?m\b": r"\1m",
        r"\b(?:can't|cannot)": "can not",
        r"n't\b": " not",
        r"'d\b": " would",
        r"'m\b": " am",
        r"'ll\b": " will",
        r"'re\b": " are",
        r"'ve\b": " have",
        r"\b(it|that|what|there)'s\b": r"\1 is",
        r"'s\b|'": "",
    }.items()
]


def spoken(text: str) -> list[str]:
    """The words, with every number as single digits: "10:15" and "ten fifteen" are both 1, 0, 1, 5."""
    text = text[:_MOST_CHARACTERS].casefold()
    for pattern, written in _REWRITES:
        text = pattern.sub(written, text)
    words = re.findall(r"[^\W\d_]+|[\d*#]", text)
    return list(_with_digits([part for word in words for part in _SPELLINGS.get(word, word).split()]))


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

    @property
    def found(self) -> float:
        """The share of the said words that were written."""
        return len(self.pairs) / max(1, len(self.said))

    @property
    def alike(self) -> bool:
        """Whether the shorter is mostly a part of the longer."""
        return len(self.pairs) >= _LIKE * max(1, min(len(self.said), len(self.written)))


@lru_cache(maxsize=1024)  # Each history event repeats all the messages before it.
def match(said: str, written: str) -> Match:
    ours, theirs = spoken(said), spoken(written)
    known = dict.fromkeys(ours)
    respelled = {word: word if word in known else _nearest(word, list(known)) for word in set(theirs)}
    blocks = LCSseq.editops(ours, [respelled[word] for word in theirs]).as_matching_blocks()
    return Match(ours, theirs, [(block.a + n, block.b + n) for block in blocks for n in range(block.size)])


def places(text: str, phrase: str) -> list[int]:
    """Where the phrase starts among the text's `spoken` words. A long one may be a word in five off."""
    words, wanted = spoken(text), spoken(phrase)
    size = len(wanted)
    windows = ((at, " ".join(words[at : at + size + size // 5])) for at in range(len(words)))
    may_miss = 0 if any(map(str.isdigit, wanted)) else size // 5
    opening = wanted[: 1 + may_miss]
    return [
        at
        for at, window in windows
        if _nearest(words[at], opening) in opening and len(match(phrase, window).pairs) >= size - may_miss
    ]


def _nearest(word: str, known: Words) -> str:
    return next((other for other in known if fuzz.ratio(word, other) >= _SAME_WORD), word)


def _with_digits(words: Words) -> Iterator[str]:
    at = 0
    while at < len(words):
        beside_number = any(word in _VALUES for word in words[max(0, at - 1) : at + 2])
        if words[at] in _VALUES:
            value, at = _number(words, at)
            yield from str(value)
        else:
            yield "0" if words[at] == "oh" and beside_number else words[at]
            at += 1


def _number(words: Words, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends. `room` is what the next word must stay under."""
    total, group, room = 0, 0, 100
    while at < len(words):
        word = words[at]
        if word in _SCALES and group:
            room = _SCALES[word]
            total, group = (total, group * room) if room == 100 else (total + group * room, 0)
        elif _VALUES.get(word, room) < room and (_VALUES[word] or not total + group):
            group += _VALUES[word]
            room = 10 if _VALUES[word] >= 20 else 0
        elif not (word == "and" and room >= 100 and at + 1 < len(words) and words[at + 1] in _VALUES):
            break
        at += 1
    return total + group, at
