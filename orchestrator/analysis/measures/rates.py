"""A run's rates, its word error rate and the parts of its latencies, counted from its checks."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import ColumnElement, Connection, distinct, func, select

from orchestrator.analysis.axes import measured_in
from orchestrator.analysis.estimates import Latency, Rate, latency_of, rate_of
from orchestrator.store.schema.tables import CallKind, calls, verdicts
from scenarios.verdict import CHECK_OF, FailureKind, Outcome

# A run's rates and the parts of its latencies, counted from its checks.

CHECKED = calls.join(verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
JUDGED = verdicts.c.outcome.in_((Outcome.PASS, Outcome.FAIL))
_FALSE_STOPS = (
    FailureKind.STOPPED_WRONGLY,
    FailureKind.SELF_INTERRUPTED,
    FailureKind.STOPPED_FOR_BACKCHANNEL,
    FailureKind.STOPPED_FOR_NOISE,
    FailureKind.STOPPED_FOR_BYSTANDER,
)


@dataclass(frozen=True)
class Metrics:
    stop_parts_ms: dict[str, Latency]
    rates: dict[str, Rate]
    interruptions_per_call: float | None
    reply_parts_ms: dict[str, Latency]
    """Over replies, not calls."""


def _shares() -> dict[str, tuple[ColumnElement[bool], ColumnElement[bool]]]:
    """For each rate, the checks that count and the checks that could have."""
    check, kind, value = verdicts.c["check_name", "failure_kind", "value"]
    passed, failed = verdicts.c.outcome == Outcome.PASS, verdicts.c.outcome == Outcome.FAIL
    stop = check == "stop"
    # A stop that passes has a latency only where the prompt was meant to stop.
    had_to_play = stop & ((passed & value.is_(None)) | (kind == FailureKind.STOPPED_WRONGLY))
    had_to_stop = stop & ((passed & value.is_not(None)) | (failed & (kind != FailureKind.STOPPED_WRONGLY)))
    return {
        "false_stops": (kind.in_(_FALSE_STOPS), had_to_play | check.in_(("ignores", "completes"))),
        "allowed_stops": (passed & (value == 1), check == "ignores"),
        "missed_stops": (kind == FailureKind.DID_NOT_STOP, had_to_stop),
        "stutters": (failed, check == "patience"),
        "said_so_far_hits": (passed, check == "history"),
    }


def false_stop_counts() -> tuple[ColumnElement[int], ColumnElement[int]]:
    """Aggregates over judged checks: the false stops, and the moments that could have been one."""
    hit, tried = _shares()["false_stops"]
    return func.count().filter(hit & tried), func.count().filter(tried)


def measure(connection: Connection, run_id: str) -> Metrics:
    shares, stop = _shares(), verdicts.c.check_name == "stop"
    counts = [func.count().filter(each) for hit, tried in shares.values() for each in (hit & tried, tried)]
    counted = select(func.count().filter(stop), func.count(distinct(calls.c.id)).filter(stop), *counts)
    interruptions, interrupted, *found = connection.execute(
        counted.select_from(CHECKED).where(measured_in(run_id), JUDGED)
    ).one()
    quality, spoken = calls.c.recovery_quality, calls.c.kind != CallKind.TEXT
    call_count, recoveries, quality_sum = connection.execute(
        select(func.count(), func.count(quality), func.sum(quality)).where(measured_in(run_id), spoken)
    ).one()
    rates = dict(zip(shares, map(rate_of, found[::2], found[1::2]), strict=True))
    rates["interrupted_calls"] = rate_of(interrupted, call_count)
    rates["recovery_quality"] = rate_of(quality_sum or 0, recoveries)
    parts = {
        part: _latency(connection, run_id, f"stop-{part}") for part in ("detection", "signalling", "flush")
    }
    replies = {
        name.removesuffix("_ms"): _latency(connection, run_id, check) for name, check in CHECK_OF.items()
    }
    return Metrics(parts, rates, interruptions / call_count if call_count else None, replies)


def _latency(connection: Connection, run_id: str, check: str) -> Latency:
    values = select(verdicts.c.value).select_from(CHECKED)
    values = values.where(measured_in(run_id), verdicts.c.check_name == check, verdicts.c.value.is_not(None))
    return latency_of(np.fromiter(connection.scalars(values.execution_options(yield_per=10_000)), np.float64))


# A run's word error rate for each persona, preset and codec.


@dataclass(frozen=True)
class WordErrorRate:
    by: str
    value: str
    calls: int
    words: int
    errors: int
    rate: float
    """Over all the words together, so a long call counts for more. Insertions can take it past 1."""


def word_error_rates(connection: Connection, run_id: str) -> list[WordErrorRate]:
    """The worst of each axis first. Empty if the agent reported no transcripts."""
    rates = []
    for by in ("persona", "preset", "codec"):
        sums = select(calls.c[by], func.count(), func.sum(calls.c.words_said), func.sum(calls.c.word_errors))
        rows = connection.execute(
            sums.where(measured_in(run_id), calls.c.words_said > 0).group_by(calls.c[by])
        )
        found = [
            WordErrorRate(by, value, count, words, errors, errors / words)
            for value, count, words, errors in rows
        ]
        rates += sorted(found, key=lambda each: (-each.rate, each.value))
    return rates
