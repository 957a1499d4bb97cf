"""The gate's limits on percentiles."""

import math
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, case, func, select

from orchestrator.analysis.compare import timing
from orchestrator.analysis.gate_baseline import Findings
from orchestrator.plan.spec import Timing
from orchestrator.store.tables import calls
from scenarios.verdict import Outcome


def within_percentiles(
    connection: Connection, scope: ColumnElement[bool], limits: Mapping[Timing, Mapping[str, float]]
) -> Findings:
    broken, doubts = [], []
    for measure, percentiles in limits.items():
        value = timing(measure)
        measured = scope & (calls.c.outcome != Outcome.ERROR) & value.is_not(None)
        for name, limit_ms in percentiles.items():
            counts = select(func.count(), func.count(case((value > limit_ms, 1)))).where(measured)
            count, over = connection.execute(counts).one()
            percent = int(name[1:])
            # With fewer, the percentile is merely the slowest call.
            needed = math.ceil(100 / (100 - percent))
            # Too few calls still fail, if the missing ones could not have saved them.
            enough = max(count, needed)
            if over > enough - _rank(enough, percent):
                ranked = select(value).where(measured).order_by(value).offset(_rank(count, percent) - 1)
                ms = connection.execute(ranked.limit(1)).scalar_one()
                shown = "infinite (the agent talked on)" if ms == math.inf else f"{ms:g} ms"
                broken.append(
                    f"{name} of {measure} is {shown}, above its max_percentile of {limit_ms:g} ms: "
                    f"{over} of {count} calls were slower."
                )
            elif count < needed:
                doubts.append(f"{name} of {measure} needs {needed} calls that measure it, and had {count}.")
    return Findings(tuple(broken), tuple(doubts))


def _rank(count: int, percent: int) -> int:
    return math.ceil(count * percent / 100)
