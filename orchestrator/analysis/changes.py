"""What a call was set up with, by name, and what changed. Comparisons, history and stability all ask here."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from orchestrator.plan.addresses import masked_route
from orchestrator.spec import Scalar
from orchestrator.store.calls.specs import read_parts
from orchestrator.store.retention import REMOVED

T = TypeVar("T")
Values = dict[str, Scalar | None]

# The one line that every script has, even an emptied one.
_MARK = "ask_for_long_answer"
_NO_SETUP = ("description", "case", "opening", "perturbation")


@dataclass(frozen=True)
class Change(Generic[T]):
    name: str
    before: T
    after: T


def changes_between(before: Mapping[str, T], after: Mapping[str, T], unset: T) -> list[Change[T]]:
    """What retention has removed from either side is unknown, and so is no change."""
    removed = {name for side in (before, after) for name, value in side.items() if REMOVED in str(value)}
    scripts = tuple(name.removesuffix(_MARK) for name in removed if name.endswith(_MARK))
    known = (name for name in {*before, *after} - removed if not name.startswith(scripts))
    every = (Change(n, before.get(n, unset), after.get(n, unset)) for n in sorted(known))
    return [each for each in every if each.before != each.after]


def flatten(name: str, body: Any) -> Values:
    """Each value that is set, by its path under `name`."""
    return dict(_leaves(name, body))


def describer(connection: Connection, run_id: str) -> Callable[[Mapping[Any, Any]], Values]:
    """Gives a function of a row of `calls` that has its parts' numbers, its scenario and its persona."""

    @cache
    def part(name: str, number: int | None) -> Values:
        if number is None:
            return {}
        body = read_parts(connection, run_id, [number])[number]
        if name == "agent":
            return {"agent_version": body["version"]} | flatten("metadata", body["metadata"])
        if name == "settings":
            return {**flatten(name, body.pop("custom")), **body}
        return _route(masked_route(body)) if name == "route" else flatten(name, body)

    def describe(call: Mapping[Any, Any]) -> Values:
        names = {name: name for name in ("agent", "route", "settings", "limits")}
        names |= {"script": f"scenario.{call['scenario']}", "persona": f"persona.{call['persona']}"}
        return {k: v for kind, name in names.items() for k, v in part(name, call[f"{kind}_part"]).items()}

    return describe


def _route(route: dict[str, Any]) -> Values:
    """A query is never shown, and headers and options may be long, so those go by a digest."""
    url, _, query = route["url"].partition("?")
    shown = {name: route[name] for name in ("protocol", "wire_codec", "rate_hz", "parameters")}
    shown |= {"url": url, "query": _digest(query) if query else None}
    for name in ("headers", "options"):
        shown[name] = {key: _digest(value) for key, value in route.get(name, {}).items()}
    return flatten(f"route.{route['name']}", shown)


def _digest(value: object) -> str:
    return "#" + hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=3).hexdigest()


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Scalar]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _NO_SETUP or not name.startswith(("scenario.", "persona.")):
                yield from _leaves(f"{name}.{key}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item)
    elif value is not None:
        yield name, value
