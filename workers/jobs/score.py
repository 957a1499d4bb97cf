"""The score job: judges a recorded attempt. Safe to repeat."""

import logging
from functools import lru_cache, partial

from orchestrator.store import queue
from orchestrator.store.archive import Archive
from orchestrator.store.database import OUTAGES
from orchestrator.store.storage import StorageUnavailable
from orchestrator.store.traces import read_trace
from scenarios.recording import Recording
from scenarios.scoring import score
from scenarios.verdict import Outcome, Scoring
from workers.jobs import crashes
from workers.jobs.context import JobContext, rules_of
from workers.jobs.priority import promptly
from workers.recognition import recognise
from workers.text.judging import judge_stored_text
from workers.traces.spans.joining import with_spans
from workers.traces.trust import doubt_about, with_doubt, with_trace

log = logging.getLogger(__name__)


def score_attempt(context: JobContext, attempt_id: str) -> None:
    """In an outage of the database or of remote storage it raises, and leaves the attempt for later."""
    if not queue.awaits_score(context.db, attempt_id):
        return
    with crashes.watched(context.settings.cache_dir, f"score-{attempt_id}") as hopeless:
        if hopeless:
            reason = f"the worker died {crashes.MAX_DEATHS} times while scoring the call. {crashes.FIX}"
            promptly(queue.save_scoring, context.db, attempt_id, Scoring(Outcome.ERROR, reason), retry=False)
        else:
            _score(context, attempt_id)


def _score(context: JobContext, attempt_id: str) -> None:
    try:
        scoring = judge(context, attempt_id)
    except (*OUTAGES, StorageUnavailable):
        raise
    except Exception as error:
        log.exception("scoring attempt %s broke", attempt_id)
        reason = f"talkover broke while scoring the call: {error!r}"
        if isinstance(error, FileNotFoundError):
            reason = "a recording is missing. Fix: give every worker the same TALKOVER_STORAGE_URL"
        # Another call would not mend the scorer.
        promptly(queue.save_scoring, context.db, attempt_id, Scoring(Outcome.ERROR, reason), retry=False)
    else:
        promptly(queue.save_scoring, context.db, attempt_id, scoring)


def judge(context: JobContext, attempt_id: str) -> Scoring:
    """Stores no verdict. Raises LookupError unless the attempt left a recording."""
    if in_text := judge_stored_text(context.db, attempt_id):
        return in_text
    attempt, archive = queue.load_attempt(context.db, attempt_id), context.archive
    with context.db.read() as connection:
        posted = read_trace(connection, attempt_id)
    recording, rules = archive.load(attempt.recording), rules_of(attempt.spec)
    doubt = doubt_about(posted, recording, rules.limits.audible_dbfs)
    controls = [_control(archive, key) for key in attempt.controls if key != attempt.recording]
    words = partial(recognise, cache_dir=context.settings.cache_dir)
    traced = with_trace(recording, posted, doubt)
    traced, span_doubt = with_spans(context.db, attempt_id, traced, rules.limits.audible_dbfs)
    return score(with_doubt(traced, span_doubt, "spans were"), attempt.spec.script, rules, controls, words)


@lru_cache(maxsize=32)
def _control(archive: Archive, key: str) -> Recording:
    return archive.load(key)
