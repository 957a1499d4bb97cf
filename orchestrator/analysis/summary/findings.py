"""All that `explain` says about a run or a span of time, and how a span is written."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from orchestrator.analysis.causes import Explanation, Scope, explain
from orchestrator.analysis.compare.stability import Stability, find_stability
from orchestrator.analysis.summary.tradeoffs import Tradeoff, find_tradeoffs
from orchestrator.problems import nearest, refusal, shown
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import clock
from orchestrator.store.schema.tables import runs

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Findings:
    scope: Scope
    explanation: Explanation
    tradeoffs: list[Tradeoff]
    """Empty for a span, as only one run's calls differ in nothing but the setting."""
    stability: Stability


def examine(connection: Connection, scope: Scope) -> Findings:
    explanation, stability = explain(connection, scope), find_stability(connection, scope)
    if scope.run_id is None:
        return Findings(scope, explanation, [], stability)
    scope = replace(scope, agent=read_run(connection, run_id := scope.run_id).agent)
    return Findings(scope, explanation, find_tradeoffs(connection, run_id), stability)


def read_span(
    connection: Connection, agent: str | None, since: str | None, until: str | None, *, prefix: str = ""
) -> Scope:
    """From what a user wrote. `prefix` goes before the name of a field in an error."""
    now = clock(connection)
    start, end = _time(f"{prefix}since", since, now), _time(f"{prefix}until", until, now)
    if start and end and start >= end:
        raise refusal(f"{prefix}since", f"it is not before {prefix}until", "swap the two")
    agents = sorted(connection.scalars(select(runs.c.agent).where(runs.c.total > 0).distinct()))
    field = f"{prefix}agent"
    if not agents:
        raise refusal(field, "this database has no runs", "start one with talkover run")
    if agent is None and len(agents) > 1:
        names = ", ".join(map(shown, agents[:5]))
        raise refusal(field, f"this database has runs of {len(agents)} agents", f"name one, such as {names}")
    if agent is not None and agent not in agents:
        raise refusal(field, f"no run has the agent {shown(agent)}", nearest(agent, agents))
    return Scope(agent=agents[0] if agent is None else agent, since=start, until=end)


def _time(field: str, text: str | None, now: datetime) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch("([0-9]+)([mhdw])", text):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    fix = "write an age such as 30m, 12h, 7d or 2w, or a time such as 2026-03-01T09:30:00Z"
    raise refusal(field, f"{shown(text)} is not a time", fix)
