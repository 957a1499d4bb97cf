"""Secrets are read here, on the worker, and are kept out of everything that is stored or shown."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from orchestrator.errors import InputError, Problem
from orchestrator.plan.credentials import MASK, written_out
from orchestrator.plan.placeholders import secret_names
from orchestrator.plan.spec import Route
from orchestrator.store.traces import hide_tokens
from scenarios.recording import Event, HungUp, MarkReturned, Recording, Signalled, Violation
from scenarios.trace import TRACE_EVENT
from workers.spellings import places_of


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
