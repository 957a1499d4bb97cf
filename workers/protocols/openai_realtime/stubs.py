"""Answers the model's tool calls, which a Realtime client must do. No tool is run."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson
from pydantic import JsonValue

from workers.protocols.base import FromAgent, Reply, Traced
from workers.protocols.tools import tool_call

USUAL_RESULT = {"status": "ok"}
MAX_ROUNDS = 8
"""In one turn. A model that calls tools in a loop would run up a bill."""
MAX_PENDING_CHARS = 1_000_000
_CALL_COST_CHARS = 1000


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Stubs:
    def __init__(self, results: Mapping[str, JsonValue]) -> None:
        self._results = results
        self._pending: list[Call] = []
        self._pending_chars = self._rounds = 0

    @property
    def may_go_on(self) -> bool:
        return self._rounds <= MAX_ROUNDS

    def begin_turn(self) -> None:
        self._rounds = 0

    def note(self, id_: str, name: str, arguments: str) -> None:
        """Raises ValueError past the limit."""
        self._pending_chars += len(id_) + len(name) + len(arguments) + _CALL_COST_CHARS
        if self._pending_chars > MAX_PENDING_CHARS:
            raise ValueError("one response has too many tool calls, or too long ones")
        self._pending.append(Call(id_, name, arguments))

    def take(self) -> list[Call]:
        calls, self._pending, self._pending_chars = self._pending, [], 0
        return calls

    def answer(self, calls: list[Call], at_ms: float) -> list[FromAgent]:
        self._rounds += 1
        events: list[FromAgent] = []
        for call in calls:
            result = self._results.get(call.name, USUAL_RESULT)
            output = result if isinstance(result, str) else orjson.dumps(result).decode()
            item = {"type": "function_call_output", "call_id": call.id, "output": output}
            events.append(Traced(tool_call(at_ms, call.name, _parsed(call.arguments))))
            events.append(Reply(orjson.dumps({"type": "conversation.item.create", "item": item})))
        return events


def _parsed(arguments: str) -> object:
    try:
        return orjson.loads(arguments)
    except ValueError:
        return arguments  # A model may write broken JSON, and that is what it asked for.
