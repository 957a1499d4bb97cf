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
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.causes.loading import load
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.sides import Side
from orchestrator.plan.load import load_plan
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.db.database import open_database
from orchestrator.store.schema.tables import AUDIO_ONLY, runs
from reference_agent.text import text_routes
from tests.support import offer
from tests.support.cli import rows, talkover
from tests.support.housekeeping import context_on
from tests.support.rest import client_on
from tests.support.search import holding
from tests.support.texts import run_texts, serving
from workers.housekeeping.retention import delete_run, remove_old_audio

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


def test_its_calls_open_with_their_specs_recordings_and_pages(release, home, old_url):
    calls = kept(release, "rows")["all_calls"]
    dialled = [call["call_id"] for call in calls if call["kind"] != "recording"]

    with closing(open_database(old_url)) as db:
        with db.write() as connection:
            assert read_specs(connection, dialled).keys() == set(dialled)
            assert connection.execute(text("DELETE FROM tokens")).rowcount == 1
        with client_on(db, home) as client:
            assert len(client.get("/v1/schedules").raise_for_status().json()["items"]) == 1
            for call in calls:
                shown = client.get(f"/v1/calls/{call['call_id']}").json()
                assert shown["outcome"] == call["outcome"]
                parts = [shown["spec"][part]["name"] for part in ("route", "persona", "script", "conditions")]
                assert parts == [call[name] for name in ("route", "persona", "scenario", "preset")]
                client.get(f"/calls/{call['call_id']}").raise_for_status()
            for run_id in {call["run_id"] for call in calls}:
                client.get(f"/runs/{run_id}").raise_for_status()


def test_its_text_calls_differ_in_no_persona_or_path_from_the_same_calls_today(release, old_url):
    (old,) = {call["run_id"] for call in kept(release, "rows")["all_calls"] if call["kind"] == "text"}

    with closing(open_database(old_url)) as db, serving(text_routes()) as url:
        with db.read() as connection:
            matrix = connection.scalar(select(runs.c.matrix).where(runs.c.id == old))
        matrix["agent"]["routes"]["words"]["url"] = f"{url}/text"
        new = run_texts(db, matrix)
        with db.read() as connection:
            comparison = compare(connection, Side(old), Side(new))
            (judged,) = (each for each in load(connection, Scope(agent="bot")) if each.kind == "text")

    # Later releases have other default limits and rules.
    assert {each.name.partition(".")[0] for each in comparison.differences} == {"limits", "rules_version"}
    assert len(judged) == 4
    assert not {factor.name for factor in judged.factors} & set(AUDIO_ONLY)


def test_its_recordings_are_judged_again_as_their_agent_was_built_to_be(release, home):
    (run_id,) = {call["run_id"] for call in kept(release, "rows")["all_calls"] if call["kind"] == "audio"}

    code, output = talkover(home.parent, "rescore", run_id)

    assert code == 1, output
    query = "SELECT coalesce(failure_kind, outcome) FROM call_results WHERE kind = 'audio'"
    assert sorted(rows(home.parent, query)) == [("did-not-stop",), ("pass",)]


@pytest.fixture
def on_postgresql(home, postgres):
    """The URL of a database with the release's schema and rows."""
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
            writer.execute(text("SELECT setval('runs_number_seq', max(number)) FROM runs"))
        target.dispose()
        yield postgres.url(name)
    source.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def old_url(request, home):
    is_lite = request.param == "sqlite"
    return f"sqlite:///{home}/talkover.db" if is_lite else request.getfixturevalue("on_postgresql")


def test_its_rows_survive_the_migrations_on_postgresql_too(release, on_postgresql):
    with closing(open_database(on_postgresql)) as db, db.read() as connection:
        for view, expected in kept(release, "rows").items():
            # The two databases write times and labels differently.
            names = [name for name in expected[0] if not name.endswith("_at") and name != "labels"]
            found = connection.execute(text(f"SELECT {', '.join(names)} FROM {view}"))
            assert {tuple(row[name] for name in names) for row in expected} <= set(map(tuple, found)), view


def test_its_reasons_lose_queries_and_quoted_credentials(old_url):
    key, engine = "Zx81mQv7Lp02", create_engine(old_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        sent = {"sent": f'"headers":{{"X-Api-Key":"{key}"}}', "none": '"headers":{}'}
        connection.execute(text("UPDATE spec_parts SET body = replace(body, :none, :sent)"), sent)
        for table in ("calls", "attempts", "verdicts"):
            reason = {"reason": f"ws://a/ws?caller=5550123: no key {key}"}
            connection.execute(text(f"UPDATE {table} SET reason = :reason"), reason)
    engine.dispose()

    with closing(open_database(old_url)) as db, db.read() as connection:
        for view in ("all_calls", "call_attempts", "check_results"):
            dialled = "call_id IN (SELECT call_id FROM all_calls WHERE kind <> 'recording')"
            found = connection.scalars(text(f"SELECT reason FROM {view} WHERE {dialled}"))
            assert set(found) == {"ws://a/ws: no key ***"}


def test_its_runs_can_be_emptied_by_retention_and_deleted(release, home, old_url, tmp_path):
    run_ids = [run["run_id"] for run in kept(release, "rows")["run_results"]]
    cached = [tmp_path / "cache" / name for name in (f"words/{64 * 'a'}", f"stems/{64 * 'b'}.npy")]
    for file in cached:
        file.parent.mkdir(parents=True)
        file.write_text("cancel order")

    with closing(open_database(old_url)) as db:
        with db.write() as connection:
            connection.execute(text("DELETE FROM schedules"))
            connection.execute(
                text("UPDATE runs SET finished_at = '2020-01-01', audio_removed_at = '2020-02-01'")
            )
        if not db.is_sqlite:
            (home / "talkover.db").unlink()
        context = context_on(db, home, cache_dir=tmp_path / "cache", keep_audio_days=1)
        assert {"text_turns", "spec_parts", "runs"} <= holding(db, tmp_path, "cancel order")

        remove_old_audio(context)

        assert holding(db, tmp_path, "cancel order") == set()
        assert list(home.rglob("*.flac")) == []
        for run_id in run_ids:
            delete_run(context, run_id)
            assert holding(db, tmp_path / "cache", run_id) == set()
