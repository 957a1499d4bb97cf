"""Connections and transactions, with every difference between SQLite and PostgreSQL in one place."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Table, create_engine, event, func, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError

from orchestrator.store.db.migrate import is_current, upgrade
from orchestrator.store.db.urls import cannot_open, parse_url
from orchestrator.store.files.storage import is_disk_full
from orchestrator.store.schema.columns import UtcTime

if TYPE_CHECKING:
    import psycopg

OUTAGES = (OperationalError, InterfaceError, InternalError)
"""What a database raises when it is down, busy or has dropped us. The same statement may work later."""

_BUSY_TIMEOUT_S = 60
_QUICK_TO_REWRITE_BYTES, _WAIT_FOR_READERS_MS = 32 << 20, 1000
# Without these, a server that vanishes with no reset holds its clients for a quarter of an hour or more.
_DEAD_PEER = {"keepalives_idle": "5", "keepalives_interval": "2", "tcp_user_timeout": "15000"}
_CLOCKS = {
    "sqlite": select(func.strftime("%Y-%m-%d %H:%M:%f", "now", type_=UtcTime)),
    "postgresql": select(func.clock_timestamp(type_=UtcTime)),
}


class Database:
    """May be shared by threads. Each process opens its own."""

    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.drivername == "sqlite"
        if self.is_sqlite:
            self._engine = create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_S})
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            options = {name: value for name, value in _DEAD_PEER.items() if name not in url.query}
            self._engine = create_engine(url, pool_pre_ping=True, connect_args=options)
            event.listen(self._engine, "connect", _allow_for_pooler, insert=True)
        self.was_full = False
        """Whether a write has ever failed for lack of room."""
        event.listen(self._engine, "handle_error", self._note_error)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment of the database and blocks nobody."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            # A rollback would make psycopg forget its prepared statements.
            connection.commit()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            if self.is_sqlite:
                # A plain BEGIN fails at its first write, without waiting, if another writer got in first.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def wipe(self, *, idle: bool) -> bool:
        """Rewrites SQLite's file, where copies of erased rows linger. False if that must wait.

        It holds up every writer, so a large file waits until the database is `idle`.
        """
        if not self.is_sqlite:
            return True
        with self._engine.connect() as connection:
            connection.detach()
            run = connection.exec_driver_sql
            if not (erasures := run("PRAGMA user_version").scalar()):
                return True
            size_bytes = run("PRAGMA page_count").scalar_one() * run("PRAGMA page_size").scalar_one()
            if whole := idle or size_bytes < _QUICK_TO_REWRITE_BYTES:
                run("VACUUM")
            run(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS_MS}")
            if run("PRAGMA wal_checkpoint(TRUNCATE)").scalar() or not whole:
                return False
        with self.write() as connection:
            if is_last := connection.exec_driver_sql("PRAGMA user_version").scalar() == erasures:
                connection.exec_driver_sql("PRAGMA user_version = 0")
        return bool(is_last)

    def close(self) -> None:
        self._engine.dispose()

    def _note_error(self, context: ExceptionContext) -> None:
        if is_disk_full(context.original_exception):
            self.was_full = True


def open_database(url: str) -> Database:
    """Connects, creating the schema or bringing it up to date."""
    parsed = parse_url(url)
    db = Database(parsed)
    try:
        if db.is_sqlite:
            Path(str(parsed.database)).parent.mkdir(parents=True, exist_ok=True)
        with db.read() as connection:
            current = is_current(connection)
        if not current:
            with db.write() as connection:
                upgrade(connection)
    except BaseException as error:
        db.close()
        if isinstance(error, DBAPIError | OSError):
            raise cannot_open(parsed, getattr(error, "orig", error)) from None
        raise
    return db


def clock(connection: Connection) -> datetime:
    """The database's time, which is the only one that all workers agree on."""
    return connection.execute(_CLOCKS[connection.dialect.name]).scalar_one()


def note_erasure(connection: Connection) -> None:
    """Leaves work for `Database.wipe`, in whichever process calls it next."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")
        erasures = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        connection.exec_driver_sql(f"PRAGMA user_version = {erasures + 1}")


def bulk_insert(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Hands rows straight to the driver, so their text must already be `storable`."""
    if not rows:
        return
    target = f"{table.name} ({', '.join(columns)})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
        return
    cursor = connection.connection.cursor()
    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    cursor.close()


def _allow_for_pooler(connection: "psycopg.Connection[Any]", _record: object) -> None:
    """A pooler may give each transaction another server, where our prepared statements are not.

    It gives itself away by the process id that it makes up for its client.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.rollback()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    _use_wal(connection)
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _use_wal(connection: sqlite3.Connection) -> None:
    # When two processes make this switch on a new file, one is refused whatever its busy timeout.
    deadline = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
