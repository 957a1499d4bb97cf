"""Which keys of a page's query are filters. Mail and chat programs add their own, such as `utm_source`."""

from collections.abc import Collection
from difflib import get_close_matches

from orchestrator.store.filters import BOUNDS, Pairs, grouped

_PREFIXES = (*BOUNDS, "metadata.", "settings.")
_LEAST_LIKENESS = 0.8
_LONGEST_NAME_CHARS = 40


def meant_as_filters(pairs: Pairs, names: Collection[str]) -> list[tuple[str, str]]:
    """A misspelt filter stays, to be refused: left out, it would pass off every row as a match."""

    def is_meant(key: str) -> bool:
        start = key[:_LONGEST_NAME_CHARS].lower()
        return key.startswith(_PREFIXES) or bool(get_close_matches(start, names, 1, _LEAST_LIKENESS))

    meant = {*filter(is_meant, grouped(pairs))}
    return [pair for pair in pairs if pair[0] in meant]
