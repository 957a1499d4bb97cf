"""What an export of spans does, on the service and in a local run alike."""

from dataclasses import replace
from functools import cache, partial

from orchestrator.store.db.database import Database
from orchestrator.store.evidence import spans, traces
from orchestrator.store.evidence.spans import attempt_during, dialled_attempts
from workers.secrets import all_secrets, redact
from workers.traces.intake import TraceRefused
from workers.traces.spans import otlp
from workers.traces.spans.reading import ATTRIBUTES, ROOTS

_MAX_NAME_CHARS = 200
_MALFORMED = "a span needs a trace id of 16 bytes, a span id of 8 (both in hex, in JSON), a start and an end"


def take_spans(db: Database, body: bytes | None, media_type: str, encoding: str) -> bytes:
    """Gives the answer's body. Raises TraceRefused. `body` is None if it was too large."""
    try:
        decoded = otlp.decode(body, media_type, encoding)
    except TraceRefused as error:
        spans.note_loss(db, f"an export was refused: {error.problems[0]}")
        raise
    if malformed := decoded.count(None):
        spans.note_loss(db, f"some were refused: {_MALFORMED}")

    @cache
    def attempt_at(url: str) -> str | None:
        trace = traces.find_trace(db, url.strip().rpartition("/")[2])
        return trace.attempt_id if trace else None

    attempts_of = cache(partial(dialled_attempts, db))

    def attempt_of(span: spans.Span) -> str | None:
        url, call_id = span.attributes.get(otlp.TRACE_URL), span.attributes.get(otlp.CALL_ID)
        if isinstance(url, str) and url:
            return attempt_at(url)
        return (
            attempt_during(attempts_of(call_id.strip()), span.start_ms) if isinstance(call_id, str) else None
        )

    # An orphan's route is not known yet, so every secret is hidden.
    secrets = all_secrets()
    batch = [_to_keep(span, attempt_of(span), secrets) for span in decoded if span]
    over = spans.add_spans(db, batch, grace_s=traces.GRACE_S) if batch else 0
    why = _MALFORMED if malformed else f"a call holds at most {spans.MAX_CALL_BYTES >> 20} MiB of spans"
    return otlp.answer(media_type, malformed + over, why)


def _to_keep(span: spans.Span, attempt_id: str | None, secrets: dict[str, str]) -> spans.Span:
    """Only what is read later, since an exporter sends all that its process does."""
    attributes = {
        key: redact(value, secrets) if isinstance(value, str) else value
        for key, value in span.attributes.items()
        if key in ATTRIBUTES
    }
    name = redact(span.name, secrets)[:_MAX_NAME_CHARS]
    return replace(span, name=name, attributes=attributes, attempt_id=attempt_id, is_root=name in ROOTS)
