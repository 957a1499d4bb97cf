"""Brings a database's schema up to date."""

import threading
from pathlib import Path

from sqlalchemy import Connection, func, inspect, select, text

import migrations
from orchestrator.store.db.urls import database_error

_ADVISORY_LOCK = int.from_bytes(b"talkover")
# Alembic keeps the migration in progress in module globals.
_one_at_a_time = threading.Lock()


def is_current(connection: Connection) -> bool:
    return _revision(connection) == migrations.HEAD


def require_known_schema(connection: Connection) -> None:
    """Revisions are numbered in order, with four digits."""
    revision = _revision(connection)
    if revision is not None and revision not in (f"{n + 1:04}" for n in range(int(migrations.HEAD))):
        raise database_error(
            f"it was written by a newer talkover (schema {revision}; this one knows {migrations.HEAD})",
            "upgrade talkover, or use another database",
        )


def upgrade(connection: Connection) -> None:
    """Runs in the caller's write transaction, so a process that starts second waits and finds it done."""
    # Alembic is slow to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
    with _one_at_a_time:
        require_known_schema(connection)
        command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(migrations.VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {migrations.VERSION_TABLE}"))
    return revision
