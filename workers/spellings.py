"""Finds a value in a text however it was encoded on its way to an agent and back."""

import html
import json
import os
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from functools import lru_cache

CUT_CHARS = 12
"""A quotation may be cut short. So many of a value's first characters count as the value."""
_LEAST_BASE64_CHARS = 6
# What starts an escape, itself escaped any number of times that is likely.
_ESCAPES = {"%": "%(?:25){0,2}", "\\": r"(?:\\|%5C){1,8}", "&": r"(?:&|%26|\\{1,4}u0026)(?:amp;){0,2}"}
_ENTITIES = {"'": "&apos;", "+": "&plus;", "/": "&sol;", "=": "&equals;"}


def places_of(value: str, text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each. They may overlap."""
    for form, opening, whole in _patterns(value):
        at = 0
        while begun := opening.search(text, at):
            found = whole.match(text, begun.start())
            at = found.end() if found else _end_of_cut(form, text, begun.end())
            yield begun.start(), at
            # One that is cut short may run into the start of a whole one.
            at = at if found else begun.start() + 1


def _end_of_cut(form: str, text: str, at: int) -> int:
    for character in form[CUT_CHARS:]:
        if not (found := re.compile(_any_spelling(character)).match(text, at)):
            break
        at = found.end()
    return at


@lru_cache(maxsize=256)
def _patterns(value: str) -> list[tuple[str, re.Pattern[str], re.Pattern[str]]]:
    def pattern(text: str) -> re.Pattern[str]:
        return re.compile("".join(map(_any_spelling, text)))

    # A header loses the space around its value.
    forms = dict.fromkeys([value.strip() or value, *_in_base64(os.fsencode(value))])
    return [(form, pattern(form[:CUT_CHARS]), pattern(form)) for form in forms]


def _in_base64(raw: bytes) -> Iterator[str]:
    """Within a longer text, as in Basic authentication: the digits that depend on `raw` alone."""
    for before in range(3):
        first, last = -(-8 * before // 6), 8 * (before + len(raw)) // 6
        if last - first >= _LEAST_BASE64_CHARS:
            for encode in (b64encode, urlsafe_b64encode):
                yield encode(bytes(before) + raw)[first:last].decode()


@lru_cache(maxsize=1024)
def _any_spelling(character: str, encodings: int = 2) -> str:
    """A pattern. What one party has encoded the next may encode again: a URL, in JSON, in our own quotes."""
    if not encodings or (character.isascii() and character.isalnum()):
        return re.escape(character)
    spellings = (
        "".join(_ESCAPES.get(each) or _any_spelling(each, encodings - 1) for each in spelling)
        for spelling in _encoded(character)
    )
    return f"(?i:{'|'.join(spellings)}|{_ESCAPES.get(character) or re.escape(character)})"


def _encoded(character: str) -> list[str]:
    """Longest first."""
    raw, number = os.fsencode(character), ord(character)
    found = {
        "".join(f"%{byte:02X}" for byte in raw),
        "".join(f"\\x{byte:02x}" for byte in raw),
        json.dumps(character)[1:-1],
        ascii(character)[1:-1],
        f"\\u{number:04x}",
        f"&#{number};",
        f"&#{number:03};",
        f"&#x{number:x};",
        html.escape(character),
        _ENTITIES.get(character, character),
        # Servers read a header as Latin-1 or as ASCII.
        raw.decode("latin-1"),
        raw.decode(errors="replace"),
        raw.decode("ascii", errors="replace"),
        {" ": "+", "+": " ", "/": "\\/", "'": "\\'"}.get(character, character),
    }
    return sorted(found - {character}, key=lambda spelling: (-len(spelling), spelling))
