"""Errors of the kinds that speech recognisers make, as pure seeded functions of a transcript."""

import random
import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from scenarios.identifiers import mentions_identifier
from scenarios.number_words import say_number

Perturbation = Literal["clean", "digits-as-words", "dropped-words", "homophones", "cut-turn"]
PERTURBATIONS: tuple[Perturbation, ...] = get_args(Perturbation)

# Unstressed words. None of them carries the meaning, as "not" and "no" do.
_SHORT = frozenset(
    ("a", "an", "the", "to", "of", "for", "my", "i", "is", "it", "in", "on", "at", "and", "me", "am", "be")
)
_SOUND_ALIKE = (
    "to two too, for four, one won, eight ate, i eye, right write, would wood, new knew, no know, "
    "please pleas, hour our, hours ours, there their, by buy, week weak, wait weight, here hear, "
    "check cheque, sent cent, mail male, whole hole, see sea, be bee, need knead, meet meat, "
    "your you're, its it's, which witch, where wear, whether weather, morning mourning, due dew, "
    "sale sail, fare fair, days daze, time thyme, some sum, made maid, plane plain, aloud allowed, "
    "in inn, you ewe, so sew, way weigh, route root, billed build, seen scene, patients patience"
)
_HOMOPHONES = {
    word: [other for other in group if other != word]
    for group in map(str.split, _SOUND_ALIKE.split(", "))
    for word in group
}
_WORD = re.compile(r"[^\W_]+(?:['\u2019/@.:-][^\W_]+)*")
_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*(?:(?:st|nd|rd|th)\b)?")
_SHARE = 0.5


def perturb(text: str, perturbation: Perturbation, *, seed: int, identifiers: Sequence[str] = ()) -> str:
    """The text comes back as it is if it has nothing that the perturbation could change."""
    return _PERTURB[perturbation](text, random.Random(f"{seed} {perturbation} {text}"), identifiers)


def _digits_as_words(text: str, draw: random.Random, identifiers: Sequence[str]) -> str:
    def in_words(number: re.Match[str]) -> str:
        is_code = any(number[0] in identifier for identifier in identifiers)
        return f" {say_number(number[0], draw, is_code=is_code)} "

    if not _NUMBER.search(text):
        return text
    # Nobody hears the hyphen of "555-0100" or "AB-12".
    unhyphenated = re.sub(r"(?<=\w)-(?=[0-9])|(?<=[0-9])-(?=\w)", " ", text)
    return _tidied(_NUMBER.sub(in_words, unhyphenated))


def _dropped_words(text: str, draw: random.Random, identifiers: Sequence[str]) -> str:
    words = _free_words(text, identifiers)
    short = [word for word in words if word[0].casefold() in _SHORT]
    if not short or len(short) == len(_WORD.findall(text)):
        return text
    return _tidied(_replaced(text, [(word, "") for word in _some(short, draw)]))


def _homophones(text: str, draw: random.Random, identifiers: Sequence[str]) -> str:
    words = [word for word in _free_words(text, identifiers) if word[0].casefold() in _HOMOPHONES]
    changes = [(word, draw.choice(_HOMOPHONES[word[0].casefold()])) for word in _some(words, draw)]
    return _replaced(text, changes)


def _cut_turn(text: str, draw: random.Random, identifiers: Sequence[str]) -> str:
    """About the first half. It ends early enough to lose an identifier, so that it cannot be acted on."""
    heads = [text[: word.end()] for word in _WORD.finditer(text)][:-1]
    half = (len(heads) + 1) / 2
    if identifiers:
        heads = [head for head in heads if not all(mentions_identifier(head, each) for each in identifiers)]
    nearest = sorted(range(len(heads)), key=lambda index: abs(index + 1 - half))[:2]
    return heads[draw.choice(nearest)] if heads else text


def _free_words(text: str, identifiers: Sequence[str]) -> list[re.Match[str]]:
    """Those that are no part of an identifier, which a clear request keeps whole."""
    held = [identifier for identifier in identifiers if mentions_identifier(text, identifier)]
    return [
        word
        for word in _WORD.finditer(text)
        if word[0].casefold() not in _SHORT | _HOMOPHONES.keys()
        or all(mentions_identifier(_replaced(text, [(word, "x")]), identifier) for identifier in held)
    ]


def _some(words: list[re.Match[str]], draw: random.Random) -> list[re.Match[str]]:
    return draw.sample(words, max(1, round(len(words) * _SHARE))) if words else []


def _replaced(text: str, changes: list[tuple[re.Match[str], str]]) -> str:
    for word, new in sorted(changes, key=lambda change: -change[0].start()):
        text = text[: word.start()] + new + text[word.end() :]
    return text


def _tidied(text: str) -> str:
    return re.sub(r" (?=[,.?!])", "", " ".join(text.split())).lstrip(",. ")


_PERTURB: dict[Perturbation, Callable[[str, random.Random, Sequence[str]], str]] = {
    "clean": lambda text, draw, identifiers: text,
    "digits-as-words": _digits_as_words,
    "dropped-words": _dropped_words,
    "homophones": _homophones,
    "cut-turn": _cut_turn,
}
