"""Names and sentences that the pages of results share. Templates have them in `words`."""

import math
from collections.abc import Mapping
from typing import Any

from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes import is_too_rare
from orchestrator.analysis.measures.configuration import describe_shift
from orchestrator.analysis.summary.latency import Distribution, describe_growth
from orchestrator.analysis.summary.overview import UNSET
from orchestrator.analysis.summary.profiles import describe_profile
from orchestrator.analysis.summary.tradeoffs import advice
from orchestrator.phrasing import RATE_NAMES, counted, percent
from orchestrator.spec import Scalar
from orchestrator.store.calls.transitions import AnyRow
from orchestrator.store.schema.tables import CallKind
from scenarios.checks.registry import all_checks, rule_text

NAMES = {
    "stop_ms": "stop latency",
    "reply_ms": "reply latency",
    "text_reply_ms": "reply latency in text",
    "recovery_ms": "recovery time",
    "gap_ms": "gap",
    "endpoint_to_token": "endpoint to first token",
    "token_to_audio": "first token to first audio",
    "total_silence": "total silence",
    **RATE_NAMES,
    "interrupted_calls": "calls with an interruption",
}


def ms_text(ms: float | None) -> str:
    return "\u2013" if ms is None else "never" if ms == math.inf else f"{ms:,.0f}\u00a0ms"


def spread(found: Distribution) -> str:
    latency = found.latency
    text = f"p50 {ms_text(latency.p50)}, p95 {ms_text(latency.p95)}, in {counted(latency.count, 'call')}."
    return f"{text} The agent talked on in {found.talked_on:,} of them." if found.talked_on else text


def filter_for(axis: str, value: Scalar | None) -> tuple[str, str]:
    """The filter that picks the calls with this value."""
    return (UNSET, axis) if value is None else (axis, value_text(value))


def particulars(call: AnyRow | Mapping[str, Any]) -> str:
    """What tells a call from others of its scenario."""
    row = call if isinstance(call, Mapping) else call._asdict()
    names = ("persona", "preset") if row["kind"] == CallKind.AUDIO else ("case_name", "perturbation", "file")
    return ", ".join(row[name] for name in names if row[name])


def measured(check: Mapping[str, Any]) -> tuple[str, str]:
    """A verdict's value in its check's unit, and what it measures."""
    unit = all_checks()[check["check_name"]].unit if check["check_name"] in all_checks() else ""
    what, in_ms, _ = unit.partition(", in ms")
    return ms_text(check["value"]) if in_ms else f"{check['value']:.4g}", what


WORDS = {
    "is_too_rare": is_too_rare,
    "advice": advice,
    "measured": measured,
    "rule": rule_text,
    "growth": describe_growth,
    "profile": describe_profile,
    "particulars": particulars,
    "names": NAMES,
    "ms": ms_text,
    "value": value_text,
    "counted": counted,
    "percent": percent,
    "spread": spread,
    "shift": describe_shift,
    "filter_for": filter_for,
}
