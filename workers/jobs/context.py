"""What every job works with."""

from dataclasses import dataclass

from orchestrator.plan.spec import CallSpec
from orchestrator.settings import Settings
from orchestrator.store.archive import Archive
from orchestrator.store.database import Database, open_database
from orchestrator.store.storage import Storage
from scenarios.model import Rules
from workers.cache import ArrayCache


@dataclass(frozen=True)
class JobContext:
    settings: Settings
    db: Database
    archive: Archive
    cache: ArrayCache


def open_context(settings: Settings) -> JobContext:
    """Raises InputError if the database or the storage cannot be used."""
    archive, cache, db = open_archive(settings), stem_cache(settings), open_database(settings.database)
    field = "TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME"
    try:
        Storage(_storage_root(settings)).require_usable(field)
    except BaseException:
        db.close()
        raise
    return JobContext(settings, db, archive, cache)


def open_archive(settings: Settings) -> Archive:
    return Archive(_storage_root(settings))


def stem_cache(settings: Settings) -> ArrayCache:
    # A machine that works alone has nobody to share with.
    shared = Storage(_storage_root(settings)) if settings.storage_url or settings.broker_url else None
    return ArrayCache(settings.cache_dir / "stems", shared=shared)


def _storage_root(settings: Settings) -> str:
    return settings.storage_url or str(settings.home.resolve())


def rules_of(spec: CallSpec) -> Rules:
    """A setting that the matrix leaves out is judged as the usual one."""
    return Rules(spec.limits, spec.settings.bargeintype or "speech", spec.settings.bargein is not False)
