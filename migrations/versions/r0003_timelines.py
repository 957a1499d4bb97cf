"""Each scoring's timeline, each verdict's rule and each route's profile."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("scorings", Column("timeline", Text))
    op.add_column("verdicts", Column("rule", Text))
    op.create_table(
        "profiles",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("route", Text, primary_key=True),
        Column("body", Text, nullable=False),
    )
    op.execute("CREATE VIEW route_profiles AS SELECT run_id, route, body AS profile FROM profiles")
    view = """VIEW check_results AS
        SELECT c.id AS call_id, v.check_name, v.occurrence, v.outcome, v.value, v.reason,
            v.failure_kind, v.start_ms, v.end_ms, v.rule
        FROM calls c JOIN verdicts v ON v.scoring_id = c.scoring_id"""
    if op.get_bind().dialect.name == "postgresql":
        # Dropping it would lose its grants, and fail if a user's own view rests on it.
        op.execute(f"CREATE OR REPLACE {view}")
    else:
        op.execute("DROP VIEW check_results")
        op.execute(f"CREATE {view}")
