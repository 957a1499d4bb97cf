"""Secrets are read here, on the worker, and are kept out of everything that is stored or shown."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from orchestrator.errors import InputError, Problem
from orchestrator.store.traces import hide_tokens
from scenarios.recording import Event, HungUp, MarkReturned, Recording, Signalled, Violation
from scenarios.trace import TRACE_EVENT


def known_secrets(names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in sorted(names) if (value := os.environ.get(f"TALKOVER_SECRET_{name}"))}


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


def redact(text: str, secrets: dict[str, str]) -> str:
    """An agent may quote what we sent it, in an error, a mark or its trace."""
    text = hide_tokens(text)
    for name, value in secrets.items():
        for form in (value, quote(value, safe="", errors="surrogateescape"), repr(value)[1:-1]):
            text = text.replace(form, f"{{secret.{name}}}")
    return text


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
