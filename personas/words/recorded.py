"""Which recordings, known by their file stems, make a line."""

import re
import unicodedata
from collections.abc import Iterable

from personas.words.numbers import cardinal

Words = tuple[str, ...]

_NUMERALS = {cardinal(digit): str(digit) for digit in range(10)}
_TAKE = re.compile(r"(?P<text>.+)_(?P<speaker>[^\W\d_][^_]*)_\d+")
# In a quantity the signs matter: $4.50 is not the digits 4, 5 and 0.
_WORD = re.compile(r"[$£€]\d[\d.,]*\d%?|[$£€]\d|\d+(?:[.,:/]\d+)+%?|\d+(?:%|st\b|nd\b|rd\b|th\b)|\d|[^\s\d]+")


def words_of(text: str) -> Words:
    """Without case or punctuation, and with a run of digits taken one by one."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    words: list[str] = []
    for piece in re.split(r"(?=[$£€]\d)", text):
        for token in _WORD.findall(piece):
            if any(character.isdigit() for character in token):
                words.append(token)
            else:
                words += "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in token).split()
    return tuple(_NUMERALS.get(word, word) for word in words)


class Catalogue:
    """A stem is `TEXT` or `TEXT_SPEAKER_TAKE`. Stems of the first kind count as one nameless speaker."""

    def __init__(self, stems: Iterable[str], speaker: str | None) -> None:
        self._said: dict[str, dict[Words, list[str]]] = {}
        for stem in sorted(stems):
            match = _TAKE.fullmatch(stem)
            text, who = (match["text"], match["speaker"].casefold()) if match else (stem, "")
            self._said.setdefault(who, {}).setdefault(words_of(text), []).append(stem)
        self.speakers = sorted(who for who in self._said if who)
        self._chosen = sorted(self._said) if speaker is None else [speaker.casefold()]

    def missing(self, text: str) -> list[str]:
        """The words lacked by the speaker who comes nearest to the line."""
        return list(dict.fromkeys(self._nearest(text)[0]))

    def stems(self, text: str, take: int) -> list[str]:
        """In order, all of one speaker. A take changes the recordings, and never the speaker."""
        parts = self._nearest(text)[1]
        return [takes[(take + parts[:at].count(takes)) % len(takes)] for at, takes in enumerate(parts)]

    def _nearest(self, text: str) -> tuple[list[str], list[list[str]]]:
        words = words_of(text)
        covers = [_cover(words, self._said.get(who, {})) for who in self._chosen or [""]]
        return min(covers, key=lambda cover: len(cover[0]))


def _cover(words: Words, said: dict[Words, list[str]]) -> tuple[list[str], list[list[str]]]:
    """The words left out and each part's takes, with the fewest left out and then the fewest joins."""
    lengths = sorted({len(phrase) for phrase in said} - {0})
    best: list[tuple[list[str], list[list[str]]]] = [([], [])]
    for end, word in enumerate(words, 1):
        options = [([*best[-1][0], word], best[-1][1])]
        for start in (end - length for length in lengths if length <= end):
            if takes := said.get(words[start:end]):
                options.append((best[start][0], [*best[start][1], takes]))
        best.append(min(options, key=lambda option: (len(option[0]), len(option[1]))))
    return best[-1]
