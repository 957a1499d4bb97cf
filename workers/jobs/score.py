"""The score job: judges a recorded attempt. Safe to repeat."""

import logging
from functools import lru_cache

from orchestrator.store import queue
from orchestrator.store.archive import Archive
from scenarios.recording import Recording
from scenarios.scoring import score
from scenarios.verdict import Outcome, Scoring
from workers.jobs.context import JobContext, rules_of

log = logging.getLogger(__name__)


def score_attempt(context: JobContext, attempt_id: str) -> None:
    attempt = queue.load_attempt(context.db, attempt_id)
    spec = attempt.spec
    try:
        controls = [_control(context.archive, key) for key in attempt.controls if key != attempt.recording]
        scoring = score(context.archive.load(attempt.recording), spec.script, rules_of(spec), controls)
    except Exception as error:
        log.exception("scoring attempt %s broke", attempt_id)
        # The recording is kept, and another call would not mend the scorer.
        broke = Scoring(Outcome.ERROR, f"talkover broke while scoring the call: {error!r}")
        queue.save_scoring(context.db, attempt_id, broke, retry=False)
    else:
        queue.save_scoring(context.db, attempt_id, scoring)


@lru_cache(maxsize=32)
def _control(archive: Archive, key: str) -> Recording:
    return archive.load(key)
