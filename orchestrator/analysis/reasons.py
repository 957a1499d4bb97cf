"""Why calls went unjudged."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from orchestrator.store.tables import calls
from scenarios.verdict import Outcome


@dataclass(frozen=True)
class Reason:
    outcome: Outcome
    reason: str
    calls: int


def commonest_reasons(connection: Connection, *where: ColumnElement[bool], limit: int) -> list[Reason]:
    commonest = (
        select(calls.c.outcome, calls.c.reason, func.count())
        .where(*where)
        .group_by(calls.c.outcome, calls.c.reason)
        .order_by(func.count().desc(), func.min(calls.c.position))
        .limit(limit)
    )
    return [Reason(Outcome(outcome), reason, n) for outcome, reason, n in connection.execute(commonest)]
