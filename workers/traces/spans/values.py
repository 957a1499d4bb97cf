"""Reads a span's attributes, any of which may be absent, cut short or of another type."""

from collections.abc import Iterator
from typing import Any

import orjson

from orchestrator.store.evidence.spans import Span

Event = dict[str, Any]
"""As an agent would post it."""
_MAX_DELAY_S = 3600


def text(span: Span, *keys: str) -> str | None:
    return next((value for key in keys if isinstance(value := span.attributes.get(key), str)), None)


def parsed(value: object) -> Any:
    """JSON text as its value, and anything else as it is."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return value


def objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def delay_ms(span: Span, key: str) -> float | None:
    """From an attribute in seconds."""
    value = span.attributes.get(key)
    is_one = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_DELAY_S
    return 1000 * float(value or 0) if is_one else None


def after_delay(span: Span, key: str, kind: str) -> Iterator[Event]:
    """An event as far into the span as the attribute says."""
    if (after_ms := delay_ms(span, key)) is not None:
        yield event(kind, span.start_ms + after_ms)


def event(kind: str, unix_ms: float, **fields: object) -> Event:
    return {"type": kind, "unix_ms": unix_ms, **fields}


def history(span: Span, messages: object, *, marks_cuts: bool = False) -> Iterator[Event]:
    """What the model was given. System prompts and tool results are left out.

    Unless the source `marks_cuts`, a turn with no mark may or may not have been cut.
    """
    unmarked = False if marks_cuts else None
    turns = [
        {
            "role": message["role"],
            "text": words,
            "interrupted": message.get("interrupted") is True or unmarked,
        }
        for message in objects(messages)
        if message.get("role") in ("user", "assistant", "model") and (words := _words(message))
    ]
    if turns:
        yield event("history", span.start_ms, messages=turns)


def _words(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("parts")
    found = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and part.get("type", "text") == "text":
            part = part.get("text", part.get("content"))
        if isinstance(part, str):
            found.append(part)
    return " ".join(found).strip()
