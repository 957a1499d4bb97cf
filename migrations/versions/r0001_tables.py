"""The tables."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Double, ForeignKey, Integer, Text, false

revision = "0001"
down_revision = None


def upgrade() -> None:
    _runs()
    _calls()
    _evidence()
    _service()


def _runs() -> None:
    op.create_table(
        "agents",
        Column("name", Text, primary_key=True),
    )
    op.create_table(
        "runs",
        Column("number", Integer, primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("name", Text, nullable=False),
        Column("labels", JSON, nullable=False),
        Column("agent", Text, ForeignKey("agents.name"), nullable=False),
        Column("max_concurrent_calls", BigInteger, nullable=False),
        Column("seed", BigInteger, nullable=False),
        Column("gate", JSON, nullable=False),
        Column("matrix", JSON, nullable=False),
        Column("status", Text, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("started_at", DateTime(timezone=True)),
        Column("finished_at", DateTime(timezone=True)),
        Column("claimed_at", DateTime(timezone=True)),
        Column("waiting_until", DateTime(timezone=True)),
        Column("unfinished", Integer, nullable=False),
        Column("total", Integer, nullable=False),
        Column("passed", Integer, nullable=False),
        Column("failed", Integer, nullable=False),
        Column("inconclusive", Integer, nullable=False),
        Column("errors", Integer, nullable=False),
        Column("local", Boolean, nullable=False, server_default=false()),
        Column("schedule_id", Text),
        Column("idempotency_key", Text),
        Column("request_hash", Text),
        Column("audio_removed_at", DateTime(timezone=True)),
        Column("baseline_id", Text),
    )
    op.create_index("ix_runs_unfinished", "runs", ["unfinished"])
    op.create_index("ix_runs_idempotency_key", "runs", ["idempotency_key"], unique=True)
    op.create_table(
        "route_health",
        Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
        Column("route", Text, primary_key=True),
        Column("connected", Boolean, nullable=False),
        Column("unreachable_since", DateTime(timezone=True)),
        Column("probe_at", DateTime(timezone=True)),
        Column("given_up", Text),
    )
    op.create_table(
        "spec_parts",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "part_factors",
        Column("run_id", Text, primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("text_value", Text),
        Column("number_value", Double),
    )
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


def _calls() -> None:
    op.create_table(
        "calls",
        Column("id", Text, primary_key=True),
        Column("run_id", Text, nullable=False),
        Column("position", Integer, nullable=False),
        Column("state", Text, nullable=False),
        Column("purpose", Text, nullable=False),
        Column("kind", Text, nullable=False, server_default="audio"),
        Column("seed", BigInteger, nullable=False),
        Column("repeat", Integer, nullable=False),
        Column("replay_of", Text),
        Column("agent_part", Integer, nullable=False),
        Column("metadata_part", Integer, nullable=False),
        Column("route_part", Integer, nullable=False),
        Column("settings_part", Integer, nullable=False),
        Column("persona_part", Integer, nullable=False),
        Column("script_part", Integer, nullable=False),
        Column("conditions_part", Integer, nullable=False),
        Column("limits_part", Integer, nullable=False),
        Column("agent", Text, nullable=False),
        Column("agent_version", Text),
        Column("route", Text, nullable=False),
        Column("protocol", Text, nullable=False),
        Column("wire_codec", Text, nullable=False),
        Column("bargeintype", Text),
        Column("bargein", Boolean),
        Column("kill_on_barge_in", Boolean),
        Column("endpointing_ms", BigInteger),
        Column("persona", Text, nullable=False),
        Column("scenario", Text, nullable=False),
        Column("preset", Text, nullable=False),
        Column("device", Text, nullable=False),
        Column("room", Text, nullable=False),
        Column("noise", Text, nullable=False),
        Column("snr_db", Double),
        Column("echo_loss_db", Double),
        Column("echo_delay_ms", Double),
        Column("codec", Text, nullable=False),
        Column("loss_pct", Double, nullable=False),
        Column("jitter_ms", Double, nullable=False),
        Column("rt60_s", Double),
        Column("gain_db", Double, nullable=False),
        Column("clip_dbfs", Double, nullable=False),
        Column("distortion_pct", Double, nullable=False),
        Column("echo_change_ms", Double),
        Column("loss_burst_ms", Double, nullable=False),
        Column("delay_ms", Double, nullable=False),
        Column("echo_source", Text, nullable=False),
        Column("echo_control", Text, nullable=False),
        Column("config_hash", Text, nullable=False),
        Column("perturbation", Text),
        Column("case_name", Text),
        Column("file", Text),
        Column("attempts", Integer, nullable=False, server_default="0"),
        Column("tries", Integer, nullable=False, server_default="0"),
        Column("retry_at", DateTime(timezone=True)),
        Column("score_at", DateTime(timezone=True)),
        Column("attempt_id", Text),
        Column("started_at", DateTime(timezone=True)),
        Column("worker", Text),
        Column("concurrent_calls", Integer),
        Column("residual_echo_loss_db", Double),
        Column("lateness_ms", Double),
        Column("recording", Text),
        Column("scoring_id", Text),
        Column("outcome", Text),
        Column("reason", Text),
        Column("failure_kind", Text),
        Column("stop_ms", Double),
        Column("stop_after_match_ms", Double),
        Column("reply_ms", Double),
        Column("recovery_ms", Double),
        Column("recovery_quality", Double),
        Column("gap_ms", Double),
        Column("words_said", Integer),
        Column("word_errors", Integer),
        Column("applied_bargeintype", Text),
        Column("applied_endpointing_ms", BigInteger),
        Column("supported_bargeintypes", Text),
        Column("prompt_bargein", Boolean),
        Column("measured_bargeintype", Text),
        Column("measured_endpointing_ms", Double),
        Column("talked_on", Boolean),
    )
    op.create_index("ix_calls_purpose", "calls", ["run_id", "purpose", "position"])
    op.create_index("ix_calls_state", "calls", ["run_id", "state", "position"])
    op.create_table(
        "attempts",
        Column("id", Text, primary_key=True),
        Column("call_id", Text, ForeignKey("calls.id"), nullable=False),
        Column("run_id", Text, nullable=False),
        Column("route", Text, nullable=False),
        Column("number", Integer, nullable=False),
        Column("status", Text, nullable=False),
        Column("worker", Text, nullable=False),
        Column("concurrent_calls", Integer, nullable=False),
        Column("started_at", DateTime(timezone=True), nullable=False),
        Column("lease_until", DateTime(timezone=True), nullable=False),
        Column("connected", Boolean, nullable=False),
        Column("ended_at", DateTime(timezone=True)),
        Column("lateness_ms", Double),
        Column("recording", Text),
        Column("outcome", Text),
        Column("reason", Text),
    )
    op.create_index("ix_attempts_call_id", "attempts", ["call_id"])
    op.create_index("ix_attempts_status", "attempts", ["status", "run_id"])
    op.create_table(
        "scorings",
        Column("id", Text, primary_key=True),
        Column("attempt_id", Text, ForeignKey("attempts.id"), nullable=False),
        Column("scored_at", DateTime(timezone=True), nullable=False),
        Column("rules_version", Integer, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("failure_kind", Text),
        Column("stop_ms", Double),
        Column("stop_after_match_ms", Double),
        Column("reply_ms", Double),
        Column("recovery_ms", Double),
        Column("recovery_quality", Double),
        Column("gap_ms", Double),
        Column("words_said", Integer),
        Column("word_errors", Integer),
        Column("applied_bargeintype", Text),
        Column("applied_endpointing_ms", BigInteger),
        Column("supported_bargeintypes", Text),
        Column("prompt_bargein", Boolean),
        Column("measured_bargeintype", Text),
        Column("measured_endpointing_ms", Double),
    )
    op.create_index("ix_scorings_attempt_id", "scorings", ["attempt_id"])
    op.create_table(
        "verdicts",
        Column("scoring_id", Text, ForeignKey("scorings.id"), primary_key=True),
        Column("check_name", Text, primary_key=True),
        Column("occurrence", Integer, primary_key=True),
        Column("outcome", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("start_ms", Double, nullable=False),
        Column("end_ms", Double, nullable=False),
        Column("value", Double),
        Column("failure_kind", Text),
    )


def _evidence() -> None:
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
        Column("span_problem", Text),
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


def _service() -> None:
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
