"""Puts what a call's spans say on the audio stream's clock, and adds it to the recording."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from time import monotonic, sleep

import numpy as np

from orchestrator.store.db.database import Database
from orchestrator.store.evidence.spans import ROOT_WAIT_S, CallSpans, awaits_root, read_spans
from orchestrator.store.evidence.traces import keep_span_events
from scenarios.record.recording import Recording
from scenarios.record.trace import TraceEvent, merged
from scenarios.timeline.hearing import Hearing
from workers.traces.spans.reading import read_events

# Puts what a call's spans say on the audio stream's clock.
#
# An exporter holds spans back for seconds, so their arrival says nothing of when they happened.

# From the agent's first audio to its sound: the network, our playback buffer and silence before the words.
_EARLIEST_MS, _LATEST_MS = -40, 500
# A sound after this much silence may be the start of a prompt.
_PAUSE_MS = 400
# An agent may set up before the stream starts, and wind down after it ends.
_AROUND_MS = 2000
_TIMING = "endpoint", "first_token", "first_audio"


def placed_events(found: CallSpans, hearing: Hearing) -> tuple[tuple[TraceEvent, ...], str | None]:
    """With the reason for any that were set aside. A missing span loses a measure, but could fail a check."""
    events, gap = read_events(found.spans)
    if not events:
        return (), None
    if (start_ms := _stream_start_ms(events, found.stream_start_ms, hearing)) is None:
        return (), "their times do not fit the call's audio. Fix: set the agent's clock by NTP"
    doubt = found.problem or gap
    placed = (event.model_copy(update={"at_ms": _unix_ms(event) - start_ms}) for event in events)
    usable = (event for event in placed if not doubt or event.type in _TIMING)
    return tuple(each for each in usable if abs(each.time_ms) < hearing.end_ms + 60_000), doubt


def _stream_start_ms(events: Sequence[TraceEvent], ours_ms: float | None, hearing: Hearing) -> float | None:
    """On the agent's clock. That is taken to agree with the database's, unless the audio shows otherwise."""
    audios_ms = np.array([_unix_ms(event) for event in events if event.type == "first_audio"])
    if not len(audios_ms) or not hearing.sounds:
        if ours_ms is None:
            return None
        first_ms, last_ms = _unix_ms(events[0]) - ours_ms, _unix_ms(events[-1]) - ours_ms
        return ours_ms if first_ms > -_AROUND_MS and last_ms < hearing.end_ms + _AROUND_MS else None
    after_pause = (b for a, b in pairwise(hearing.sounds) if b.start_ms - a.end_ms >= _PAUSE_MS)
    onsets_ms = np.array([sound.start_ms for sound in (hearing.sounds[0], *after_pause)])

    def heard(start_ms: float) -> int:
        lags_ms = onsets_ms[:, None] - (audios_ms - start_ms)
        return int(((lags_ms >= _EARLIEST_MS) & (lags_ms <= _LATEST_MS)).any(axis=1).sum())

    # Not every sound has a span: a greeting may be a recording. Of equal fits, the first is taken.
    starts_ms = [*([] if ours_ms is None else [ours_ms]), *(audios_ms[0] - onsets_ms).tolist()]
    best_ms: float = max(starts_ms, key=heard)
    if ours_ms is not None and heard(ours_ms) >= max(1, heard(best_ms) - 1):
        return ours_ms
    if 2 * heard(best_ms) < min(len(audios_ms), len(onsets_ms)):
        return None
    # The prompt that was heard soonest is taken to have been heard at once.
    lags_ms = (onsets_ms[:, None] - (audios_ms - best_ms)).ravel()
    return best_ms - float(lags_ms[lags_ms >= _EARLIEST_MS].min())


def _unix_ms(event: TraceEvent) -> float:
    assert event.unix_ms is not None
    return event.unix_ms


# Adds what an attempt's spans say to its recording.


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
