"""What a POST to a trace URL does, on the service and in a local run alike."""

from collections.abc import AsyncIterable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from orchestrator.errors import InputError, Problem
from orchestrator.store.db.database import Database
from orchestrator.store.evidence import traces
from workers.secrets import known_secrets, redact
from workers.traces.batches import Batch, read_batch, read_list

MAX_BODY_BYTES = 256 * 1024
MAX_BATCH_EVENTS = 2000


class TraceRefused(InputError):
    def __init__(self, status: int, *problems: Problem) -> None:
        super().__init__(*problems)
        self.status = HTTPStatus(status)


@dataclass(frozen=True)
class Receipt:
    """How many events were new, had come before, and were of an unknown type."""

    stored: int
    repeated: int
    ignored: int


async def read_body(
    chunks: AsyncIterable[bytes], declared_bytes: int, max_bytes: int = MAX_BODY_BYTES
) -> bytes | None:
    """None if it is too large, which `take_events` notes on the trace."""
    if declared_bytes > max_bytes:
        return None
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def take_events(db: Database, token: str, body: bytes | None, arrived_s: float) -> Receipt:
    """Raises TraceRefused, after keeping the good events. `arrived_s` is on the monotonic clock."""
    trace = traces.find_trace(db, token)
    if trace is None:
        fix = "post to the {trace_url} that came with the call, within an hour of its end"
        raise TraceRefused(404, Problem("url", "this trace URL is unknown or has expired", fix))
    try:
        if body is None:
            raise _too_large(f"the body is larger than {MAX_BODY_BYTES // 1024} KiB")
        items = read_list(body)
        if len(items) > MAX_BATCH_EVENTS:
            raise _too_large(f"the list has more than {MAX_BATCH_EVENTS:,} events")
        batch, status = read_batch(items, partial(redact, secrets=known_secrets(trace.secret_names))), 422
    except InputError as error:
        batch, status = Batch(problems=[*error.problems]), getattr(error, "status", 422)
    try:
        stored = traces.add_events(
            db,
            trace.attempt_id,
            batch.events,
            arrived_s=arrived_s,
            latest_unix_ms=batch.latest_unix_ms,
            problem=str(batch.problems[0]) if batch.problems else None,
        )
    except traces.TraceFull:
        cause = f"a call's trace holds at most {traces.MAX_EVENTS:,} events and {traces.MAX_BYTES >> 20} MiB"
        raise TraceRefused(
            413, Problem("body", cause, "send fewer partial transcripts and histories")
        ) from None
    if batch.problems:
        raise TraceRefused(status, *batch.problems)
    return Receipt(stored, len(batch.events) - stored, batch.ignored)


def _too_large(cause: str) -> TraceRefused:
    return TraceRefused(413, Problem("body", cause, "post the events in several batches"))
