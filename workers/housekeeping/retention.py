"""Removes callers' voices and words: a run's when it is deleted or old, and those that belong to no run.

Files go before rows. Stopping in between then leaves work to repeat, and no audio that no row knows of.
"""

import logging
import re
from collections.abc import Callable, Collection
from math import inf
from time import monotonic, sleep

from orchestrator.analysis.measures.text_doubts import blind_routes
from orchestrator.analysis.sides import Side
from orchestrator.errors import InputError, Problem
from orchestrator.settings import Settings
from orchestrator.store import retention
from orchestrator.store.calls.runs import cancel_run
from orchestrator.store.evidence.spans import forget_orphans
from orchestrator.store.files.storage import Storage, open_storage
from orchestrator.store.retention import Sources
from workers.context import JobContext
from workers.render.cache import tag_of_text, tag_of_upload, tags_of

HANG_UP_S = 15
_DAY_S = 86_400
_CHECKS = "recordings/check"
# The home may be a folder in which the user keeps audio too, so only files named as ours are touched.
_OURS = re.compile(r"(\w+-)*[0-9a-f]{64}(\..+)?|route-\d+(-control-\d+)?\.(flac|json).*")
_log = logging.getLogger(__name__)


class StillGoing(InputError):
    pass


def delete_run(context: JobContext, run_id: str) -> list[str]:
    """Gives the ids of the run and of its replays, which go with it. Raises StillGoing, or OSError."""
    db, run_ids = context.db, retention.with_replays(context.db, run_id)
    for each in run_ids:
        if retention.is_going(db, each):
            raise StillGoing(Problem("run", f"run {each} has not ended", "cancel it first"))
    give_up_s = monotonic() + HANG_UP_S
    while retention.is_on_the_line(db, run_ids):
        if monotonic() > give_up_s:
            raise StillGoing(Problem("run", f"a worker still holds a call of run {run_id}", "try again soon"))
        sleep(0.1)
    for each in run_ids:
        context.archive.remove_run(each)
    # `check` says the lines of the same matrix, and its next use would replace these anyway.
    _remove(open_storage(context.settings), _CHECKS, lambda *_: True)
    _remove_sources(context, run_ids)
    for each in reversed(run_ids):
        retention.delete_run(db, each)
    _wipe(context)
    return run_ids


def remove_old_audio(context: JobContext) -> None:
    keep_days, emptied = context.settings.keep_audio_days, []
    for run_id in retention.runs_with_old_audio(context.db, keep_days) if keep_days else ():
        try:
            context.archive.remove_run(run_id)
        except OSError as error:
            _log.warning("the audio of run %s could not be removed: %s", run_id, error)
        else:
            emptied.append(run_id)
    if emptied:
        _remove_sources(context, emptied)
    for run_id in emptied:
        cancel_run(context.db, run_id)  # Ends one that was abandoned.
        with context.db.read() as connection:
            blind = blind_routes(connection, Side(run_id))
        retention.forget_audio(context.db, run_id, blind_routes=blind)
        _log.info("removed the audio and words of run %s", run_id)
    _wipe(context)


def remove_leftovers(context: JobContext) -> None:
    """What no run has: spans that named no call, unused uploads, and what `check` and `render` made."""
    with context.db.write() as connection:
        forget_orphans(connection)
    if keep_days := context.settings.keep_audio_days:
        _remove(open_storage(context.settings), _CHECKS, lambda _, age_s: age_s > keep_days * _DAY_S)
        _remove_sources(context, [], keep_s=keep_days * _DAY_S)


def remove_unlabelled(settings: Settings) -> None:
    """Release 0.1.0 cached words and audio on each machine, with nothing to say whose they were."""
    cache = Storage(str(settings.cache_dir))
    _remove(cache, "words", lambda *_: True)
    _remove(cache, "stems", lambda name, _: tags_of(name) is None)


def _remove_sources(context: JobContext, run_ids: Collection[str], *, keep_s: float = inf) -> None:
    """Uploads and rendered audio that only these runs need, or that are old and that nothing needs."""
    gone = _tags(retention.sources_of(context.db, run_ids))
    needed = _tags(retention.sources_in_use(context.db, but_by=run_ids))

    def must_go(tags: set[str] | None, age_s: float) -> bool:
        return tags is None or any(tag in gone or age_s > keep_s for tag in tags - needed)

    storage = open_storage(context.settings)
    _remove(storage, "audio", lambda name, age_s: must_go({tag_of_upload(name)}, age_s))
    for files in (storage, Storage(str(context.settings.cache_dir))):
        _remove(files, "stems", lambda name, age_s: must_go(tags_of(name), age_s))
    remove_unlabelled(context.settings)


def _remove(files: Storage, folder: str, must_go: Callable[[str, float], bool]) -> None:
    """`must_go` takes a file's name, and its age in seconds."""
    for name, age_s in files.ages_s(folder).items():
        if _OURS.fullmatch(name) and must_go(name, age_s):
            files.remove(f"{folder}/{name}")


def _tags(sources: Sources) -> set[str]:
    return {*map(tag_of_upload, sources.uploads), *map(tag_of_text, sources.texts)}


def _wipe(context: JobContext) -> None:
    context.db.wipe(idle=not retention.is_dialling(context.db))
