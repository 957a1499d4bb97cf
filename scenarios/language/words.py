"""Texts compared as the words that are spoken, and tools' names as they are meant."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache

# Texts compared as the words that are spoken.

_QUOTED = 80


class RecognitionError(Exception):
    """Speech could not be turned into words. The message gives the cause and the fix."""


def words_of(text: str) -> list[str]:
    return re.findall(r"[\w'*#]+", text.casefold())


def holds(text: str, phrase: str) -> bool:
    """Whether the phrase's words stand together in the text."""
    return f" {' '.join(words_of(phrase))} " in f" {' '.join(words_of(text))} "


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= _QUOTED else f'"{text[:_QUOTED]}..."'


# When two names stand for one tool, and when one may be a slip for the other.

_ALIKE = 0.85
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_LIST_OR_PATTERN = re.compile(r"[,;|*?%^>\[\]\r\n\u2192]")


def require_tool_names(names: Iterable[str]) -> None:
    """Raises ValueError for a list or a pattern in place of a name, which would match no tool."""
    for name in filter(_LIST_OR_PATTERN.search, names):
        fix = "write each name in full, as an item of a list such as [a, b]"
        raise ValueError(f"{name[:80]!r} is not one tool's name. Fix: {fix}")


@lru_cache(maxsize=1024)
def tool_key(name: str) -> str:
    """`cancel_order`, `cancelOrder` and `Cancel order()` are one tool."""
    return "".join(filter(str.isalnum, name.casefold())) or name


@lru_cache(maxsize=1024)
def may_be_slip(written: str, called: str) -> bool:
    """A few letters apart, also after a prefix such as `shop.`; or one name is within the other."""
    one, other = (f" {' '.join(_WORD.findall(name)).casefold()} " for name in (written, called))
    if one in other or other in one:
        return True
    last = called.replace("__", ".").replace("/", ".").replace(":", ".").rpartition(".")[2]
    alike = (SequenceMatcher(None, tool_key(written), tool_key(name)).ratio() for name in {called, last})
    return max(alike) >= _ALIKE
