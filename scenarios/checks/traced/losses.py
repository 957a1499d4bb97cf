"""Which part of a line is missing from its transcript."""

from itertools import pairwise

from scenarios.matching import Match, Words

# Recognisers leave these out of clean speech too.
_SLIGHT = frozenset(("a", "an", "and", "the", "i", "so", "oh", "um", "uh", "er", "well"))


def what_is_lost(found: Match, *, finished: bool) -> str | None:
    """A word with another in its place is misheard, not lost."""
    said, written = found.said, found.written
    (first, written_first), (last, written_last) = found.pairs[0], found.pairs[-1]
    if not written_first and not _SLIGHT.issuperset(said[:first]):
        return "the start"
    if not finished:
        return None
    if written_last == len(written) - 1 and len(said) - last > 2 and len(written) < len(said):
        return "the end"
    if len(_digits(said)) > 2 and _missing_digits(found) > 0:
        return "digits"
    return "part" if len(said) - len(written) >= max(3, len(said) / 3) else None


def is_garbled(found: Match) -> bool:
    """Whether several words are wrong, so that a missing digit may be one more mistake."""
    right = {at for _, at in found.pairs}
    return sum(at not in right and word not in _SLIGHT for at, word in enumerate(found.written)) > 1


def _digits(words: Words) -> list[str]:
    return [word for word in words if word.isdigit()]


def _missing_digits(found: Match) -> int:
    """How many have nothing in their place. A word that stands elsewhere in the line makes up for none."""
    edges = [(-1, -1), *found.pairs, (len(found.said), len(found.written))]
    missing = len(_digits(found.said)) - len(_digits(found.written))
    for (said_from, written_from), (said_to, written_to) in pairwise(edges):
        said, written = found.said[said_from + 1 : said_to], found.written[written_from + 1 : written_to]
        spare = len(written) - len(_digits(written)) - (len(said) - len(_digits(said)))
        missing -= min(len(_digits(said)), max(0, spare))
        # Two digits that were run together into some other word were misheard.
        missing -= bool(written) and len(_digits(said)) == len(said) == len(written) + 1
    return missing


def misheard_digits(found: Match) -> str:
    said = _digits(found.said)
    return ", which is whole but has other digits" if said and said != _digits(found.written) else ""
