"""The table of text calls' turns."""

from sqlalchemy import Column, Double, ForeignKey, Integer, Table

from orchestrator.store.columns import AnyText
from orchestrator.store.tables import schema

text_turns = Table(
    "text_turns",
    schema,
    Column("attempt_id", AnyText, ForeignKey("attempts.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("text", AnyText, nullable=False),
    Column("reply", AnyText),
    Column("tool_calls", AnyText, nullable=False),
    Column("start_ms", Double, nullable=False),
    Column("end_ms", Double, nullable=False),
    # Set on a last turn that got no usable answer.
    Column("failure_kind", AnyText),
    Column("failure", AnyText),
)
