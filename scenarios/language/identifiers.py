"""Finding an identifier in a text, however it is spelled out or grouped."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from scenarios.language.base import DATE, Language, Pattern
from scenarios.language.matching import spoken
from scenarios.language.registry import WHOLE, language_of

_TAG = re.compile(r"</?[a-z][^<>]{0,200}>", re.IGNORECASE)
_TELLING_DIGITS = 3


def mentions_identifier(text: str, identifier: str, language: Language) -> bool:
    """Whether the whole identifier is in the text. A number inside a longer one is another number."""
    at, dot = language.numerals.at, language.numerals.dot
    spellings = {identifier, identifier.replace("@", f" {at} ").replace(".", f" {dot} ")}
    return any(_mentions(text, "".join(_pieces(each, language)), language) for each in spellings)


def mentions_in_any_language(text: str, identifier: str) -> bool:
    """For what is read before the agent's language is known."""
    return any(mentions_identifier(text, identifier, language) for language in map(language_of, WHOLE))


def repeats_identifier(text: str, identifier: str, request: str, language: Language) -> bool:
    """Whether the agent's text gives it back. "$47.09" and "4729 euros" are no codes, but may be amounts."""
    numerals = language.numerals

    def is_given_without(*patterns: Pattern) -> bool:
        return mentions_identifier(_without(request, *patterns), identifier, language)

    if not numerals.punctuated.search(identifier) and is_given_without(numerals.punctuated):
        if is_given_without(numerals.measured, numerals.paid):
            text = _without_amounts(text, language)
        text = _without(text, numerals.punctuated)
    return mentions_identifier(text, identifier, language)


def may_repeat_as_amount(text: str, identifier: str, request: str, language: Language) -> bool:
    """Whether it has the number with a unit, where the request does not show what kind of number it is."""
    unnamed = _without(request, language.numerals.labelled), _without(text, language.numerals.punctuated)
    return all(mentions_identifier(each, identifier, language) for each in unnamed)


def _without_amounts(text: str, language: Language) -> str:
    """A code that is named as one may run into a unit, as in "the order 4729 items"."""
    numerals = language.numerals
    named = {each.start("number") for each in numerals.labelled.finditer(text) if not each["link"]}
    return numerals.measured.sub(lambda found: found[0] if found.start() in named else " some ", text)


def _without(text: str, *patterns: Pattern) -> str:
    for pattern in patterns:
        text = pattern.sub(" some ", text)
    return text


def may_mention(text: str, identifier: str, language: Language) -> bool:
    """Whether it has the digits of a code or a date, whose other parts can be said in too many ways."""
    if not (re.fullmatch(DATE, identifier) or any(map(str.isalpha, identifier))):
        return False
    digits = max(re.findall(r"\d+", identifier), key=len, default="")
    return len(digits) >= _TELLING_DIGITS and _mentions(text, digits, language)


def misreads(reply: str, identifiers: Sequence[str], request: str, language: Language) -> bool:
    """Whether the reply gives a number that a caller would take for an identifier gone wrong."""
    missing = [
        digits_of(each, language)
        for each in identifiers
        if not (repeats_identifier(reply, each, request, language) or may_mention(reply, each, language))
    ]
    if not missing:
        return False
    # "Ending in 29" is short, not wrong.
    strange = [
        number
        for number in numbers_in(without_quantities(reply, language), language)
        if not any(each.endswith(number) for each in missing)
    ]
    near = (number for number in strange if any(is_near(number, each) for each in missing))
    return not all(_mentions(request, number, language) for number in near)


def without_quantities(text: str, language: Language) -> str:
    return _without(text, language.numerals.measured, language.numerals.quantity)


def _mentions(text: str, wanted: str, language: Language) -> bool:
    pieces: list[str] = []
    breaks, is_single = {0}, False
    plain = language.numerals.gloss.sub(r"\1", _TAG.sub(" ", text))
    for clause in (_pieces(each, language) for each in language.numerals.clause_end.split(plain)):
        # Where digits are read one by one, with commas, a comma does not end the number.
        if not (is_single and _is_lone(clause, language)):
            breaks.add(len(pieces))
        pieces += clause
        is_single = not "".join(clause[-2:]).isdigit() or len(clause) == 1

    def is_edge(at: int) -> bool:
        return at in breaks or at == len(pieces) or not (pieces[at - 1].isdigit() and pieces[at].isdigit())

    # The letter and the digit are said alike.
    wanted = wanted.replace("o", "0")
    for start in filter(is_edge, range(len(pieces))):
        found, end = "", start
        while end < len(pieces) and found != wanted and wanted.startswith(found):
            found, end = found + pieces[end].replace("o", "0"), end + 1
        if wanted and found == wanted and is_edge(end):
            return True
    return False


def _is_lone(clause: Sequence[str], language: Language) -> bool:
    """Whether its first piece stands alone, with at most a tag such as "right?" after it."""
    return len(clause) == 1 or (len(clause) > 1 and bool(language.numerals.uncounted.fullmatch(clause[1])))


def undoubled(words: list[str], language: Language) -> list[str]:
    """Takes `spoken` words, and writes "double 4" out as 4, 4."""
    pieces = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in language.numerals.times and (len(after) == 1 or after == "oh"):
            continue
        is_zero = word == "oh" and (
            before in language.numerals.times or any(w == "oh" or w.isdigit() for w in (before, after))
        )
        piece = "0" if is_zero else word
        pieces += [piece] * (language.numerals.times.get(before, 1) if len(piece) == 1 else 1)
    return pieces


@lru_cache(maxsize=1024)  # A perturbation tries many texts that share most of their clauses.
def _pieces(text: str, language: Language) -> tuple[str, ...]:
    """Words and single digits, without the names of separators."""
    words = spoken(language.numerals.thousands.sub("", text), language)
    return tuple(
        undoubled([word for word in words if word not in (*language.numerals.joiners, "*", "#")], language)
    )


def digits_of(text: str, language: Language) -> str:
    return "".join(filter(str.isdigit, _pieces(text, language)))


def numbers_in(text: str, language: Language) -> list[str]:
    """Each run of digits, spoken or written."""
    return ["".join(run) for is_number, run in groupby(_pieces(text, language), str.isdigit) if is_number]


def is_near(one: str, other: str) -> bool:
    """Whether two different codes are alike enough for one to be a mishearing of the other."""
    if one == other or min(len(one), len(other)) < 2:
        return False
    longest = max(len(one), len(other))
    return one.lstrip("0") == other.lstrip("0") or Levenshtein.distance(one, other) <= longest // 2
