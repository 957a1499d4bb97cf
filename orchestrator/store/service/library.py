"""Users' own personas, presets and scenarios, kept as they were written."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import library_entries as entries


def put_entry(db: Database, kind: str, name: str, body: Mapping[str, Any]) -> bool:
    """Stores what `submit.check_entry` gave. Returns whether the name is new."""
    with db.write() as connection:
        is_new = connection.scalar(select(entries.c.name).where(*_named(kind, name))) is None
        values = {"body": body, "updated_at": clock(connection)}
        row = (sqlite if db.is_sqlite else postgresql).insert(entries).values(kind=kind, name=name, **values)
        connection.execute(row.on_conflict_do_update(index_elements=["kind", "name"], set_=values))
    return is_new


def get_entry(db: Database, kind: str, name: str) -> dict[str, Any] | None:
    with db.read() as connection:
        return StoredEntries(connection, kind).get(name)


def list_entries(db: Database, kind: str) -> dict[str, dict[str, Any]]:
    """Bodies by name, in order of name."""
    with db.read() as connection:
        rows = connection.execute(select(entries.c.name, entries.c.body).where(entries.c.kind == kind))
        return {row.name: row.body for row in sorted(rows, key=lambda row: row.name)}


def delete_entry(db: Database, kind: str, name: str) -> bool:
    """Returns whether there was one."""
    with db.write() as connection:
        return connection.execute(delete(entries).where(*_named(kind, name))).rowcount > 0


class StoredEntries(Mapping[str, dict[str, Any]]):
    """The entries of one kind. Only the bodies that are asked for are read."""

    def __init__(self, connection: Connection, kind: str) -> None:
        self._connection, self._kind = connection, kind

    def __getitem__(self, name: str) -> dict[str, Any]:
        body = self._connection.scalar(select(entries.c.body).where(*_named(self._kind, name)))
        if body is None:
            raise KeyError(name)
        return dict(body)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._connection.scalars(select(entries.c.name).where(entries.c.kind == self._kind)))


def _named(kind: str, name: str) -> tuple[ColumnElement[bool], ...]:
    return entries.c.kind == kind, entries.c.name == name
