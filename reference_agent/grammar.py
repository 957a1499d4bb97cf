"""What the recogniser can hear: a finite-state grammar of phrases and digits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

from reference_agent.intents import DIGITS

Words = tuple[str, ...]
Transition = tuple[int, int, float, str] | tuple[int, int, float]
"""From a state to a state, with a chance and perhaps a word."""

SILENCE = "<sil>"
_PHONES = "AA AE AH AO AW AY B CH D EH ER EY F G HH IH IY JH K L M N NG OW P R S SH T UW V W Y Z"
STRAY_SOUNDS = {f"[{phone}]": phone for phone in _PHONES.split()}
"""Speech outside the grammar fits a string of these better than it fits any phrase."""

_MOST_WORDS_LOST = 2
_ANNOUNCES_DIGITS = "number"
# Short words fit almost anything, so starting a phrase is dear and carrying on with one is free.
_PHRASE, _LOST_START, _STRAY, _PAUSE = 1e-10, 1e-26, 1e-13, 0.1
# A lone word has no others to make up for a dear start.
_LONE_WORD = 1e-6
# One stray sound fits a short word almost as well as the word does, so it is dearer when such a word is due.
_SHORT_LETTERS, _STRAY_FOR_ANSWER = 4, 1e-30
_FIRST_DIGIT, _NEXT_DIGIT = 1e-14, 1e-6
_EXPECTED, _EXPECTED_DIGIT = 1e-2, 1e-2
_ONE_DIGIT, _MORE_DIGITS = 1, 2


def words_of(text: str) -> Words:
    return tuple(re.findall(r"[\w']+", text.lower()))


@dataclass(frozen=True)
class Grammar:
    phrases: frozenset[Words]
    expected: frozenset[Words] = frozenset()
    """The phrases that the caller is likeliest to say next. The rest can still be heard."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Grammar":
        return cls(frozenset(filter(None, map(words_of, texts))))

    def expecting(self, texts: Iterable[str]) -> "Grammar":
        return replace(self, expected=frozenset(map(words_of, texts)))

    def after(self, said: Words) -> "Grammar":
        """The grammar for the rest of a turn that began with these words."""
        return self.expecting(DIGITS) if _ANNOUNCES_DIGITS in said else self

    @property
    def vocabulary(self) -> set[str]:
        return {*DIGITS, *(word for phrase in self.phrases for word in phrase)}

    def transitions(self) -> list[Transition]:
        """State 0 lies between phrases, so one may follow another. Those that begin alike share states."""
        arcs: set[Transition] = {(0, 0, _PAUSE, SILENCE)}
        one_word_is_due = any(
            len(phrase) == 1 and len(phrase[0]) <= _SHORT_LETTERS and phrase[0] not in DIGITS
            for phrase in self.expected
        )
        arcs |= {(0, 0, _STRAY_FOR_ANSWER if one_word_is_due else _STRAY, sound) for sound in STRAY_SOUNDS}
        for digit in DIGITS:
            first, later = (
                (_EXPECTED_DIGIT,) * 2 if (digit,) in self.expected else (_FIRST_DIGIT, _NEXT_DIGIT)
            )
            arcs.add((0, _ONE_DIGIT, first, digit))
            arcs |= {(state, _MORE_DIGITS, later, digit) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs |= {(state, state, _PAUSE, SILENCE) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs.add((_MORE_DIGITS, 0, 1.0))
        states: dict[Words, int] = {(): 0}
        numbers = count(_MORE_DIGITS + 1)
        for phrase in sorted(self.phrases):
            entry = self._entry(phrase)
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
            if _ANNOUNCES_DIGITS in phrase:
                arcs |= {(states[phrase], states[phrase], _EXPECTED_DIGIT, digit) for digit in DIGITS}
        return sorted(arcs)

    def _entry(self, phrase: Words) -> float:
        if len(phrase) == 1 and phrase[0] in DIGITS:
            return _FIRST_DIGIT
        return _EXPECTED if phrase in self.expected else _PHRASE if len(phrase) > 1 else _LONE_WORD
