"""Runs a user's own query, with the database itself refusing anything but a read."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from orchestrator.errors import InputError, Problem
from orchestrator.store.db.database import Database, open_database
from orchestrator.store.db.urls import cannot_open, database_error, parse_url
from orchestrator.store.schema.columns import storable
from orchestrator.store.schema.views import VIEW_NAMES

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: Iterable[tuple[object, ...]]


def read_only(url: str, query: str) -> AbstractContextManager[Rows]:
    """Rows are streamed, so they must be read inside the `with`. Nothing is created or migrated."""
    parsed = parse_url(url)
    if storable(query) != query:
        raise _refused("it holds bytes that are not text")
    return _sqlite(parsed, query) if parsed.drivername == "sqlite" else _postgresql(parsed, query)


@contextmanager
def _sqlite(url: URL, query: str) -> Iterator[Rows]:
    path = Path(str(url.database)).absolute()
    if not path.is_file():
        raise database_error(f"there is no database at {path}", "start a run here first, or pass --db URL")
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            # Read-only mode alone still lets ATTACH and VACUUM INTO create other files.
            connection.set_authorizer(_allow_reads)
            cursor = connection.execute(query)
            if cursor.description is None:
                raise _refused("it is not a SELECT")
            yield Rows([column[0] for column in cursor.description], cursor)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN):
            raise cannot_open(url, error) from None
        raise _refused("only reading is allowed" if code == sqlite3.SQLITE_AUTH else str(error)) from None


def _allow_reads(action: int, subject: str | None, *_: object) -> int:
    # SQLite asks this when it sets up a table function such as json_each. Nothing is written.
    declares = action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READS or declares else sqlite3.SQLITE_DENY


@contextmanager
def _postgresql(url: URL, query: str) -> Iterator[Rows]:
    import psycopg

    arguments, options = url.get_dialect()().create_connect_args(url)
    try:
        connection = psycopg.connect(*arguments, **options)
    except psycopg.Error as error:
        raise cannot_open(url, error) from None
    try:
        connection.read_only = True
        connection.execute("SET LOCAL TIME ZONE 'UTC'")
        if connection.info.parameter_status("is_superuser") == "on":
            # A superuser's functions can write the server's files even in a read-only transaction.
            connection.execute("SET LOCAL ROLE pg_read_all_data")
        # A server-side cursor takes exactly one statement, and only a query.
        with connection.cursor(name="rows") as cursor:
            cursor.itersize = 2000
            cursor.execute(query.encode())
            yield Rows([column.name for column in cursor.description or ()], cursor)
    except psycopg.Error as error:
        raise _refused(error.diag.message_primary or str(error)) from None
    finally:
        connection.close()


def _refused(cause: str) -> InputError:
    return InputError(Problem("query", cause.rstrip("."), f"write one SELECT over {', '.join(VIEW_NAMES)}"))


def open_existing(url: str) -> Database:
    """Raises InputError for a mistyped path, where `open_database` would create a database."""
    with read_only(url, "SELECT 1"):
        pass
    return open_database(url)
