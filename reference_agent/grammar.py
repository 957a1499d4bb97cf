"""What the recogniser can hear: a finite-state grammar of phrases and digits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

Words = tuple[str, ...]
Transition = tuple[int, int, float, str] | tuple[int, int, float]
"""From a state to a state, with a chance and perhaps a word."""

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SILENCE = "<sil>"
_PHONES = "AA AE AH AO AW AY B CH D EH ER EY F G HH IH IY JH K L M N NG OW P R S SH T UW V W Y Z"
STRAY_SOUNDS = {f"[{phone}]": phone for phone in _PHONES.split()}
"""Speech outside the grammar fits a string of these better than it fits any phrase."""

_MOST_WORDS_LOST = 2
# Short words fit almost anything, so starting a phrase is dear and carrying on with one is free.
_PHRASE, _LOST_START, _STRAY, _PAUSE = 1e-10, 1e-20, 1e-13, 0.1
# A lone word has no others to make up for a dear start.
_LONE_WORD = 1e-6
_FIRST_DIGIT, _NEXT_DIGIT = 1e-14, 1e-6
_ONE_DIGIT, _MORE_DIGITS = 1, 2


def words_of(text: str) -> Words:
    return tuple(re.findall(r"[\w']+", text.lower()))


@dataclass(frozen=True)
class Grammar:
    phrases: frozenset[Words]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Grammar":
        return cls(frozenset(filter(None, map(words_of, texts))))

    @property
    def vocabulary(self) -> set[str]:
        return {*DIGITS, *(word for phrase in self.phrases for word in phrase)}

    def transitions(self) -> list[Transition]:
        """State 0 lies between phrases, so one may follow another. Those that begin alike share states."""
        arcs: set[Transition] = {(0, 0, _PAUSE, SILENCE)}
        arcs |= {(0, 0, _STRAY, sound) for sound in STRAY_SOUNDS}
        for digit in DIGITS:
            arcs.add((0, _ONE_DIGIT, _FIRST_DIGIT, digit))
            arcs |= {(state, _MORE_DIGITS, _NEXT_DIGIT, digit) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs |= {(state, state, _PAUSE, SILENCE) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs.add((_MORE_DIGITS, 0, 1.0))
        states: dict[Words, int] = {(): 0}
        numbers = count(_MORE_DIGITS + 1)
        for phrase in sorted(self.phrases):
            entry = _PHRASE if len(phrase) > 1 else _FIRST_DIGIT if phrase[0] in DIGITS else _LONE_WORD
            for index, word in enumerate(phrase):
                said = phrase[: index + 1]
                if said not in states:
                    states[said] = next(numbers)
                state = states[said]
                arcs.add((states[said[:-1]], state, 1.0 if index else entry, word))
                arcs.add((state, state, _PAUSE, SILENCE))
                if 0 < index <= min(_MOST_WORDS_LOST, len(phrase) - 2):
                    arcs.add((0, state, _LOST_START, word))
                if said in self.phrases:
                    arcs.add((state, 0, 1.0))
        return sorted(arcs)
