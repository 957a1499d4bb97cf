"""What every job works with."""

from dataclasses import dataclass

from orchestrator.plan.placeholders import takes_trace
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec
from orchestrator.store.db.database import Database, open_database
from orchestrator.store.files.archive import Archive
from orchestrator.store.files.audio import clips_from
from orchestrator.store.files.storage import open_storage, storage_root
from scenarios.script.model import Rules
from workers.render.cache import ArrayCache
from workers.render.stems import Studio


@dataclass(frozen=True)
class JobContext:
    settings: Settings
    db: Database
    archive: Archive
    studio: Studio


def open_context(settings: Settings) -> JobContext:
    """Raises InputError if the database or the storage cannot be used."""
    archive, studio, db = open_archive(settings), open_studio(settings), open_database(settings.database)
    field = "TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME"
    try:
        open_storage(settings).require_usable(field)
    except BaseException:
        db.close()
        raise
    return JobContext(settings, db, archive, studio)


def open_archive(settings: Settings) -> Archive:
    return Archive(storage_root(settings))


def open_studio(settings: Settings) -> Studio:
    storage = open_storage(settings)
    # A machine that works alone has nobody to share with.
    shared = storage if settings.storage_url or settings.broker_url else None
    return Studio(ArrayCache(settings.cache_dir / "stems", shared=shared), clips_from(storage))


def rules_of(spec: CallSpec) -> Rules:
    """A setting that the matrix leaves out is judged as the usual one."""
    asked = spec.settings
    bargein, kill = asked.bargein is not False, asked.kill_on_barge_in is not False
    bargeintype = asked.bargeintype or "speech"
    return Rules(spec.limits, bargeintype, bargein, kill, asked.endpointing_ms, takes_trace(spec.route))
