"""Databases for tests. One that takes `db`, `db_url` or `empty_db_url` runs on SQLite and on PostgreSQL."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from orchestrator.store.db.database import Database, open_database
from tests.support.postgres import Postgres, find_binaries, running_postgres

pytest_plugins = [
    "tests.support.lanes",
    "tests.support.alone",
    "tests.support.compiled",
    "tests.support.once",
]

_DATABASES = ["sqlite", "postgresql"]


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    binaries = find_binaries()
    if binaries is None:
        pytest.skip("PostgreSQL's initdb and pg_ctl are neither on PATH nor under /usr/lib/postgresql")
    with running_postgres(binaries) as server:
        yield server


@pytest.fixture(scope="session")
def _migrated_template(postgres: Postgres) -> Iterator[str]:
    with postgres.database() as name:
        open_database(postgres.url(name)).close()
        yield name


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    file = tmp_path_factory.mktemp("template") / "talkover.db"
    open_database(f"sqlite:///{file}").close()
    return file


@pytest.fixture(params=_DATABASES)
def empty_db_url(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    """A database that talkover has never opened."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'home' / 'talkover.db'}"
        return
    postgres = request.getfixturevalue("postgres")
    with postgres.database() as name:
        yield postgres.url(name)


@pytest.fixture(params=_DATABASES)
def db_url(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    """Where `db` is."""
    if request.param == "sqlite":
        yield f"sqlite:///{shutil.copy(request.getfixturevalue('_migrated_file'), tmp_path)}"
        return
    postgres = request.getfixturevalue("postgres")
    with postgres.database(request.getfixturevalue("_migrated_template")) as name:
        yield postgres.url(name)


@pytest.fixture
def db(db_url: str) -> Iterator[Database]:
    database = open_database(db_url)
    yield database
    database.close()


@pytest.fixture
def lite_db(tmp_path: Path, _migrated_file: Path) -> Iterator[Database]:
    """For what does not depend on the kind of database."""
    database = open_database(f"sqlite:///{shutil.copy(_migrated_file, tmp_path)}")
    yield database
    database.close()
