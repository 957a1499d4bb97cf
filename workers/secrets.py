"""Secrets are read here, on the worker, and are kept out of everything that is stored, in any spelling."""

import html
import json
import os
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from orchestrator.errors import InputError, Problem
from orchestrator.plan.addresses import MASK, written_out
from orchestrator.plan.placeholders import SECRET_PREFIX, secret_names
from orchestrator.spec import Route
from orchestrator.store.evidence.traces import hide_tokens
from scenarios.record.recording import Event, HungUp, MarkReturned, Recording, Signalled, Violation
from scenarios.record.trace import TRACE_EVENT

# Finds a value in a text however it was encoded on its way to an agent and back.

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


# Secrets are read here, on the worker, and are kept out of everything that is stored or shown.


def known_secrets(names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in sorted(names) if (value := os.environ.get(f"TALKOVER_SECRET_{name}"))}


def all_secrets() -> dict[str, str]:
    """Every one that this process has, for text whose route is not known."""
    prefixed = (name for name in os.environ if name.startswith(SECRET_PREFIX))
    return known_secrets(name.removeprefix(SECRET_PREFIX) for name in prefixed)


def read_secrets(names: Collection[str]) -> dict[str, str]:
    values = known_secrets(names)
    if missing := [name for name in sorted(names) if name not in values]:
        raise InputError(
            *(
                Problem(f"{{secret.{name}}}", "it has no value here", f"set TALKOVER_SECRET_{name}")
                for name in missing
            )
        )
    return values


def secrets_sent_on(route: Route) -> dict[str, str]:
    """What to redact. A stored schedule's route may also have credentials written out, which have no name."""
    unnamed = {form for each in written_out(route.model_dump()) for form in (each, unquote(each))}
    return known_secrets(secret_names(route)) | {f"{MASK}{n}": each for n, each in enumerate(sorted(unnamed))}


def redact(text: str, secrets: dict[str, str]) -> str:
    """An agent may quote what we sent it, in an error, a mark or its trace."""
    text, pieces, at = hide_tokens(text), list[str](), 0
    # All are found before any is replaced, as one secret may hold another.
    found = ((start, -end, name) for name, value in secrets.items() for start, end in places_of(value, text))
    for start, minus_end, name in sorted(found):
        if start >= at:
            pieces += text[at:start], MASK if name.startswith(MASK) else f"{{secret.{name}}}"
        at = max(at, -minus_end)
    return "".join(pieces) + text[at:]


def redact_within(value: Any, secrets: dict[str, str]) -> Any:
    """Every text in a JSON value, names included."""
    if isinstance(value, dict):
        return {redact(name, secrets): redact_within(inner, secrets) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redact_within(inner, secrets) for inner in value]
    return redact(value, secrets) if isinstance(value, str) else value


def redact_recording(recording: Recording, secrets: dict[str, str]) -> Recording:
    def clean(event: Event) -> Event:
        if isinstance(event, HungUp | Violation):
            return replace(event, detail=redact(event.detail, secrets))
        if isinstance(event, Signalled):
            return replace(event, fields={name: redact(text, secrets) for name, text in event.fields.items()})
        return replace(event, name=redact(event.name, secrets)) if isinstance(event, MarkReturned) else event

    trace = (
        TRACE_EVENT.validate_python(
            {
                name: v if name in ("type", "state") else redact_within(v, secrets)
                for name, v in event.model_dump().items()
            }
        )
        for event in recording.trace
    )
    return replace(recording, events=tuple(map(clean, recording.events)), trace=tuple(trace))
