"""Each folder here is a release as it was. Never edit one: a failure means that users would be broken."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, select, text

import migrations
from orchestrator.plan.load import load_plan
from orchestrator.store.database import open_database
from orchestrator.store.specs import read_specs
from tests.support import offer
from tests.support.cli import rows, talkover
from tests.support.rest import client_on

pytestmark = pytest.mark.parametrize(
    "release",
    sorted(path.parent for path in Path(__file__).parent.glob("*/offer.txt")),
    ids=lambda path: path.name,
)


def kept(release, name):
    return json.loads((release / f"{name}.json").read_text())


@pytest.fixture
def home(release, tmp_path):
    return Path(shutil.copytree(release / "home", tmp_path / ".talkover"))


def test_its_commands_flags_names_and_columns_are_still_offered(release, db):
    with db.read() as connection:
        today = [*offer.commands(), *offer.names(), *offer.columns(connection)]

    assert offer.broken((release / "offer.txt").read_text().splitlines(), today) == []


def test_its_rest_routes_still_take_and_give_what_they_did(release, tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/new.db")) as db, client_on(db, tmp_path) as client:
        today = client.get("/openapi.json").json()

    assert offer.broken(offer.routes(kept(release, "openapi")), offer.routes(today)) == []


def test_its_example_matrices_plan_the_same_calls(release):
    counts = kept(release, "calls")

    assert {name: load_plan(release / "examples" / name, seed=1).call_count for name in counts} == counts


def test_its_database_shows_the_same_rows_in_every_view(release, home):
    open_database(f"sqlite:///{home}/talkover.db").close()

    with closing(sqlite3.connect(home / "talkover.db")) as db:
        for view, expected in kept(release, "rows").items():
            found = db.execute(f"SELECT {', '.join(expected[0])} FROM {view}").fetchall()
            assert {tuple(row.values()) for row in expected} <= set(found), view


def test_its_calls_open_with_their_specs_recordings_and_pages(release, home):
    calls = kept(release, "rows")["all_calls"]
    dialled = [call["call_id"] for call in calls if call["kind"] != "recording"]

    with closing(open_database(f"sqlite:///{home}/talkover.db")) as db:
        with db.write() as connection:
            assert read_specs(connection, dialled).keys() == set(dialled)
            assert connection.execute(text("DELETE FROM tokens")).rowcount == 1
        with client_on(db, home) as client:
            assert len(client.get("/v1/schedules").raise_for_status().json()["items"]) == 1
            for call in calls:
                assert client.get(f"/v1/calls/{call['call_id']}").json()["outcome"] == call["outcome"]
                client.get(f"/calls/{call['call_id']}").raise_for_status()
            for run_id in {call["run_id"] for call in calls}:
                client.get(f"/runs/{run_id}").raise_for_status()


def test_its_recordings_are_judged_again_as_their_agent_was_built_to_be(release, home):
    (run_id,) = {call["run_id"] for call in kept(release, "rows")["all_calls"] if call["kind"] == "audio"}

    code, output = talkover(home.parent, "rescore", run_id)

    assert code == 1, output
    query = "SELECT coalesce(failure_kind, outcome) FROM call_results WHERE kind = 'audio'"
    assert sorted(rows(home.parent, query)) == [("did-not-stop",), ("pass",)]


def test_its_rows_survive_the_migrations_on_postgresql_too(release, home, postgres):
    source, stored = create_engine(f"sqlite:///{home}/talkover.db"), MetaData()
    stored.reflect(source)
    with postgres.database() as name, source.connect() as reader:
        target, made = (
            create_engine(postgres.url(name).replace("postgresql:", "postgresql+psycopg:")),
            MetaData(),
        )
        with target.begin() as writer:
            config = Config(attributes={"connection": writer})
            config.set_main_option("script_location", str(Path(migrations.__file__).parent))
            command.upgrade(config, reader.scalar(select(stored.tables[migrations.VERSION_TABLE])))
            made.reflect(writer)
            for table in made.sorted_tables:
                content = reader.execute(select(stored.tables[table.name])).mappings().all()
                if content and table.name != migrations.VERSION_TABLE:
                    writer.execute(table.insert(), content)
        target.dispose()
        with closing(open_database(postgres.url(name))) as db, db.read() as connection:
            found = connection.execute(text("SELECT call_id, outcome, stop_ms FROM all_calls")).all()
    source.dispose()

    expected = [
        (call["call_id"], call["outcome"], call["stop_ms"]) for call in kept(release, "rows")["all_calls"]
    ]
    assert sorted(map(tuple, found)) == sorted(expected)
