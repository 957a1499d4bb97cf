"""Where the settings put the storage."""

from orchestrator.settings import Settings
from orchestrator.store.storage import Storage


def storage_root(settings: Settings) -> str:
    return settings.storage_url or str(settings.home.resolve())


def open_storage(settings: Settings) -> Storage:
    return Storage(storage_root(settings))
