"""Exported spans. A root ends last, so a span is an orphan until one of its trace names a call."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, select, update
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import AttemptStatus, CallState, attempts, calls, spans, traces

# Exported spans. A root ends last, so a span is an orphan until one of its trace names an attempt.

ROOT_WAIT_S = 10
"""How long after a call its scoring waits for the root. Exporters send every 5 s by default."""
ORPHAN_LIFE_S = 3600
MAX_ORPHAN_BYTES = 32 * 1024 * 1024
MAX_CALL_BYTES = 8 * 1024 * 1024
_RECENT_S = 60

Value = str | bool | int | float


@dataclass(frozen=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ms: float
    """On the agent's wall clock."""
    end_ms: float
    attributes: dict[str, Value]
    attempt_id: str | None = None
    """The attempt that this very span names."""
    is_root: bool = False
    """Whether it lasts for the call, and so is the last to come."""


@dataclass(frozen=True)
class CallSpans:
    spans: tuple[Span, ...] = ()
    problem: str | None = None
    """Why some may be missing."""
    stream_start_ms: float | None = None


def add_spans(db: Database, batch: Sequence[Span], *, grace_s: float) -> int:
    """Returns how many were past their call's limit."""
    trace_ids = {span.trace_id for span in batch}
    root_ids = {span.trace_id for span in batch if span.is_root}
    with db.write() as connection:
        now = clock(connection)
        named = select(spans.c.trace_id, spans.c.attempt_id).where(
            spans.c.trace_id.in_(trace_ids), spans.c.attempt_id.is_not(None)
        )
        joins = {(row.trace_id, row.attempt_id) for row in connection.execute(named.distinct())}
        joins |= {(span.trace_id, span.attempt_id) for span in batch if span.attempt_id}
        joined = {trace_id for trace_id, _ in joins}
        full = {each for each in {attempt_id for _, attempt_id in joins} if _is_full(connection, each)}
        closed = {trace_id for trace_id, attempt_id in joins if attempt_id in full}
        rows = [_row(span, span.trace_id not in joined, now) for span in batch if span.trace_id not in closed]
        if refused := len(batch) - len(rows):
            _note(connection, full, f"they passed the limit of {MAX_CALL_BYTES >> 20} MiB for a call")
        if rows:
            dialect = postgresql if connection.dialect.name == "postgresql" else sqlite
            connection.execute(dialect.insert(spans).on_conflict_do_nothing(), rows)
        connection.execute(
            update(spans).where(spans.c.trace_id.in_(joined), spans.c.orphan).values(orphan=False)
        )
        forget_orphans(connection)
    ended = {attempt_id for trace_id, attempt_id in joins if trace_id in root_ids}
    if ended:
        _stop_waiting(db, ended, grace_s)
    return refused


def note_loss(db: Database, problem: str) -> None:
    """Whose spans were in a refused export is unknown, so every call that is still open is told."""
    with db.write() as connection:
        _note(connection, _open_attempts(), problem)


def awaits_root(db: Database, attempt_id: str) -> bool:
    """Whether an exporter is at work, and has yet to end this call's trace."""
    with db.read() as connection:
        started_at = connection.scalar(select(attempts.c.started_at).where(attempts.c.id == attempt_id))
        since = (started_at or clock(connection)) - timedelta(seconds=_RECENT_S)
        recent = exists().where(spans.c.orphan.in_((True, False)), spans.c.arrived_at >= since)
        ended = exists().where(spans.c.is_root, _of_attempt(attempt_id))
        return bool(connection.scalar(select(recent & ~ended)))


def read_spans(connection: Connection, attempt_id: str) -> CallSpans:
    """In order of start."""
    bodies = connection.scalars(select(spans.c.body).where(_of_attempt(attempt_id)))
    found = [Span(**orjson.loads(body)) for body in bodies]
    if not found:
        return CallSpans()
    by_id = {(span.trace_id, span.span_id): span for span in found}
    shared = {span.trace_id for span in found if span.attempt_id not in (None, attempt_id)}
    ours = [span for span in found if span.trace_id not in shared or _owner(span, by_id) == attempt_id]
    trace = connection.execute(select(traces).where(traces.c.attempt_id == attempt_id)).first()
    ours.sort(key=lambda span: (span.start_ms, span.end_ms, span.span_id))
    return CallSpans(tuple(ours), trace.span_problem, trace.stream_start_ms) if trace else CallSpans()


def forget_spans(connection: Connection, attempt_ids: Select[str]) -> None:
    named = spans.alias()
    trace_ids = select(named.c.trace_id).where(named.c.attempt_id.in_(attempt_ids))
    connection.execute(delete(spans).where(spans.c.trace_id.in_(trace_ids)))
    forget_orphans(connection)


def forget_orphans_between(connection: Connection, start: datetime, end: datetime) -> None:
    """Any may be of a run that lasted so long. Those that an open call may yet claim wait out their life."""
    opened = connection.scalar(_open_attempts().with_only_columns(func.min(attempts.c.started_at)))
    named = spans.alias()
    has_call = exists().where(named.c.trace_id == spans.c.trace_id, named.c.attempt_id.is_not(None))
    during = spans.c.arrived_at.between(start, min(end, opened or end))
    connection.execute(delete(spans).where(spans.c.orphan.in_((True,)), during, ~has_call))


def forget_orphans(connection: Connection) -> None:
    """Those past their life, and the older half if there are too many."""
    is_orphan = spans.c.orphan.in_((True,))  # In this form SQLite uses the index.
    until = clock(connection) - timedelta(seconds=ORPHAN_LIFE_S)
    totals = select(func.count(), func.coalesce(func.sum(spans.c.size_bytes), 0)).where(is_orphan)
    count, size_bytes = connection.execute(totals).one()
    if size_bytes > MAX_ORPHAN_BYTES:
        by_age = select(spans.c.arrived_at).where(is_orphan).order_by(spans.c.arrived_at)
        until = max(until, connection.execute(by_age.offset(count // 2).limit(1)).scalar_one())
        problem = (
            f"over {MAX_ORPHAN_BYTES >> 20} MiB of spans named no call, and the oldest were dropped. "
            "Fix: export only test calls to talkover"
        )
        _note(connection, _open_attempts().where(attempts.c.started_at <= until), problem)
    # An orphan that came at the same time as its root was not adopted.
    named = spans.alias()
    has_call = exists().where(named.c.trace_id == spans.c.trace_id, named.c.attempt_id.is_not(None))
    old = is_orphan, spans.c.arrived_at <= until
    connection.execute(update(spans).where(*old, has_call).values(orphan=False))
    connection.execute(delete(spans).where(*old))


def _row(span: Span, orphan: bool, now: datetime) -> dict[str, object]:
    body = orjson.dumps(asdict(span))
    ids = {name: getattr(span, name) for name in ("trace_id", "span_id", "attempt_id", "is_root")}
    return ids | {"orphan": orphan, "arrived_at": now, "size_bytes": len(body), "body": body.decode()}


def _of_attempt(attempt_id: str) -> ColumnElement[bool]:
    named = spans.alias()
    return spans.c.trace_id.in_(select(named.c.trace_id).where(named.c.attempt_id == attempt_id))


def _is_full(connection: Connection, attempt_id: str) -> bool:
    size_bytes = connection.scalar(select(func.sum(spans.c.size_bytes)).where(_of_attempt(attempt_id)))
    return (size_bytes or 0) > MAX_CALL_BYTES


def _owner(span: Span, by_id: Mapping[tuple[str, str], Span]) -> str | None:
    """The attempt that the nearest ancestor names, where one trace holds several calls."""
    at, seen = span, set()
    while at.attempt_id is None and at.span_id not in seen:
        seen.add(at.span_id)
        at = by_id.get((at.trace_id, at.parent_id), at)
    return at.attempt_id


def _open_attempts() -> Select[str]:
    return select(attempts.c.id).where(attempts.c.status.in_((AttemptStatus.LIVE, AttemptStatus.RECORDED)))


def _note(connection: Connection, attempt_ids: Select[str] | Collection[str], problem: str) -> None:
    untold = traces.c.attempt_id.in_(attempt_ids), traces.c.span_problem.is_(None)
    connection.execute(update(traces).where(*untold).values(span_problem=problem))


def _stop_waiting(db: Database, attempt_ids: Collection[str], grace_s: float) -> None:
    """Posted events still get their own grace. A transaction a call, so as to hold no two calls' locks."""
    query = select(*attempts.c["id", "call_id", "ended_at"]).where(
        attempts.c.id.in_(attempt_ids), attempts.c.status == AttemptStatus.RECORDED
    )
    with db.read() as connection:
        waiting = connection.execute(query).all()
    for attempt_id, call_id, ended_at in waiting:
        this = calls.c.id == call_id, calls.c.attempt_id == attempt_id, calls.c.state == CallState.RECORDED
        with db.write() as connection:
            connection.execute(
                update(calls).where(*this).values(score_at=ended_at + timedelta(seconds=grace_s))
            )


# Finds the attempt that a span means when it gives only its call's id.

# How far the agent's clock may be from the database's.
_CLOCK_MS = 500


class Dialled(NamedTuple):
    attempt_id: str
    start_ms: float
    end_ms: float
    is_open: bool
    """Whether it still takes spans."""


def dialled_attempts(db: Database, call_id: str) -> list[Dialled]:
    """Those that may have reached the agent, in order."""
    query = (
        select(attempts.c.id, attempts.c.started_at, attempts.c.ended_at, traces.c.expires_at)
        .join_from(attempts, traces, traces.c.attempt_id == attempts.c.id)
        .where(attempts.c.call_id == call_id, attempts.c.status != AttemptStatus.UNREACHABLE)
        .order_by(attempts.c.number)
    )
    with db.read() as connection:
        now = clock(connection)
        return [
            Dialled(
                id_, 1000 * start.timestamp(), 1000 * end.timestamp() if end else math.inf, expires_at > now
            )
            for id_, start, end, expires_at in connection.execute(query)
        ]


def attempt_during(dialled: Sequence[Dialled], unix_ms: float) -> str | None:
    """An only attempt needs no clock. Of several, none is guessed at if the time fits none."""
    if len(dialled) > 1:
        dialled = [
            each for each in dialled if each.start_ms - _CLOCK_MS <= unix_ms <= each.end_ms + _CLOCK_MS
        ]
    return dialled[-1].attempt_id if dialled and dialled[-1].is_open else None
