"""The views that users query."""

from alembic import op

revision = "0002"
down_revision = "0001"

_CALL_COLUMNS = """
    id AS call_id, run_id, kind, agent, agent_version, scenario, persona, preset,
    seed, repeat, started_at,
    device, room, noise, snr_db, echo_loss_db, residual_echo_loss_db, codec, wire_codec,
    loss_pct, jitter_ms, route, protocol,
    rt60_s, gain_db, clip_dbfs, distortion_pct, echo_delay_ms, echo_source, echo_change_ms, echo_control,
    loss_burst_ms, delay_ms,
    bargeintype, bargein, kill_on_barge_in, endpointing_ms,
    applied_bargeintype, applied_endpointing_ms, supported_bargeintypes, prompt_bargein,
    measured_bargeintype, measured_endpointing_ms,
    (SELECT p.body FROM spec_parts p WHERE p.run_id = calls.run_id AND p.number = calls.metadata_part)
        AS metadata,
    config_hash,
    outcome, failure_kind, reason, stop_ms, stop_after_match_ms, reply_ms,
    recovery_ms, recovery_quality, gap_ms, attempts, worker, lateness_ms, concurrent_calls, recording,
    perturbation, case_name, words_said, word_errors, file
"""
_TEXT_FACTORS = (
    *("agent", "agent_version", "scenario", "persona", "preset", "device", "room", "noise", "codec"),
    *("wire_codec", "route", "protocol", "bargeintype", "config_hash", "worker", "echo_source"),
    *("echo_control", "applied_bargeintype", "supported_bargeintypes", "perturbation", "case_name"),
)
_FLAG_FACTORS = ("bargein", "kill_on_barge_in", "prompt_bargein")
_NUMBER_FACTORS = (
    *("snr_db", "echo_loss_db", "echo_delay_ms", "loss_pct", "jitter_ms", "endpointing_ms"),
    *("rt60_s", "gain_db", "clip_dbfs", "distortion_pct", "echo_change_ms", "loss_burst_ms", "delay_ms"),
    *("residual_echo_loss_db", "lateness_ms", "concurrent_calls", "applied_endpointing_ms"),
)


def _factor(name: str, column: str, *, text: str = "NULL", number: str = "NULL") -> str:
    return f"""
        SELECT id AS call_id, CAST('{name}' AS TEXT) AS name, CAST({text} AS TEXT) AS text_value,
            CAST({number} AS DOUBLE PRECISION) AS number_value
        FROM calls WHERE {column} IS NOT NULL"""


def _users_factors(part: str) -> str:
    return f"""
        SELECT c.id, f.name, f.text_value, f.number_value
        FROM calls c JOIN part_factors f ON f.run_id = c.run_id AND f.part = c.{part}"""


_VIEWS = {
    "call_results": f"SELECT {_CALL_COLUMNS} FROM calls WHERE purpose = 'test'",
    "all_calls": f"SELECT {_CALL_COLUMNS}, purpose, replay_of FROM calls",
    "call_attempts": """
        SELECT id AS attempt_id, call_id, run_id, number AS attempt, status, outcome, reason, worker,
            started_at, ended_at, lateness_ms, concurrent_calls, recording
        FROM attempts""",
    "run_results": """
        SELECT id AS run_id, name, agent, CAST(labels AS TEXT) AS labels, status, seed,
            created_at, started_at, finished_at, total AS calls, passed, failed, inconclusive, errors,
            CAST(passed AS DOUBLE PRECISION) / NULLIF(passed + failed, 0) AS pass_rate
        FROM runs""",
    "call_factors": " UNION ALL ".join(
        [
            *(_factor(name, name, text=name) for name in _TEXT_FACTORS),
            *(_factor(n, n, text=f"CASE WHEN {n} THEN 'true' ELSE 'false' END") for n in _FLAG_FACTORS),
            *(_factor(name, name, number=name) for name in _NUMBER_FACTORS),
            _users_factors("agent_part"),
            _users_factors("settings_part"),
        ]
    ),
    "check_results": """
        SELECT c.id AS call_id, v.check_name, v.occurrence, v.outcome, v.value, v.reason,
            v.failure_kind, v.start_ms, v.end_ms
        FROM calls c JOIN verdicts v ON v.scoring_id = c.scoring_id""",
    "call_traces": """
        SELECT c.id AS call_id, c.run_id, e.number, e.type,
            COALESCE(e.at_ms, e.unix_ms + COALESCE(t.paired_offset_ms, t.least_lag_ms - t.stream_start_ms))
                AS at_ms,
            e.text, e.body AS event
        FROM posted_events e
            JOIN traces t ON t.attempt_id = e.attempt_id
            JOIN attempts a ON a.id = e.attempt_id
            JOIN calls c ON c.id = a.call_id AND c.attempt_id = a.id""",
    "call_turns": """
        SELECT c.id AS call_id, c.run_id, t.number AS turn, t.text, t.reply, t.tool_calls
        FROM text_turns t
            JOIN attempts a ON a.id = t.attempt_id
            JOIN calls c ON c.id = a.call_id AND c.attempt_id = a.id""",
}


def upgrade() -> None:
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
