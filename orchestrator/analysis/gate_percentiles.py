"""The gate's limits on percentiles."""

import math
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from orchestrator.analysis.compare import timing
from orchestrator.analysis.gate_baseline import Findings
from orchestrator.analysis.metrics import CHECKED
from orchestrator.plan.spec import Timing
from orchestrator.store.tables import calls, verdicts
from scenarios.verdict import CHECK_OF, Outcome, ReplyMeasure

_Measure = Literal[Timing, ReplyMeasure]


def within_percentiles(
    connection: Connection, scope: ColumnElement[bool], limits: Mapping[_Measure, Mapping[str, float]]
) -> Findings:
    broken, doubts = [], []
    for measure, percentiles in limits.items():
        values, things = _values(measure)
        value = values.selected_columns[0]
        measured = values.where(scope, calls.c.outcome != Outcome.ERROR, value.is_not(None))
        for name, limit_ms in percentiles.items():
            counts = measured.with_only_columns(func.count(), func.count(case((value > limit_ms, 1))))
            count, over = connection.execute(counts).one()
            percent = int(name[1:])
            # With fewer, the percentile is merely the slowest call.
            needed = math.ceil(100 / (100 - percent))
            # Too few calls still fail, if the missing ones could not have saved them.
            enough = max(count, needed)
            if over > enough - _rank(enough, percent):
                ranked = measured.order_by(value).offset(_rank(count, percent) - 1)
                ms = connection.execute(ranked.limit(1)).scalar_one()
                shown = "infinite (the agent talked on)" if ms == math.inf else f"{ms:g} ms"
                broken.append(
                    f"{name} of {measure} is {shown}, above its max_percentile of {limit_ms:g} ms: "
                    f"{over} of {count} {things} were slower."
                )
            elif count < needed:
                doubt = f"{name} of {measure} needs {needed} {things} that measure it, and had {count}."
                untimed = measure in CHECK_OF and not count
                doubts.append(doubt + (" Fix: export the agent's spans (docs/spans.md)." if untimed else ""))
    return Findings(tuple(broken), tuple(doubts))


def _values(measure: _Measure) -> tuple[Select[float], str]:
    """With what they are values of."""
    if measure not in CHECK_OF:
        return select(timing(measure)).select_from(calls), "calls"
    is_it = verdicts.c.check_name == CHECK_OF[measure]
    return select(verdicts.c.value).select_from(CHECKED).where(is_it), "replies"


def _rank(count: int, percent: int) -> int:
    return math.ceil(count * percent / 100)
