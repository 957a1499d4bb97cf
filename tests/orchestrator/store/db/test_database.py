import pytest

from orchestrator.errors import InputError
from orchestrator.store.db.database import open_database
from tests.support.stored import rows


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2/db",
        "postgresql://me:a@hunter2@127.0.0.1/db",
        "sqlite://me:hunter2@talkover.db",
        "sqlite://",
        "sqlite:///:memory:",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url):
    with pytest.raises(InputError, match="Fix: write") as raised:
        open_database(url)

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("form", ["talkover:hunter2@{}/postgres", "talkover@{}/postgres?password=hunter2"])
def test_a_refused_connection_gives_the_cause_without_the_password(postgres, form):
    with pytest.raises(InputError, match="password authentication failed") as raised:
        open_database("postgresql://" + form.format(f"127.0.0.1:{postgres.port}"))

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("path", ["notes.txt", "notes.txt/talkover.db", "."])
def test_a_path_that_cannot_be_a_database_is_refused_and_left_alone(tmp_path, path):
    (tmp_path / "notes.txt").write_text("keep me\n" * 100)

    with pytest.raises(InputError, match="cannot open"):
        open_database(f"sqlite:///{tmp_path / path}")

    assert (tmp_path / "notes.txt").read_text() == "keep me\n" * 100


def test_sqlite_gets_its_folder_and_a_write_ahead_log(tmp_path):
    db = open_database(f"sqlite:///{tmp_path / 'new folder' / 'talkover.db'}")

    assert rows(db, "PRAGMA journal_mode") == [("wal",)]
    db.close()
