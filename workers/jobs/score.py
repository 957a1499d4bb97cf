"""The score job: judges a recorded attempt. Safe to repeat."""

import logging
from contextlib import suppress
from functools import lru_cache, partial

from orchestrator.plan.addresses import is_this_host
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES, Database
from orchestrator.store.evidence.traces import clean_trace, read_trace
from orchestrator.store.files.archive import Archive
from orchestrator.store.files.storage import StorageUnavailable
from orchestrator.store.queue.rescore import save_rescoring
from scenarios.record.recording import Recording
from scenarios.scoring import score
from scenarios.timeline.controls import learn_profile
from scenarios.verdict import SLOW_KINDS, Outcome, Scoring
from workers.context import JobContext, rules_of
from workers.jobs import crashes
from workers.jobs.pressure import SATURATED
from workers.priority import promptly
from workers.recognition import recogniser
from workers.secrets import redact_within, secrets_sent_on
from workers.text.call import judge_stored_text
from workers.traces.spans.placing import with_spans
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
        _judge_and_save(context, attempt_id, is_rescore=False)
    except (*OUTAGES, StorageUnavailable):
        raise
    except Exception as error:
        log.exception("scoring attempt %s broke", attempt_id)
        reason = f"talkover broke while scoring the call: {error!r}"
        if isinstance(error, FileNotFoundError):
            reason = "a recording is missing. Fix: give every worker the same TALKOVER_STORAGE_URL"
        # Another call would not mend the scorer.
        promptly(queue.save_scoring, context.db, attempt_id, Scoring(Outcome.ERROR, reason), retry=False)


def _was_starved(attempt: queue.Attempt) -> bool:
    """Whether the agent runs on the worker's own host, and that was saturated during the call."""
    return (attempt.cpu_pressure or 0) >= SATURATED and is_this_host(attempt.spec.route.url)


def rescore_attempt(context: JobContext, attempt_id: str) -> Scoring:
    """Raises LookupError unless the attempt left a recording."""
    return _judge_and_save(context, attempt_id, is_rescore=True)


def _judge_and_save(context: JobContext, attempt_id: str, *, is_rescore: bool) -> Scoring:
    db = context.db

    def save(scoring: Scoring, learnt: queue.Learnt | None = None, *, starved: bool = False) -> Scoring:
        if is_rescore:
            save_rescoring(db, attempt_id, scoring, learnt)
        else:
            promptly(queue.save_scoring, db, attempt_id, scoring, learnt=learnt, agent_was_starved=starved)
        return scoring

    if in_text := judge_stored_text(db, attempt_id):
        return save(in_text)
    attempt = queue.load_attempt(db, attempt_id)
    # The server that took the trace may lack the route's secrets.
    if secrets := secrets_sent_on(attempt.spec.route):
        promptly(clean_trace, db, attempt_id, partial(redact_within, secrets=secrets))
    scoring = _judge(context, attempt_id, attempt)
    if attempt.spec.purpose != "control":
        return save(scoring, starved=scoring.failure_kind in SLOW_KINDS and _was_starved(attempt))
    while True:
        with suppress(queue.ProfileOutdated):
            return save(scoring, _learn(context, attempt_id, attempt, scoring.outcome))


def _judge(context: JobContext, attempt_id: str, attempt: queue.Attempt) -> Scoring:
    db, archive, rules = context.db, context.archive, rules_of(attempt.spec)
    audible_dbfs = rules.limits.audible_dbfs
    traced = _traced(db, attempt_id, archive.load(attempt.recording), audible_dbfs)
    controls = [_control(db, archive, each, audible_dbfs) for each in attempt.controls]
    return score(
        traced,
        attempt.spec.script,
        rules,
        controls,
        recogniser(context.settings.cache_dir, context.db, attempt.run_id, attempt.spec.script.language),
    )


def _learn(context: JobContext, attempt_id: str, attempt: queue.Attempt, outcome: Outcome) -> queue.Learnt:
    sources = queue.profile_sources(context.db, attempt_id, outcome)
    if not sources:
        return queue.Learnt(None, sources)
    audible_dbfs = attempt.spec.limits.audible_dbfs
    controls = [_control(context.db, context.archive, each, audible_dbfs) for each in sources]
    language = attempt.spec.script.language
    recognise = recogniser(context.settings.cache_dir, context.db, attempt.run_id, language)
    return queue.Learnt(learn_profile(controls, audible_dbfs, recognise, language), sources)


def _traced(db: Database, attempt_id: str, recording: Recording, audible_dbfs: float | None) -> Recording:
    with db.read() as connection:
        posted = read_trace(connection, attempt_id)
    doubt = doubt_about(posted, recording, audible_dbfs)
    traced, span_doubt = with_spans(db, attempt_id, with_trace(recording, posted, doubt), audible_dbfs)
    return with_doubt(traced, span_doubt, "spans were")


# The timeline meets a route's agent once, as long as it is given the same objects.
@lru_cache(maxsize=32)
def _control(db: Database, archive: Archive, control: queue.Control, audible_dbfs: float | None) -> Recording:
    return _traced(db, control.attempt_id, archive.load(control.recording), audible_dbfs)
