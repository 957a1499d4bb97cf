"""A text call's turns, as they were stored."""

from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from orchestrator.store.schema.tables import text_turns
from scenarios.record.turns import ToolUse, Turn
from scenarios.verdict import FailureKind

TOOL_CALLS = TypeAdapter(tuple[ToolUse, ...])


@dataclass(frozen=True)
class Conversation:
    turns: tuple[Turn, ...]
    failure_kind: FailureKind | None = None
    """Set if the agent is to blame for `failure`."""
    failure: str = ""
    """Why the last turn got no usable answer."""


def read_conversation(connection: Connection, attempt_id: str) -> Conversation | None:
    """None unless the attempt is a text call that the agent took."""
    in_order = select(text_turns).where(text_turns.c.attempt_id == attempt_id).order_by(text_turns.c.number)
    if not (rows := connection.execute(in_order).all()):
        return None
    turns = (
        Turn(r.text, r.reply, TOOL_CALLS.validate_json(r.tool_calls), r.start_ms, r.end_ms) for r in rows
    )
    kind = rows[-1].failure_kind
    return Conversation(tuple(turns), kind and FailureKind(kind), rows[-1].failure or "")
