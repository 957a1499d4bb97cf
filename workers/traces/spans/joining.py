"""Adds what an attempt's spans say to its recording."""

from dataclasses import replace
from time import monotonic, sleep

from orchestrator.store.database import Database
from orchestrator.store.spans import ROOT_WAIT_S, awaits_root, read_spans
from orchestrator.store.traces import keep_span_events
from scenarios.recording import Recording
from scenarios.timeline.hearing import Hearing
from scenarios.trace import merged
from workers.traces.spans.placing import placed_events


def wait_for_root(db: Database, attempt_id: str) -> None:
    until_s = monotonic() + ROOT_WAIT_S
    while awaits_root(db, attempt_id) and monotonic() < until_s:
        sleep(0.2)


def with_spans(
    db: Database, attempt_id: str, recording: Recording, audible_dbfs: float | None
) -> tuple[Recording, str | None]:
    """With the reason for any that were set aside. Keeps the events, for people to read.

    A type of event that the trace has already is not taken from spans, or a tool would seem to run twice.
    """
    with db.read() as connection:
        found = read_spans(connection, attempt_id)
    if not found.spans:
        return recording, None
    events, doubt = placed_events(found, Hearing(recording, audible_dbfs))
    told = {event.type for event in recording.trace}
    added = tuple(event for event in events if event.type not in told)
    keep_span_events(db, attempt_id, added)
    return replace(recording, trace=merged(recording.trace, added)), doubt
