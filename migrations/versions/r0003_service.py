"""What the shared service keeps: tokens, users' library, schedules and webhooks."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Integer, Text, false

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", Column("local", Boolean, nullable=False, server_default=false()))
    op.add_column("runs", Column("schedule_id", Text))
    op.add_column("runs", Column("idempotency_key", Text))
    op.add_column("runs", Column("request_hash", Text))
    op.add_column("runs", Column("audio_removed_at", DateTime(timezone=True)))
    op.add_column("runs", Column("baseline_id", Text))
    op.create_index("ix_runs_idempotency_key", "runs", ["idempotency_key"], unique=True)
    op.create_table(
        "tokens",
        Column("name", Text, primary_key=True),
        Column("hash", Text, nullable=False, unique=True),
        Column("scope", Text, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "library_entries",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("body", JSON, nullable=False),
        Column("updated_at", DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "schedules",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("cron", Text, nullable=False),
        Column("timezone", Text, nullable=False),
        Column("matrix", JSON, nullable=False),
        Column("paused", Boolean, nullable=False),
        Column("next_at", DateTime(timezone=True), index=True),
        Column("last_run_id", Text),
        Column("last_error", Text),
        Column("created_at", DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "webhooks",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("url", Text, nullable=False),
        Column("secret_name", Text, nullable=False),
        Column("tries", Integer, nullable=False, server_default="0"),
        Column("next_at", DateTime(timezone=True), index=True),
        Column("delivered_at", DateTime(timezone=True)),
        Column("last_error", Text),
    )
