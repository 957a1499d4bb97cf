"""What was said in text calls."""

from alembic import op
from sqlalchemy import Column, Double, ForeignKey, Integer, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "text_turns",
        Column("attempt_id", Text, ForeignKey("attempts.id"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("text", Text, nullable=False),
        Column("reply", Text),
        Column("tool_calls", Text, nullable=False),
        Column("start_ms", Double, nullable=False),
        Column("end_ms", Double, nullable=False),
        Column("failure_kind", Text),
        Column("failure", Text),
    )
    op.execute("""
        CREATE VIEW call_turns AS
        SELECT c.id AS call_id, c.run_id, t.number AS turn, t.text, t.reply, t.tool_calls
        FROM text_turns t
            JOIN attempts a ON a.id = t.attempt_id
            JOIN calls c ON c.id = a.call_id AND c.attempt_id = a.id""")
