"""What a page's form or query sent."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from api.rest.requests import MAX_BODY_BYTES, read_body
from orchestrator.errors import InputError, Problem
from orchestrator.store.calls.listing import BOUNDS, Pairs, grouped

# What a page's form sent.

# A byte of the matrix takes up to three here, and a line's end six.
_MAX_FORM_BYTES = 6 * MAX_BODY_BYTES
_MAX_FIELDS = 20
_NEIGHBOURS = 2


async def _form(request: Request) -> dict[str, str]:
    data = await read_body(request, _MAX_FORM_BYTES)
    try:
        fields = parse_qsl(data.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InputError(
            Problem("body", "it is not one of these pages' forms", "send it from the page")
        ) from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}


Form = Annotated[dict[str, str], Depends(_form)]


def new_once() -> str:
    """For a form's hidden field `once`."""
    return secrets.token_hex(16)


def once_key(form: Mapping[str, str], *about: str) -> str:
    """The same when a double click sends a form twice, and another once it is edited or loaded again."""
    sent = repr((form.get("once") or new_once(), about, sorted(form.items())))
    return "page-" + hashlib.sha256(sent.encode()).hexdigest()


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    problems: list[Problem]


@dataclass(frozen=True)
class Draft:
    """A pasted matrix, and what is wrong with it."""

    text: str = ""
    problems: Sequence[Problem] = ()

    def excerpt(self) -> list[Line]:
        """The lines that have problems, among their neighbours."""
        lines = self.text.rstrip("\n").split("\n")
        at: defaultdict[int, list[Problem]] = defaultdict(list)
        for problem in self.problems:
            if problem.line:
                at[min(problem.line, len(lines))].append(problem)  # An open bracket is noticed past the end.
        near = {number + step for number in at for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
        return [Line(number, text, at[number]) for number, text in enumerate(lines, 1) if number in near]


# Which keys of a page's query are filters. Mail and chat programs add their own, such as `utm_source`.

_PREFIXES = (*BOUNDS, "metadata.", "settings.", "augment.")
_LEAST_LIKENESS = 0.8
_LONGEST_NAME_CHARS = 40


def meant_as_filters(pairs: Pairs, names: Collection[str]) -> list[tuple[str, str]]:
    """A misspelt filter stays, to be refused: left out, it would pass off every row as a match."""

    def is_meant(key: str) -> bool:
        start = key[:_LONGEST_NAME_CHARS].lower()
        return key.startswith(_PREFIXES) or bool(get_close_matches(start, names, 1, _LEAST_LIKENESS))

    meant = {*filter(is_meant, grouped(pairs))}
    return [pair for pair in pairs if pair[0] in meant]
