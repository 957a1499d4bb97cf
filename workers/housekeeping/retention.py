"""Removes old audio and keeps the rows."""

import logging

from orchestrator.store.retention import forget_audio, runs_with_old_audio
from workers.jobs.context import JobContext

_log = logging.getLogger(__name__)


def remove_old_audio(context: JobContext) -> None:
    if context.settings.keep_audio_days is None:
        return
    for run_id in runs_with_old_audio(context.db, context.settings.keep_audio_days):
        # Files go first: stopping in between then leaves work to repeat, not audio that no row knows of.
        try:
            context.archive.remove_run(run_id)
        except OSError as error:
            _log.warning("the audio of run %s could not be removed: %s", run_id, error)
            continue
        forget_audio(context.db, run_id)
        _log.info("removed the audio of run %s", run_id)
