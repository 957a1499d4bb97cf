"""Reads a posted list of events. A bad event costs only itself."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import ValidationError

from orchestrator.errors import InputError, Problem
from orchestrator.problems import child, refusal
from orchestrator.store.schema.columns import storable
from scenarios.record.trace import EVENT_TYPES, TRACE_EVENT, TraceEvent

MAX_DEPTH = 20
MAX_PROBLEMS = 20
_EXAMPLE = '{"type": "barge_in", "at_ms": 1200}'
# From 1973 on. Today's time in seconds is below it, and in microseconds above.
_UNIX_MS = 1e11, 1e14


@dataclass
class Batch:
    events: list[TraceEvent] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ignored: int = 0
    latest_unix_ms: float | None = None

    def note_stamp(self, unix_ms: float) -> None:
        self.latest_unix_ms = max(unix_ms, self.latest_unix_ms or unix_ms)


def read_list(body: bytes) -> list[object]:
    fix = f"send a JSON list of events, such as [{_EXAMPLE}]"
    try:
        items = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise refusal("body", f"it cannot be read as JSON ({error})", fix) from None
    if not isinstance(items, list):
        raise refusal("body", "it is not a list", fix)
    return items


def read_batch(items: list[object], hide: Callable[[str], str]) -> Batch:
    """`hide` is applied to the agent's text."""
    batch = Batch()
    for index, item in enumerate(items):
        try:
            _read_into(batch, item, f"[{index}]", hide)
        except InputError as error:
            batch.problems += error.problems[: MAX_PROBLEMS - len(batch.problems)]
    return batch


def _read_into(batch: Batch, item: object, place: str, hide: Callable[[str], str]) -> None:
    if not isinstance(item, dict):
        raise refusal(place, "an event is an object", f"write it like {_EXAMPLE}")
    if not isinstance(kind := item.get("type"), str):
        raise refusal(f"{place}.type", "the event names no type", f"give one of {', '.join(EVENT_TYPES)}")
    if kind not in EVENT_TYPES:
        batch.ignored += 1
        if _is_unix_ms(item.get("unix_ms")):
            batch.note_stamp(item["unix_ms"])
        return
    if item.get("at_ms") is None and item.get("unix_ms") is None:
        raise refusal(f"{place}.at_ms", "the event has no time", "give at_ms or unix_ms")
    try:
        event = TRACE_EVENT.validate_python(_clean(item, place, hide, depth=1))
    except ValidationError as error:
        raise InputError(*_problems(error, place, kind)) from None
    if event.unix_ms is not None:
        if not _is_unix_ms(event.unix_ms):
            fix = "send milliseconds since 1970, as time.time() * 1000 or Date.now() gives"
            raise refusal(f"{place}.unix_ms", f"{event.unix_ms:g} is not such a time", fix)
        batch.note_stamp(event.unix_ms)
    batch.events.append(event)


def _is_unix_ms(value: object) -> bool:
    return isinstance(value, int | float) and _UNIX_MS[0] < value < _UNIX_MS[1]


def _clean(value: object, place: str, hide: Callable[[str], str], depth: int) -> object:
    if isinstance(value, str):
        return storable(hide(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise refusal(place, "the number is not finite", "send a finite number, or null")
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_DEPTH:
        raise refusal(place, f"the event is more than {MAX_DEPTH} levels deep", "flatten it")
    if isinstance(value, list):
        return [_clean(each, f"{place}[{n}]", hide, depth + 1) for n, each in enumerate(value)]
    named = ((storable(hide(name)), each) for name, each in value.items())
    return {name: _clean(each, child(place, name), hide, depth + 1) for name, each in named}


def _problems(error: ValidationError, place: str, kind: str) -> list[Problem]:
    problems = []
    for each in error.errors(include_input=False, include_url=False)[:MAX_PROBLEMS]:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in each["loc"][1:])
        if each["type"] == "missing":
            problems.append(Problem(place + path, f"a {kind} event needs this field", "add it"))
            continue
        needed = each["msg"].partition(" should ")[2].replace("tuple", "list").partition(" or instance of")[0]
        fix = f"it must {needed}" if needed else each["msg"]
        problems.append(Problem(place + path, f"a {kind} event cannot have this value", fix))
    return problems
