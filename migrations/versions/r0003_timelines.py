"""Timelines, rules, profiles, recognised words, CPU pressure, pacing, and calls that have no audio path."""

import re

from alembic import op
from sqlalchemy import JSON, Column, DateTime, Double, ForeignKey, Integer, Text

from migrations.versions.r0002_views import _CALL_COLUMNS, _VIEWS, _factor
from orchestrator.store.schema.leaks import clean_reasons

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    clean_reasons(op.get_bind())
    _keep_words_with_their_run()
    op.add_column("scorings", Column("timeline", Text))
    op.add_column("verdicts", Column("rule", Text))
    op.add_column("runs", Column("comparison", JSON))
    op.add_column("runs", Column("blind_routes", JSON))
    op.create_table(
        "profiles",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("route", Text, primary_key=True),
        Column("body", Text, nullable=False),
    )
    op.execute("CREATE VIEW route_profiles AS SELECT run_id, route, body AS profile FROM profiles")
    _replace_view(
        "check_results",
        """SELECT c.id AS call_id, v.check_name, v.occurrence, v.outcome, v.value, v.reason,
            v.failure_kind, v.start_ms, v.end_ms, v.rule
        FROM calls c JOIN verdicts v ON v.scoring_id = c.scoring_id""",
    )
    _allow_calls_without_audio()
    _add_cpu_pressure()
    _add_pacing()
    _index_the_line()
    op.add_column("schedules", Column("idempotency_key", Text))
    op.create_index("ix_schedules_idempotency_key", "schedules", ["idempotency_key"], unique=True)


def _allow_calls_without_audio() -> None:
    parts = ("route_part", "persona_part", "script_part", "conditions_part")
    numbers = ("gain_db", "clip_dbfs", "distortion_pct", "loss_pct", "loss_burst_ms", "jitter_ms", "delay_ms")
    _allow_null_in_calls(*parts, *numbers)
    # These parts were stand-ins, which no view shows. The numbers stay as they were stored.
    op.execute("UPDATE calls SET persona_part = NULL, conditions_part = NULL WHERE kind <> 'audio'")
    op.execute("UPDATE calls SET route_part = NULL, script_part = NULL WHERE kind = 'recording'")


def _allow_null_in_calls(*columns: str) -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        for name in columns:
            op.alter_column("calls", name, nullable=True)
        return
    # SQLite must make the table again. Alembic would rename a copy, which fails under views and foreign keys.
    run = connection.exec_driver_sql
    made = "SELECT sql FROM sqlite_master WHERE tbl_name = 'calls' AND sql NOT NULL ORDER BY type <> 'table'"
    table, *indexes = run(made).scalars().all()
    run("PRAGMA defer_foreign_keys = ON")
    run("CREATE TABLE calls_before AS SELECT * FROM calls")
    run("DROP TABLE calls")
    run(re.sub(rf"\b((?:{'|'.join(columns)}) [A-Z ]+?) NOT NULL", r"\1", table))
    run("INSERT INTO calls SELECT * FROM calls_before")
    run("DROP TABLE calls_before")
    for index in indexes:
        run(index)


def _index_the_line() -> None:
    op.execute("UPDATE runs SET claimed_at = created_at WHERE claimed_at IS NULL")
    op.create_index("ix_runs_waiting_until", "runs", ["waiting_until"])
    for name, columns in (
        ("line", "claimed_at, number, agent, schedule_id, local"),
        ("schedule", "schedule_id, number"),
    ):
        op.execute(f"CREATE INDEX ix_runs_{name} ON runs ({columns}) WHERE unfinished <> 0")


def _add_cpu_pressure() -> None:
    name = "cpu_pressure"
    op.add_column("calls", Column(name, Double))
    op.add_column("attempts", Column(name, Double))
    _replace_view("call_results", f"SELECT {_CALL_COLUMNS}, {name} FROM calls WHERE purpose = 'test'")
    _replace_view("all_calls", f"SELECT {_CALL_COLUMNS}, purpose, replay_of, {name} FROM calls")
    _replace_view("call_attempts", _VIEWS["call_attempts"].replace("FROM", f", {name} FROM"))
    _replace_view("call_factors", f"{_VIEWS['call_factors']} UNION ALL {_factor(name, name, number=name)}")


def _add_pacing() -> None:
    op.add_column("runs", Column("max_calls_per_s", Double))
    op.add_column("runs", Column("cap_cuts", Integer, nullable=False, server_default="0"))
    op.add_column("runs", Column("cap_cut_at", DateTime(timezone=True)))
    op.add_column("agents", Column("next_call_at", DateTime(timezone=True)))


def _replace_view(name: str, query: str) -> None:
    view = f"VIEW {name} AS {query}"
    if op.get_bind().dialect.name == "postgresql":
        # Dropping it would lose its grants, and fail if a user's own view rests on it.
        op.execute(f"CREATE OR REPLACE {view}")
    else:
        op.execute(f"DROP VIEW {name}")
        op.execute(f"CREATE {view}")


def _keep_words_with_their_run() -> None:
    op.add_column("runs", Column("words_removed_at", DateTime(timezone=True)))
    op.create_table(
        "recognised_words",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("text", Text, nullable=False),
    )
