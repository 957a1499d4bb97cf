"""Which webhooks are owed, who is sending each, and how it went."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import select, update

from orchestrator.store.calls.transitions import ACTIVE
from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import runs, webhooks

RETRY_AFTER_S = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
MAX_TRIES = len(RETRY_AFTER_S) + 1
CLAIM_S = 30

# A cancelled run may still have recordings to score.
RUN_HAS_ENDED = runs.c.status.not_in(ACTIVE) & (runs.c.unfinished == 0)


class DeliveryStatus(StrEnum):
    WAITING = "waiting"
    SENDING = "sending"
    DELIVERED = "delivered"
    FAILED = "failed"


@dataclass(frozen=True)
class Delivery:
    status: DeliveryStatus
    tries: int
    next_at: datetime | None
    delivered_at: datetime | None
    last_error: str | None


@dataclass(frozen=True)
class Claim:
    run_id: str
    url: str
    secret_name: str
    tries: int
    """Including this one."""


def claim_webhooks(db: Database, limit: int) -> list[Claim]:
    """Each is the caller's alone for CLAIM_S, and is then owed again unless its result was saved."""
    with db.read() as connection:
        owed = select(webhooks).join(runs).where(webhooks.c.next_at <= clock(connection), RUN_HAS_ENDED)
        rows = connection.execute(owed.order_by(webhooks.c.next_at).limit(limit)).all()
    claims = []
    for row in rows:
        with db.write() as connection:
            unchanged = update(webhooks).where(
                webhooks.c.run_id == row.run_id, webhooks.c.next_at == row.next_at
            )
            if row.tries >= MAX_TRIES:
                connection.execute(
                    unchanged.values(next_at=None, last_error="the server stopped while sending")
                )
                continue
            until = clock(connection) + timedelta(seconds=CLAIM_S)
            if connection.execute(unchanged.values(tries=row.tries + 1, next_at=until)).rowcount:
                claims.append(Claim(row.run_id, row.url, row.secret_name, row.tries + 1))
    return claims


def mark_delivered(db: Database, claim: Claim) -> None:
    with db.write() as connection:
        row = update(webhooks).where(webhooks.c.run_id == claim.run_id, webhooks.c.delivered_at.is_(None))
        connection.execute(row.values(next_at=None, delivered_at=clock(connection), last_error=None))


def mark_failed(db: Database, claim: Claim, error: str) -> None:
    """Does nothing if another server has taken over since."""
    with db.write() as connection:
        next_at = None
        if claim.tries < MAX_TRIES:
            next_at = clock(connection) + timedelta(seconds=RETRY_AFTER_S[claim.tries - 1])
        row = update(webhooks).where(
            webhooks.c.run_id == claim.run_id,
            webhooks.c.tries == claim.tries,
            webhooks.c.next_at.is_not(None),
        )
        connection.execute(row.values(next_at=next_at, last_error=error))


def delivery(db: Database, run_id: str) -> Delivery | None:
    """None unless there is such a run and it has a webhook."""
    query = select(webhooks, RUN_HAS_ENDED.label("ended")).join(runs).where(webhooks.c.run_id == run_id)
    with db.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    if row.next_at is None:
        status = DeliveryStatus.DELIVERED if row.delivered_at else DeliveryStatus.FAILED
    else:
        status = DeliveryStatus.SENDING if row.ended else DeliveryStatus.WAITING
    return Delivery(status, row.tries, row.next_at if row.ended else None, row.delivered_at, row.last_error)
