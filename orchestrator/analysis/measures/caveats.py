"""What a reader must know before trusting a run's figures, and why calls went unjudged."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from orchestrator.analysis.axes import of_run
from orchestrator.phrasing import counted
from orchestrator.plan.protocols.openai_realtime import OPENAI_REALTIME
from orchestrator.store.schema.tables import attempts, calls
from scenarios.verdict import Outcome

# What a reader must know before trusting a run's figures.


def caveats(connection: Connection, run_id: str) -> list[str]:
    return [*_redials(connection, run_id), *_own_client(connection, run_id)]


def _redials(connection: Connection, run_id: str) -> Iterator[str]:
    again = of_run(run_id), calls.c.attempts > 1
    count, extra = connection.execute(
        select(func.count(), func.sum(calls.c.attempts - 1)).where(*again)
    ).one()
    if not count:
        return
    earlier = (attempts.c.call_id == calls.c.id) & (attempts.c.id != calls.c.attempt_id)
    reasons = select(attempts.c.reason).join_from(calls, attempts, earlier).where(*again)
    reasons = reasons.where(attempts.c.reason.is_not(None)).group_by(attempts.c.reason)
    why = connection.scalar(reasons.order_by(func.count().desc(), attempts.c.reason).limit(1))
    yield (
        f"{counted(count, 'call')} had to be dialled again, {counted(extra, 'time')} in all, "
        "and only the last attempt counts."
    ) + (f" Commonest reason: {why.rstrip('.')}." if why else "")


def _own_client(connection: Connection, run_id: str) -> list[str]:
    realtime = select(calls.c.route).where(calls.c.run_id == run_id, calls.c.protocol == OPENAI_REALTIME)
    return [
        f"On the route {route}, talkover's client makes the cut when the server reports speech. "
        "Stop times show the server's detector and the network, not your own client."
        for route in sorted(connection.scalars(realtime.distinct()))
    ]


# Why calls went unjudged.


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
