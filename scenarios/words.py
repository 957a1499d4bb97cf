"""Texts compared as the words that are spoken."""

import re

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
