"""Errors of the kinds that speech recognisers make, as pure seeded functions of a transcript."""

import random
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal, get_args

from scenarios.language.base import Language
from scenarios.language.identifiers import mentions_identifier

Perturbation = Literal["clean", "digits-as-words", "dropped-words", "homophones", "cut-turn"]
PERTURBATIONS: tuple[Perturbation, ...] = get_args(Perturbation)

_WORD = re.compile(r"[^\W_]+(?:['\u2019/@.:-][^\W_]+)*")
_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*(?:(?:st|nd|rd|th)\b)?")
_SHARE = 0.5
_MOST_CHANGES = 20
_TRIES = 5

_Change = tuple[re.Match[str], str]


def perturb(
    text: str, perturbation: Perturbation, language: Language, *, seed: int, identifiers: Sequence[str] = ()
) -> str:
    """The text comes back as it is if it has nothing that the perturbation could change.

    Only a cut loses an identifier: after the others the request is still clear, and a question is needless.
    """
    held = [identifier for identifier in identifiers if mentions_identifier(text, identifier, language)]
    return _PERTURB[perturbation](text, random.Random(f"{seed} {perturbation} {text}"), held, language)


def _digits_as_words(text: str, draw: random.Random, identifiers: Sequence[str], language: Language) -> str:
    def in_words(number: re.Match[str]) -> str:
        is_code = any(number[0] in identifier for identifier in identifiers)
        return f" {language.numerals.say(number[0], draw, is_code=is_code)} "

    if not _NUMBER.search(text):
        return text
    # Nobody hears the hyphen of "555-0100" or "AB-12".
    unhyphenated = re.sub(r"(?<=\w)-(?=[0-9])|(?<=[0-9])-(?=\w)", " ", text)
    tries = (_tidied(_NUMBER.sub(in_words, unhyphenated)) for _ in range(_TRIES))
    return next((each for each in tries if _holds(each, identifiers, language)), text)


def _dropped_words(text: str, draw: random.Random, identifiers: Sequence[str], language: Language) -> str:
    words = list(_WORD.finditer(text))
    changes = [(word, "") for word in words if word[0].casefold() in language.vocabulary.unstressed]
    if len(changes) == len(words):
        return text
    changed = _with_some(text, changes, draw, identifiers, language)
    return text if changed == text else _tidied(changed)


def _homophones(text: str, draw: random.Random, identifiers: Sequence[str], language: Language) -> str:
    groups = map(str.split, language.vocabulary.homophones)
    alike = {word: [other for other in group if other != word] for group in groups for word in group}
    words = [word for word in _WORD.finditer(text) if word[0].casefold() in alike]
    changes = [(word, draw.choice(alike[word[0].casefold()])) for word in words]
    return _with_some(text, changes, draw, identifiers, language)


def _cut_turn(text: str, draw: random.Random, identifiers: Sequence[str], language: Language) -> str:
    """About the first half. It ends early enough to lose an identifier, so that it cannot be acted on."""
    heads = [text[: word.end()] for word in _WORD.finditer(text)][:-1]
    half = (len(heads) + 1) / 2
    nearest = (heads[index] for index in sorted(range(len(heads)), key=lambda index: abs(index + 1 - half)))
    cuts = list(
        islice((head for head in nearest if not (identifiers and _holds(head, identifiers, language))), 2)
    )
    return draw.choice(cuts) if cuts else text


def _holds(text: str, identifiers: Sequence[str], language: Language) -> bool:
    return all(mentions_identifier(text, identifier, language) for identifier in identifiers)


def _with_some(
    text: str, changes: list[_Change], draw: random.Random, identifiers: Sequence[str], language: Language
) -> str:
    wanted = min(_MOST_CHANGES, max(1, round(len(changes) * _SHARE)))
    drawn = draw.sample(changes, len(changes))
    if _holds(changed := _replaced(text, drawn[:wanted]), identifiers, language):
        return changed
    made: list[_Change] = []
    for change in drawn:
        if len(made) < wanted and _holds(_replaced(text, [*made, change]), identifiers, language):
            made.append(change)
    return _replaced(text, made)


def _replaced(text: str, changes: list[_Change]) -> str:
    for word, new in sorted(changes, key=lambda change: -change[0].start()):
        text = text[: word.start()] + new + text[word.end() :]
    return text


def _tidied(text: str) -> str:
    return re.sub(r" (?=[,.?!])", "", " ".join(text.split())).lstrip(",. ")


_PERTURB: dict[Perturbation, Callable[[str, random.Random, Sequence[str], Language], str]] = {
    "clean": lambda text, draw, identifiers, language: text,
    "digits-as-words": _digits_as_words,
    "dropped-words": _dropped_words,
    "homophones": _homophones,
    "cut-turn": _cut_turn,
}
