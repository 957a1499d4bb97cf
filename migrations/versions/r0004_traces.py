"""The events that agents post about their calls."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("calls", Column("score_at", DateTime(timezone=True)))
    op.create_table(
        "traces",
        Column("attempt_id", Text, primary_key=True),
        Column("run_id", Text, nullable=False, index=True),
        Column("token_hash", Text, nullable=False, unique=True),
        Column("expires_at", DateTime(timezone=True), nullable=False),
        Column("secret_names", JSON, nullable=False),
        Column("event_count", Integer, nullable=False),
        Column("size_bytes", Integer, nullable=False),
        Column("overflowed", Boolean, nullable=False),
        Column("first_problem", Text),
        Column("stream_start_ms", Double),
        Column("least_lag_ms", Double),
        Column("paired_offset_ms", Double),
    )
    op.create_table(
        "posted_events",
        Column("attempt_id", Text, ForeignKey("traces.attempt_id"), primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("number", Integer, nullable=False),
        Column("type", Text, nullable=False),
        Column("at_ms", Double),
        Column("unix_ms", Double),
        Column("text", Text),
        Column("body", Text, nullable=False),
    )
    op.execute("""
        CREATE VIEW call_traces AS
        SELECT c.id AS call_id, c.run_id, e.number, e.type,
            COALESCE(e.at_ms, e.unix_ms + COALESCE(t.paired_offset_ms, t.least_lag_ms - t.stream_start_ms))
                AS at_ms,
            e.text, e.body AS event
        FROM posted_events e
            JOIN traces t ON t.attempt_id = e.attempt_id
            JOIN attempts a ON a.id = e.attempt_id
            JOIN calls c ON c.id = a.call_id AND c.attempt_id = a.id""")
