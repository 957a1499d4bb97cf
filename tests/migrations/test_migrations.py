import re
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

import migrations
from orchestrator.errors import InputError
from orchestrator.store.db.database import open_database
from orchestrator.store.schema.factors import FACTORS, Source, factor_names
from orchestrator.store.schema.tables import schema
from orchestrator.store.schema.views import VIEW_NAMES, call_results, check_results

ROOT = Path(migrations.__file__).parent.parent


def test_the_stated_head_is_the_newest_revision():
    assert ScriptDirectory(str(ROOT / "migrations")).get_heads() == [migrations.HEAD]


def test_migrations_make_exactly_the_tables_and_views_that_the_code_expects(db):
    with db.read() as connection:
        options = {"version_table": migrations.VERSION_TABLE, "compare_server_default": True}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema) == []
        found = inspect(connection)
        for table in schema.tables.values():
            assert (
                found.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()
            )
        assert set(found.get_view_names()) == set(VIEW_NAMES)
        for view in (call_results, check_results):
            assert [column["name"] for column in found.get_columns(view.name)] == view.c.keys()


def test_migrations_put_every_declared_factor_in_the_views(db):
    with db.read() as connection:
        found = inspect(connection)
        listed = set(re.findall(r"'(\w+)'", found.get_view_definition("call_factors")))
        assert {factor.name for factor in FACTORS} - listed == {"started_at"}
        for view, sources in (("all_calls", Source), ("call_attempts", (Source.CLAIM, Source.ATTEMPT))):
            assert set(factor_names(*sources)) <= {column["name"] for column in found.get_columns(view)}


def test_every_view_and_column_is_in_the_manual(db):
    manual = (ROOT / "docs/reference/sql.md").read_text()
    sections = dict(re.findall(r"^## `(\w+)`$(.*?)(?=^## )", manual, re.S | re.M))
    sections["all_calls"] += sections["call_results"]

    assert set(sections) == set(VIEW_NAMES)
    with db.read() as connection:
        for view, section in sections.items():
            columns = connection.execute(text(f"SELECT * FROM {view}")).keys()
            assert [name for name in columns if f"`{name}`" not in section] == [], view


def test_processes_that_start_at_once_on_an_empty_database_all_open_it(empty_db_url):
    program = (
        "import sys, alembic.command; from orchestrator.store.db.database import open_database;"
        "print(flush=True); input(); open_database(sys.argv[1]).close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    starters = [
        subprocess.Popen([sys.executable, "-c", program, empty_db_url], cwd=ROOT, **pipes) for _ in "ab"
    ]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        starter.stdin.write(b"\n")
        starter.stdin.flush()

    assert [(starter.communicate()[1], starter.returncode) for starter in starters] == [(b"", 0)] * 2


def test_opening_a_current_database_does_not_load_alembic(tmp_path):
    url = f"sqlite:///{tmp_path / 'talkover.db'}"
    open_database(url).close()
    program = (
        "import sys; from orchestrator.store.db.database import open_database;"
        "open_database(sys.argv[1]); sys.exit('alembic' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", program, url], cwd=ROOT).returncode == 0


def test_a_database_from_a_newer_talkover_is_refused(db, db_url):
    with db.write() as connection:
        connection.execute(text(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '9999'"))

    with pytest.raises(InputError, match=r"newer talkover.*Fix: upgrade talkover"):
        open_database(db_url)
