"""What every job works with."""

from dataclasses import dataclass

from orchestrator.plan.spec import CallSpec
from orchestrator.settings import Settings
from orchestrator.store.archive import Archive
from orchestrator.store.database import Database, open_database
from scenarios.model import Rules
from workers.cache import ArrayCache


@dataclass(frozen=True)
class JobContext:
    settings: Settings
    db: Database
    archive: Archive
    cache: ArrayCache


def open_context(settings: Settings) -> JobContext:
    return JobContext(
        settings, open_database(settings.database), open_archive(settings), stem_cache(settings)
    )


def open_archive(settings: Settings) -> Archive:
    return Archive(str(settings.home.resolve()))


def stem_cache(settings: Settings) -> ArrayCache:
    return ArrayCache(settings.cache_dir / "stems")


def rules_of(spec: CallSpec) -> Rules:
    """A setting that the matrix leaves out is judged as the usual one."""
    return Rules(spec.limits, spec.settings.bargeintype or "speech", spec.settings.bargein is not False)
