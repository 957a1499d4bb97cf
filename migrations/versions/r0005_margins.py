"""The searches of `talkover margin`."""

from alembic import op
from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "margins",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("factor", Text, nullable=False),
        Column("cell", JSON, nullable=False),
        Column("minimum", Double, nullable=False),
        Column("maximum", Double, nullable=False),
        Column("call_ids", JSON, nullable=False),
        Column("result", JSON, nullable=False),
    )
