import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from api.cli.commands.results import sql
from orchestrator.errors import InputError
from orchestrator.settings import Settings
from orchestrator.spec import AgentIdentity
from orchestrator.store.db.database import open_database
from orchestrator.store.schema.views import VIEW_NAMES
from scenarios.verdict import Outcome, Verdict
from tests.support.specs import make_spec
from tests.support.stored import ERROR, FAIL, PASS, rows, scored_run

DOCS = (Path(__file__).parents[3] / "docs" / "reference" / "sql.md").read_text()
app = typer.Typer()
app.command()(sql)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_percent_signs_and_colons_are_plain_text_and_nothing_is_cut(db_url, db):
    long = "x" * 500

    output = run(f"SELECT '%s 5% :name ?' AS a, NULL AS b, '[red]\x1b{long}' AS c;", "--db", db_url)

    assert output.splitlines()[2] == f"%s 5% :name ?  NULL  [red]\\x1b{long}"


def test_json_is_a_list_of_row_objects_in_a_file_or_on_standard_output(db_url, db, tmp_path):
    scored_run(db, [PASS, FAIL])
    query = "SELECT avg(repeat) AS n, sum(seed) AS n, min(outcome) AS first FROM call_results"

    run(query, "--db", db_url, "--json", str(tmp_path / "rows.json"))

    expected = [{"n": 1.5, "n_2": 2, "first": "fail"}]
    assert json.loads((tmp_path / "rows.json").read_text()) == expected
    assert json.loads(run(query, "--db", db_url, "--json", "-")) == expected
    assert json.loads(run("SELECT 1 WHERE 1 = 0", "--db", db_url, "--json", "-")) == []


def test_anything_but_one_query_is_refused_with_the_views_listed(db_url, db, tmp_path):
    scored_run(db, [PASS])
    other, earlier = tmp_path / "other.db", tmp_path / "earlier.json"
    earlier.write_text("[]")
    for query in (
        "DELETE FROM scorings",
        "WITH gone AS (DELETE FROM scorings RETURNING id) SELECT * FROM gone",
        "CREATE TEMP TABLE scratch AS SELECT 1",
        "SELECT * INTO scratch FROM calls",
        "SELECT nextval('runs_number_seq')",
        "SELECT 1; COMMIT; DELETE FROM scorings",
        "SELECT 1; SELECT 2",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        "PRAGMA user_version = 7",
        "PRAGMA writable_schema = ON",
        "UPDATE sqlite_master SET sql = ''",
        "SELECT nope FROM call_results",
        "SELECT '\udcff'",
        "",
    ):
        with pytest.raises(InputError, match=", ".join(VIEW_NAMES)):
            run(query, "--db", db_url, "--json", str(earlier))

    assert rows(db, "SELECT count(*) FROM scorings") == [(1,)]
    assert not other.exists()
    assert earlier.read_text() == "[]"


def test_a_postgresql_superuser_queries_with_a_readers_rights(postgres):
    output = run("SELECT current_user", "--db", postgres.url("postgres"))

    assert output.split()[-1] == "pg_read_all_data"


def test_the_usual_database_is_read_and_a_missing_one_is_not_created(tmp_path, monkeypatch):
    home = tmp_path / "my #1 home"
    monkeypatch.setenv("TALKOVER_HOME", str(home))
    monkeypatch.delenv("TALKOVER_DATABASE_URL", raising=False)
    with pytest.raises(InputError, match="there is no database at"):
        run("SELECT 1")
    assert not home.exists()

    open_database(Settings().database).close()

    assert run("SELECT count(*) FROM call_results").split()[-1] == "0"
    assert run("SELECT value FROM json_each('[7]')").split()[-1] == "7"


def test_a_json_file_that_cannot_be_written_is_bad_input(db_url, db, tmp_path):
    with pytest.raises(InputError, match="--json: cannot write"):
        run("SELECT 1", "--db", db_url, "--json", str(tmp_path))


def test_every_documented_query_finds_rows(db_url, db):
    check = Verdict("stop", Outcome.FAIL, "late", 0, 900, value=900)
    spec = make_spec(agent=AgentIdentity(name="bot", metadata={"model": "x"}))
    scored_run(db, [PASS, (spec, replace(FAIL, verdicts=(check,))), ERROR])
    queries = re.findall(r"```sql\n(.*?)```", DOCS, re.DOTALL)

    assert queries
    for query in queries:
        assert json.loads(run("--db", db_url, "--json", "-", "--", query)), query


def test_every_column_of_every_view_is_documented(db_url, db):
    for view in VIEW_NAMES:
        section = DOCS.partition(f"## `{view}`")[2].partition("\n## ")[0]
        columns = run(f"SELECT * FROM {view}", "--db", db_url).splitlines()[0].split()
        own = columns[-3:] if view == "all_calls" else columns

        assert [column for column in own if f"`{column}`" not in section] == []
