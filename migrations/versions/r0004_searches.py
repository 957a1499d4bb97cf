"""What a search asks and which calls it has chosen, so that any server can go on with it."""

from alembic import op
from sqlalchemy import JSON, Column, ForeignKey, Integer, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "searches",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("kind", Text, nullable=False),
        Column("question", JSON, nullable=False),
        Column("most_calls", Integer, nullable=False),
        Column("probes", JSON, nullable=False),
        Column("source_id", Text),
        Column("stopped", Text),
    )
