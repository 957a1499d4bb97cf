"""Finding an identifier in a text, however it is spelled out or grouped."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from scenarios.language.matching import spoken

_TIMES = {"double": 2, "triple": 3, "treble": 3}
_JOINERS = ("dash", "hyphen", "slash", "underscore")
# "A as in Alpha" says one letter.
_GLOSS = re.compile(r"\b([a-z]),? (?:as in|for|like) \1[a-z-]*[a-z]", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=thousand),|(?<=million),")
_TAG = re.compile(r"</?[a-z][^<>]{0,200}>", re.IGNORECASE)
# A number may end with its clause, or with a group of digits that is written out.
_CLAUSE_END = re.compile(r"(?<!thousand)(?<!million)[,.;:!?](?=\s)|(?<=\d\d)\s|[()\n\u2014]|\*\*")
_DATE = r"\b\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}\b"
# Prices, times and dates: numbers that nobody would take for an identifier.
_QUANTITY = re.compile(
    rf"{_DATE}|[$\u00a3\u20ac] ?[\d,.]*\d|\b\d{{1,9}}[.:]\d\d\b|\b[\w-]{{1,30}} (?:dollars|pounds|euros)\b"
    r"|(?:(?<=\d,)|(?<=\d(?:st|nd|rd|th),)) (?:19|20)\d\d\b"
)
# Written with a point, a colon or slashes, digits are another number than when they are run together.
_PUNCTUATED = re.compile(r"(?<![\d.:/])(?:\d[\d,]{0,12}[.:](?!00)\d\d?|\d\d?/\d\d?/\d{2,4})(?![.:/]?\d)")
# A digit before one of these counts nothing, as it does in "2 items".
_UNCOUNTED = re.compile(
    "right|correct|okay|yes|yeah|please|thanks?|is|was|has|does|did|do|shall|should|can|will|would"
    "|and|or|but|so|then|if|that|which|for|to|in|on|at|from|with|under|as|i|you|it|the|now|today"
)
_TELLING_DIGITS = 3


def mentions_identifier(text: str, identifier: str) -> bool:
    """Whether the whole identifier is in the text. A number inside a longer one is another number."""
    spellings = {identifier, identifier.replace("@", " at ").replace(".", " dot ")}
    return any(_mentions(text, "".join(_pieces(each))) for each in spellings)


def repeats_identifier(text: str, identifier: str, request: str) -> bool:
    """Whether the agent's text gives it back. "$47.09" is not 4709, unless the request wrote it so."""
    if not _PUNCTUATED.search(identifier) and mentions_identifier(_unpunctuated(request), identifier):
        text = _unpunctuated(text)
    return mentions_identifier(text, identifier)


def _unpunctuated(text: str) -> str:
    return _PUNCTUATED.sub(" some ", text)


def may_mention(text: str, identifier: str) -> bool:
    """Whether it has the digits of a code or a date, whose other parts can be said in too many ways."""
    if not (re.fullmatch(_DATE, identifier) or any(map(str.isalpha, identifier))):
        return False
    digits = max(re.findall(r"\d+", identifier), key=len, default="")
    return len(digits) >= _TELLING_DIGITS and _mentions(text, digits)


def misreads(reply: str, identifiers: Sequence[str], request: str) -> bool:
    """Whether the reply gives a number that a caller would take for an identifier gone wrong."""
    missing = [
        digits_of(each)
        for each in identifiers
        if not (repeats_identifier(reply, each, request) or may_mention(reply, each))
    ]
    if not missing:
        return False
    # "Ending in 29" is short, not wrong.
    strange = [
        number
        for number in numbers_in(without_quantities(reply))
        if not any(each.endswith(number) for each in missing)
    ]
    near = (number for number in strange if any(is_near(number, each) for each in missing))
    return not all(_mentions(request, number) for number in near)


def without_quantities(text: str) -> str:
    return _QUANTITY.sub(" some ", text)


def _mentions(text: str, wanted: str) -> bool:
    pieces: list[str] = []
    breaks, is_single = {0}, False
    for clause in map(_pieces, _CLAUSE_END.split(_GLOSS.sub(r"\1", _TAG.sub(" ", text)))):
        # Where digits are read one by one, with commas, a comma does not end the number.
        if not (is_single and _is_lone(clause)):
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


def _is_lone(clause: Sequence[str]) -> bool:
    """Whether its first piece stands alone, with at most a tag such as "right?" after it."""
    return len(clause) == 1 or (len(clause) > 1 and bool(_UNCOUNTED.fullmatch(clause[1])))


def undoubled(words: list[str]) -> list[str]:
    """Takes `spoken` words, and writes "double 4" out as 4, 4."""
    pieces = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in _TIMES and (len(after) == 1 or after == "oh"):
            continue
        is_zero = word == "oh" and (
            before in _TIMES or any(w == "oh" or w.isdigit() for w in (before, after))
        )
        piece = "0" if is_zero else word
        pieces += [piece] * (_TIMES.get(before, 1) if len(piece) == 1 else 1)
    return pieces


@lru_cache(maxsize=1024)  # A perturbation tries many texts that share most of their clauses.
def _pieces(text: str) -> tuple[str, ...]:
    """Words and single digits, without the names of separators."""
    words = spoken(_THOUSANDS.sub("", text))
    return tuple(undoubled([word for word in words if word not in (*_JOINERS, "*", "#")]))


def digits_of(text: str) -> str:
    return "".join(filter(str.isdigit, _pieces(text)))


def numbers_in(text: str) -> list[str]:
    """Each run of digits, spoken or written."""
    return ["".join(run) for is_number, run in groupby(_pieces(text), str.isdigit) if is_number]


def is_near(one: str, other: str) -> bool:
    """Whether two different codes are alike enough for one to be a mishearing of the other."""
    if one == other or min(len(one), len(other)) < 2:
        return False
    longest = max(len(one), len(other))
    return one.lstrip("0") == other.lstrip("0") or Levenshtein.distance(one, other) <= longest // 2
