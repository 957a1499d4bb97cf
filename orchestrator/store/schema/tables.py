"""The tables as the code sees them. Only migrations create them, and users query the views instead."""

from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    false,
    text,
)

from orchestrator.store.schema.columns import AnyText, Reason, UtcTime
from orchestrator.store.schema.factors import FROM_DIALLING, FROM_SPEC, Source, factor_columns


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class CallKind(StrEnum):
    AUDIO = "audio"
    TEXT = "text"
    RECORDING = "recording"


class CallState(StrEnum):
    PLANNED = "planned"
    READY = "ready"
    DIALLING = "dialling"
    RECORDED = "recorded"
    DONE = "done"
    CANCELLED = "cancelled"


class AttemptStatus(StrEnum):
    LIVE = "live"
    RECORDED = "recorded"
    SCORED = "scored"
    FAILED = "failed"
    UNREACHABLE = "unreachable"
    LOST = "lost"
    RELEASED = "released"
    CANCELLED = "cancelled"


schema = MetaData()
_OF_UNFINISHED: dict[str, Any] = dict.fromkeys(("sqlite_where", "postgresql_where"), text("unfinished <> 0"))

# Its row is the lock that every change to an agent's runs takes.
agents = Table("agents", schema, Column("name", AnyText, primary_key=True), Column("next_call_at", UtcTime))

runs = Table(
    "runs",
    schema,
    Column("number", Integer, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("name", AnyText, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("agent", AnyText, ForeignKey("agents.name"), nullable=False),
    Column("max_concurrent_calls", BigInteger, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("gate", JSON, nullable=False),
    Column("matrix", JSON, nullable=False),
    Column("status", AnyText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("started_at", UtcTime),
    Column("finished_at", UtcTime),
    # Its place in the line: when it last had a turn, or else when it joined.
    Column("claimed_at", UtcTime),
    Column("waiting_until", UtcTime, index=True),
    # Counted as calls end, so that polling reads one row. Only `unfinished` includes control calls.
    Column("unfinished", Integer, nullable=False, index=True),
    Column("total", Integer, nullable=False),
    Column("passed", Integer, nullable=False, default=0),
    Column("failed", Integer, nullable=False, default=0),
    Column("inconclusive", Integer, nullable=False, default=0),
    Column("errors", Integer, nullable=False, default=0),
    # A run that a `talkover run` works on by itself, and the service leaves alone.
    Column("local", Boolean, nullable=False, server_default=false()),
    Column("schedule_id", AnyText),
    Column("idempotency_key", AnyText),
    Column("request_hash", AnyText),
    Column("audio_removed_at", UtcTime),
    Column("baseline_id", AnyText),
    Column("max_calls_per_s", Double),
    # How often the cap has been halved because the host starved the agent, and when last.
    Column("cap_cuts", Integer, nullable=False, server_default="0"),
    Column("cap_cut_at", UtcTime),
    # Release 0.1.0 removed a run's audio and left its words.
    Column("words_removed_at", UtcTime),
    # What the gate found against the baseline. It can always be worked out again.
    Column("comparison", JSON(none_as_null=True)),
    # The text routes whose calls showed nothing, kept when the words that told so are removed.
    Column("blind_routes", JSON(none_as_null=True)),
    Index("ix_runs_idempotency_key", "idempotency_key", unique=True),
    Index("ix_runs_line", "claimed_at", "number", "agent", "schedule_id", "local", **_OF_UNFINISHED),
    Index("ix_runs_schedule", "schedule_id", "number", **_OF_UNFINISHED),
)

route_health = Table(
    "route_health",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("route", AnyText, primary_key=True),
    Column("connected", Boolean, nullable=False, default=False),
    Column("unreachable_since", UtcTime),
    Column("probe_at", UtcTime),
    Column("given_up", Reason),
)

# The next three tables are written in bulk with their run. A foreign key would be checked row by row.
spec_parts = Table(
    "spec_parts",
    schema,
    Column("run_id", AnyText, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", AnyText, nullable=False),
)

part_factors = Table(
    "part_factors",
    schema,
    Column("run_id", AnyText, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("name", AnyText, primary_key=True),
    Column("text_value", AnyText),
    Column("number_value", Double),
)

calls = Table(
    "calls",
    schema,
    Column("id", AnyText, primary_key=True),
    Column("run_id", AnyText, nullable=False),
    Column("position", Integer, nullable=False),
    Column("state", AnyText, nullable=False),
    Column("purpose", AnyText, nullable=False),
    Column("kind", AnyText, nullable=False, server_default=CallKind.AUDIO.value),
    Column("seed", BigInteger, nullable=False),
    Column("repeat", Integer, nullable=False),
    Column("replay_of", AnyText),
    # A part is null where the call's kind has none.
    Column("agent_part", Integer, nullable=False),
    Column("metadata_part", Integer, nullable=False),
    Column("route_part", Integer),
    Column("settings_part", Integer, nullable=False),
    Column("persona_part", Integer),
    Column("script_part", Integer),
    Column("conditions_part", Integer),
    Column("limits_part", Integer, nullable=False),
    *factor_columns(*FROM_SPEC),
    Column("config_hash", AnyText, nullable=False),
    Column("file", AnyText),
    # `tries` counts only the attempts that use up the call's allowance.
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("tries", Integer, nullable=False, server_default="0"),
    Column("retry_at", UtcTime),
    # Until then, a recorded call waits for late trace events.
    Column("score_at", UtcTime),
    # Copied from the latest attempt.
    Column("attempt_id", AnyText),
    *factor_columns(*FROM_DIALLING, filled_later=True),
    Column("recording", AnyText),
    # Copied from the scoring that counts.
    Column("scoring_id", AnyText),
    Column("outcome", AnyText),
    Column("reason", Reason),
    Column("failure_kind", AnyText),
    Column("stop_ms", Double),
    Column("stop_after_match_ms", Double),
    Column("reply_ms", Double),
    Column("recovery_ms", Double),
    Column("recovery_quality", Double),
    Column("gap_ms", Double),
    Column("words_said", Integer),
    Column("word_errors", Integer),
    *factor_columns(Source.SCORING, filled_later=True),
    Column("measured_bargeintype", AnyText),
    Column("measured_endpointing_ms", Double),
    Column("talked_on", Boolean),
    Index("ix_calls_state", "run_id", "state", "position"),
    Index("ix_calls_purpose", "run_id", "purpose", "position"),
)

AUDIO_ONLY = ("gain_db", "clip_dbfs", "distortion_pct", "loss_pct", "loss_burst_ms", "jitter_ms", "delay_ms")
"""Null for other kinds of call. Release 0.1.0 stored defaults there, which must not read as a difference."""

attempts = Table(
    "attempts",
    schema,
    Column("id", AnyText, primary_key=True),
    Column("call_id", AnyText, ForeignKey("calls.id"), nullable=False, index=True),
    Column("run_id", AnyText, nullable=False),
    Column("route", AnyText, nullable=False),
    Column("number", Integer, nullable=False),
    Column("status", AnyText, nullable=False),
    *factor_columns(Source.CLAIM, Source.ATTEMPT),
    Column("lease_until", UtcTime, nullable=False),
    Column("connected", Boolean, nullable=False, default=False),
    Column("ended_at", UtcTime),
    Column("recording", AnyText),
    Column("outcome", AnyText),
    Column("reason", Reason),
    Index("ix_attempts_status", "status", "run_id"),
)

scorings = Table(
    "scorings",
    schema,
    Column("id", AnyText, primary_key=True),
    Column("attempt_id", AnyText, ForeignKey("attempts.id"), nullable=False, index=True),
    Column("scored_at", UtcTime, nullable=False),
    Column("rules_version", Integer, nullable=False),
    Column("outcome", AnyText, nullable=False),
    Column("reason", Reason, nullable=False),
    Column("failure_kind", AnyText),
    Column("stop_ms", Double),
    Column("stop_after_match_ms", Double),
    Column("reply_ms", Double),
    Column("recovery_ms", Double),
    Column("recovery_quality", Double),
    Column("gap_ms", Double),
    Column("words_said", Integer),
    Column("word_errors", Integer),
    *factor_columns(Source.SCORING),
    Column("measured_bargeintype", AnyText),
    Column("measured_endpointing_ms", Double),
    Column("timeline", AnyText),
)

verdicts = Table(
    "verdicts",
    schema,
    Column("scoring_id", AnyText, ForeignKey("scorings.id"), primary_key=True),
    Column("check_name", AnyText, primary_key=True),
    Column("occurrence", Integer, primary_key=True),
    Column("outcome", AnyText, nullable=False),
    Column("reason", Reason, nullable=False),
    Column("start_ms", Double, nullable=False),
    Column("end_ms", Double, nullable=False),
    Column("value", Double),
    Column("failure_kind", AnyText),
    Column("rule", AnyText),
)

profiles = Table(
    "profiles",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("route", AnyText, primary_key=True),
    Column("body", AnyText, nullable=False),
)

recognised_words = Table(
    "recognised_words",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("digest", AnyText, primary_key=True),
    Column("text", AnyText, nullable=False),
)

traces = Table(
    "traces",
    schema,
    # No foreign key, since `talkover check` takes traces for calls that it does not store.
    Column("attempt_id", AnyText, primary_key=True),
    Column("run_id", AnyText, nullable=False, index=True),
    Column("token_hash", AnyText, nullable=False, unique=True),
    Column("expires_at", UtcTime, nullable=False),
    Column("secret_names", JSON, nullable=False),
    Column("event_count", Integer, nullable=False, default=0),
    Column("size_bytes", Integer, nullable=False, default=0),
    Column("overflowed", Boolean, nullable=False, default=False),
    Column("first_problem", Reason),
    # On the database's clock: the stream's start, and the least that an arrival was past its `unix_ms`.
    Column("stream_start_ms", Double),
    Column("least_lag_ms", Double),
    # The median of `at_ms - unix_ms` over the events that have both.
    Column("paired_offset_ms", Double),
    Column("span_problem", AnyText),
)

spans = Table(
    "spans",
    schema,
    Column("trace_id", AnyText, primary_key=True),
    Column("span_id", AnyText, primary_key=True),
    # Only on a span that names its attempt. The others of its trace go with it.
    Column("attempt_id", AnyText, index=True),
    Column("is_root", Boolean, nullable=False),
    Column("orphan", Boolean, nullable=False),
    Column("arrived_at", UtcTime, nullable=False),
    Column("size_bytes", Integer, nullable=False),
    Column("body", AnyText, nullable=False),
    Index("ix_spans_orphan", "orphan", "arrived_at", "size_bytes"),
)

posted_events = Table(
    "posted_events",
    schema,
    Column("attempt_id", AnyText, ForeignKey("traces.attempt_id"), primary_key=True),
    Column("digest", AnyText, primary_key=True),
    Column("number", Integer, nullable=False),
    Column("type", AnyText, nullable=False),
    Column("at_ms", Double),
    Column("unix_ms", Double),
    Column("text", AnyText),
    Column("body", AnyText, nullable=False),
)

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
    Column("failure", Reason),
)

tokens = Table(
    "tokens",
    schema,
    Column("name", AnyText, primary_key=True),
    Column("hash", AnyText, nullable=False, unique=True),
    Column("scope", AnyText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
)

library_entries = Table(
    "library_entries",
    schema,
    Column("kind", AnyText, primary_key=True),
    Column("name", AnyText, primary_key=True),
    Column("body", JSON, nullable=False),
    Column("updated_at", UtcTime, nullable=False),
)

schedules = Table(
    "schedules",
    schema,
    Column("id", AnyText, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("cron", AnyText, nullable=False),
    Column("timezone", AnyText, nullable=False),
    Column("matrix", JSON, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("next_at", UtcTime, index=True),
    Column("last_run_id", AnyText),
    Column("last_error", Reason),
    Column("created_at", UtcTime, nullable=False),
    Column("idempotency_key", AnyText),
    Index("ix_schedules_idempotency_key", "idempotency_key", unique=True),
)

webhooks = Table(
    "webhooks",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("url", AnyText, nullable=False),
    Column("secret_name", AnyText, nullable=False),
    Column("tries", Integer, nullable=False, server_default="0"),
    # Null once it is delivered or given up.
    Column("next_at", UtcTime, index=True),
    Column("delivered_at", UtcTime),
    Column("last_error", Reason),
)

searches = Table(
    "searches",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("kind", AnyText, nullable=False),
    Column("question", JSON, nullable=False),
    Column("most_calls", Integer, nullable=False),
    # Each call that it has chosen, with the choice that the call stands for.
    Column("probes", JSON, nullable=False),
    # The run that it set out from, whose words it shares.
    Column("source_id", AnyText),
    Column("stopped", Reason),
)

margins = Table(
    "margins",
    schema,
    Column("run_id", AnyText, ForeignKey("runs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("factor", AnyText, nullable=False),
    Column("cell", JSON, nullable=False),
    Column("minimum", Double, nullable=False),
    Column("maximum", Double, nullable=False),
    Column("call_ids", JSON, nullable=False),
    Column("result", JSON, nullable=False),
)
