"""The views that users query, typed so that reports read the same values from both databases."""

from sqlalchemy import Table, TableClause, column, table

from orchestrator.store.schema.factors import FACTORS
from orchestrator.store.schema.tables import calls, verdicts

VIEW_NAMES = (
    *("call_results", "all_calls", "call_attempts", "run_results"),
    *("call_factors", "check_results", "call_traces", "call_turns", "route_profiles"),
)


def _view(name: str, source: Table, *columns: str) -> TableClause:
    types = {each.name: each.type for each in source.c}
    return table(name, *(column(each, types.get(each)) for each in columns))


# Users may read columns by position, so these keep their order and later factors go after them.
_FIRST_RELEASED = (
    *("call_id", "run_id", "kind", "agent", "agent_version", "scenario", "persona", "preset", "seed"),
    *("repeat", "started_at", "device", "room", "noise", "snr_db", "echo_loss_db", "residual_echo_loss_db"),
    *("codec", "wire_codec", "loss_pct", "jitter_ms", "route", "protocol"),
    *("rt60_s", "gain_db", "clip_dbfs", "distortion_pct", "echo_delay_ms", "echo_source", "echo_change_ms"),
    *("echo_control", "loss_burst_ms", "delay_ms", "bargeintype", "bargein"),
    *("kill_on_barge_in", "endpointing_ms", "applied_bargeintype", "applied_endpointing_ms"),
    *("supported_bargeintypes", "prompt_bargein", "measured_bargeintype", "measured_endpointing_ms"),
    *("metadata", "config_hash", "outcome", "failure_kind", "reason", "stop_ms", "stop_after_match_ms"),
    *("reply_ms", "recovery_ms", "recovery_quality", "gap_ms", "attempts", "worker", "lateness_ms"),
    *("concurrent_calls", "recording", "perturbation", "case_name", "words_said", "word_errors", "file"),
)
_ADDED = (factor.name for factor in FACTORS if factor.name not in _FIRST_RELEASED)

call_results = _view("call_results", calls, *_FIRST_RELEASED, *_ADDED)
check_results = _view(
    "check_results",
    verdicts,
    *("call_id", "check_name", "occurrence", "outcome", "value", "reason"),
    *("failure_kind", "start_ms", "end_ms", "rule"),
)
