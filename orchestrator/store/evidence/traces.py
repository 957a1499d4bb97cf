"""The events that an agent posts for an attempt, and what it takes to put them on the stream's clock.

The agent's wall clock is compared with the database's, as is the start of the stream. No other is read.
"""

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from time import monotonic
from typing import Any

from sqlalchemy import Connection, Update, delete, func, insert, select, update

from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.store.db.database import Database, clock
from orchestrator.store.evidence.spans import ROOT_WAIT_S, awaits_root, forget_spans, read_spans
from orchestrator.store.schema.tables import posted_events, spans, traces
from scenarios.record.trace import TRACE_EVENT, TraceEvent, merged

GRACE_S = 2
"""How long after a call its scoring waits for late events."""
TOKEN_OUTLIVES_CALL_S = 3600
MAX_EVENTS = 10_000
MAX_BYTES = 8 * 1024 * 1024

# The prefix lets any process find a token, or a cut-off one, in what an agent quotes back.
_TOKEN_PREFIX = "tktrace_"
_TOKEN = re.compile(f"{_TOKEN_PREFIX}[0-9a-f]+")


class TraceFull(Exception):
    pass


@dataclass(frozen=True)
class OpenTrace:
    attempt_id: str
    secret_names: list[str]


@dataclass(frozen=True)
class PostedTrace:
    events: tuple[TraceEvent, ...] = ()
    """In order of time. One with only `unix_ms` is left out until the stream's start is known."""
    overflowed: bool = False
    first_problem: str | None = None
    timed_by_arrival: bool = False
    from_spans: tuple[TraceEvent, ...] = ()
    """As of the latest scoring."""

    @property
    def everything(self) -> tuple[TraceEvent, ...]:
        return merged(self.events, self.from_spans)


def hide_tokens(text: str) -> str:
    return _TOKEN.sub("{trace_token}", text)


def open_trace(
    db: Database, attempt_id: str, run_id: str, *, max_call_s: float, secret_names: Collection[str] = ()
) -> str:
    """Returns the attempt's token, of which only a hash is kept."""
    token = _TOKEN_PREFIX + secrets.token_hex(16)
    with db.write() as connection:
        connection.execute(
            insert(traces).values(
                attempt_id=attempt_id,
                run_id=run_id,
                token_hash=sha256_of(token.encode()),
                expires_at=clock(connection) + timedelta(seconds=max_call_s + TOKEN_OUTLIVES_CALL_S),
                secret_names=sorted(secret_names),
            )
        )
    return token


def find_trace(db: Database, token: str) -> OpenTrace | None:
    """None if the token is unknown or has expired."""
    if not _TOKEN.fullmatch(token):
        return None
    with db.read() as connection:
        alive = traces.c.token_hash == sha256_of(token.encode()), traces.c.expires_at > clock(connection)
        row = connection.execute(select(traces.c.attempt_id, traces.c.secret_names).where(*alive)).first()
    return OpenTrace(row.attempt_id, row.secret_names) if row else None


def grace_s(db: Database, attempt_id: str) -> float:
    """How long the scoring of an attempt that has just ended is to wait."""
    return ROOT_WAIT_S if awaits_root(db, attempt_id) else GRACE_S


def note_stream_start(db: Database, attempt_id: str, start_s: float) -> None:
    """`start_s` is on this machine's monotonic clock."""
    with db.write() as connection:
        start_ms = _on_database_clock_ms(connection, start_s)
        connection.execute(
            update(traces).where(traces.c.attempt_id == attempt_id).values(stream_start_ms=start_ms)
        )


def add_events(
    db: Database,
    attempt_id: str,
    events: Sequence[TraceEvent],
    *,
    arrived_s: float,
    latest_unix_ms: float | None,
    problem: str | None,
) -> int:
    """Returns how many were new. Raises TraceFull, and keeps none, if they would pass a limit."""
    rows, this = _rows(events), traces.c.attempt_id == attempt_id
    with db.write() as connection:
        trace = connection.execute(select(traces).where(this).with_for_update()).first()
        if trace is None:  # Retention has just removed it.
            return 0
        changes: dict[str, object] = {"first_problem": trace.first_problem or problem}
        if latest_unix_ms is not None:
            lag_ms = _on_database_clock_ms(connection, arrived_s) - latest_unix_ms
            if trace.least_lag_ms is None or lag_ms < trace.least_lag_ms:
                changes["least_lag_ms"] = lag_ms
        known = posted_events.c.attempt_id == attempt_id, posted_events.c.digest.in_(rows)
        for digest in connection.scalars(select(posted_events.c.digest).where(*known)):
            del rows[digest]
        count = trace.event_count + len(rows)
        size_bytes = trace.size_bytes + sum(len(str(row["body"]).encode()) for row in rows.values())
        full = count > MAX_EVENTS or size_bytes > MAX_BYTES
        if full:
            changes["overflowed"] = True
        elif rows:
            numbered = enumerate(rows.values(), trace.event_count + 1)
            connection.execute(
                insert(posted_events).values(attempt_id=attempt_id), [r | {"number": n} for n, r in numbered]
            )
            changes |= {"event_count": count, "size_bytes": size_bytes}
            if any(event.at_ms is not None and event.unix_ms is not None for event in events):
                changes["paired_offset_ms"] = _median_offset_ms(connection, attempt_id)
        connection.execute(update(traces).where(this).values(changes))
    if full:
        raise TraceFull
    return len(rows)


def read_trace(connection: Connection, attempt_id: str) -> PostedTrace:
    trace = connection.execute(select(traces).where(traces.c.attempt_id == attempt_id)).first()
    if trace is None:
        return PostedTrace()
    # The view call_traces does the same sum.
    offset_ms = func.coalesce(traces.c.paired_offset_ms, traces.c.least_lag_ms - traces.c.stream_start_ms)
    time_ms = func.coalesce(posted_events.c.at_ms, posted_events.c.unix_ms + offset_ms)
    rows = connection.execute(
        select(*posted_events.c["body", "at_ms", "number"], time_ms.label("time_ms"))
        .join_from(posted_events, traces)
        .where(traces.c.attempt_id == attempt_id, time_ms.is_not(None))
        .order_by(time_ms, posted_events.c.number)
    ).all()
    posted, from_spans = list[TraceEvent](), list[TraceEvent]()
    for row in rows:
        event = TRACE_EVENT.validate_json(row.body).model_copy(update={"at_ms": row.time_ms})
        (from_spans if row.number > MAX_EVENTS else posted).append(event)
    by_arrival = trace.paired_offset_ms is None and any(row.at_ms is None for row in rows)
    return PostedTrace(tuple(posted), trace.overflowed, trace.first_problem, by_arrival, tuple(from_spans))


def keep_span_events(db: Database, attempt_id: str, events: Sequence[TraceEvent]) -> None:
    """In place of those that an earlier scoring read. They are numbered past any that can be posted."""
    rows = [
        row | {"digest": f"span-{digest}", "number": number}
        for number, (digest, row) in enumerate(_rows(events).items(), MAX_EVENTS + 1)
    ]
    with db.write() as connection:
        if connection.execute(
            select(traces).where(traces.c.attempt_id == attempt_id).with_for_update()
        ).first():
            earlier = posted_events.c.attempt_id == attempt_id, posted_events.c.number > MAX_EVENTS
            connection.execute(delete(posted_events).where(*earlier))
            if rows:
                connection.execute(insert(posted_events).values(attempt_id=attempt_id), rows)


def clean_trace(db: Database, attempt_id: str, clean: Callable[[Any], Any]) -> None:
    """Rewrites the posted events and the spans in which `clean` changes a JSON value."""
    changes: list[Update] = []
    with db.read() as connection:
        of_attempt = posted_events.c.attempt_id == attempt_id
        for row in connection.execute(select(*posted_events.c["digest", "body", "text"]).where(of_attempt)):
            event = json.loads(row.body)
            if (
                kept := event | {k: clean(v) for k, v in event.items() if k not in ("type", "state")}
            ) != event:
                same = update(posted_events).where(of_attempt, posted_events.c.digest == row.digest)
                changes.append(same.values(body=json.dumps(kept, ensure_ascii=False), text=clean(row.text)))
        for span in read_spans(connection, attempt_id).spans:
            if (attributes := {k: clean(v) for k, v in span.attributes.items()}) != span.attributes:
                same = update(spans).where(spans.c.trace_id == span.trace_id, spans.c.span_id == span.span_id)
                changes.append(same.values(body=json.dumps(asdict(span) | {"attributes": attributes})))
    if changes:
        with db.write() as connection:
            for change in changes:
                connection.execute(change)


def forget_traces(connection: Connection, run_id: str) -> None:
    of_run = traces.c.run_id == run_id
    # Takes their locks first, so that no event is added in between.
    connection.execute(update(traces).where(of_run).values(event_count=0))
    attempt_ids = select(traces.c.attempt_id).where(of_run)
    connection.execute(delete(posted_events).where(posted_events.c.attempt_id.in_(attempt_ids)))
    forget_spans(connection, attempt_ids)
    connection.execute(delete(traces).where(of_run))


def _rows(events: Sequence[TraceEvent]) -> dict[str, dict[str, object]]:
    """By digest. Equal events in one batch are each meant, so their count is part of it."""
    seen: Counter[str] = Counter()
    rows: dict[str, dict[str, object]] = {}
    for event in events:
        body = event.model_dump_json(exclude_none=True)
        seen[body] += 1
        digest, text = sha256_of(f"{seen[body]} {body}".encode())[:32], getattr(event, "text", None)
        rows[digest] = {
            "digest": digest,
            "type": event.type,
            "at_ms": event.at_ms,
            "unix_ms": event.unix_ms,
            "text": text if isinstance(text, str) else None,
            "body": body,
        }
    return rows


def _median_offset_ms(connection: Connection, attempt_id: str) -> float:
    offset_ms = posted_events.c.at_ms - posted_events.c.unix_ms
    paired = (
        posted_events.c.attempt_id == attempt_id,
        posted_events.c.number <= MAX_EVENTS,
        offset_ms.is_not(None),
    )
    count = connection.execute(select(func.count()).select_from(posted_events).where(*paired)).scalar_one()
    middle = select(offset_ms).where(*paired).order_by(offset_ms).offset(count // 2).limit(1)
    return float(connection.execute(middle).scalar_one())


def _on_database_clock_ms(connection: Connection, moment_s: float) -> float:
    """The quickest of a few readings counts, since a busy machine may stall in any one."""
    readings = []
    for _ in range(3):
        asked_s, now, answered_s = monotonic(), clock(connection), monotonic()
        readings.append((answered_s - asked_s, now.timestamp() - (asked_s + answered_s) / 2))
    return 1000 * (moment_s + min(readings)[1])
