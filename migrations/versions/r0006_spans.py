"""The OpenTelemetry spans that agents export."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("traces", Column("span_problem", Text))
    op.create_table(
        "spans",
        Column("trace_id", Text, primary_key=True),
        Column("span_id", Text, primary_key=True),
        Column("attempt_id", Text, index=True),
        Column("is_root", Boolean, nullable=False),
        Column("orphan", Boolean, nullable=False),
        Column("arrived_at", DateTime(timezone=True), nullable=False),
        Column("size_bytes", Integer, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_index("ix_spans_orphan", "spans", ["orphan", "arrived_at", "size_bytes"])
