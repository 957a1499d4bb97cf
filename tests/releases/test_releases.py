"""Each folder here is a release as it was. Never edit one: a failure means that users would be broken."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, MetaData, create_engine, select, text

import migrations
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.causes.loading import load
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.sides import Side
from orchestrator.plan.load import load_plan
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.db.database import open_database
from orchestrator.store.evidence.timelines import as_json, read_profiles, read_timeline
from orchestrator.store.schema.tables import AUDIO_ONLY, runs, schema
from reference_agent.text import text_routes
from tests.support import offer
from tests.support.cli import rows, talkover
from tests.support.housekeeping import context_on
from tests.support.rest import client_on
from tests.support.search import holding
from tests.support.texts import run_texts, serving
from workers.housekeeping.retention import delete_run, remove_old_audio

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/offer.txt"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def kept(release, name):
    return json.loads((release / f"{name}.json").read_text())


def stored(release, table):
    """Its rows as the release left them, or none if the table came later."""
    with closing(sqlite3.connect(f"file:{release}/home/talkover.db?immutable=1", uri=True)) as db:
        db.row_factory = sqlite3.Row
        is_there = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone()
        assert is_there or table in schema.tables
        return [*map(dict, db.execute(f"SELECT * FROM {table}"))] if is_there else []


def within(old, new):
    """Whether nothing of `old` is missing or changed."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.fixture
def home(release, tmp_path):
    return Path(shutil.copytree(release / "home", tmp_path / ".talkover"))


def test_its_commands_flags_names_columns_trace_and_client_are_still_offered(release, db):
    with db.read() as connection:
        today = [*offer.everything(connection)]

    assert offer.broken((release / "offer.txt").read_text().splitlines(), today) == []


def test_its_rest_routes_still_take_and_give_what_they_did(release, tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/new.db")) as db, client_on(db, tmp_path) as client:
        today = client.get("/openapi.json").json()

    assert offer.broken(offer.routes(kept(release, "openapi")), offer.routes(today)) == []


def test_its_example_matrices_plan_the_same_calls(release):
    counts = kept(release, "calls")

    assert {name: load_plan(release / "examples" / name, seed=1).call_count for name in counts} == counts


def test_its_database_comes_to_the_schema_of_a_new_one(release, home):
    """It would not if a released migration had been edited."""

    def shape(name):
        with closing(open_database(f"sqlite:///{home}/{name}.db")) as db, db.read() as connection:
            made = connection.execute(text("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL"))
            return {name: sorted(re.split(r"[\s,]+", sql)) for name, sql in made}

    assert shape("talkover") == shape("new")


def test_its_database_opens_whole(release, home, old_url):
    """In one test, since each would have to load the database into PostgreSQL again."""
    with closing(open_database(old_url)) as db:
        same_rows(release, db)
        same_evidence(release, db)
        with db.write() as connection:
            assert connection.execute(text("DELETE FROM tokens")).rowcount == 1
        with client_on(db, home) as client:

            def get(path):
                return client.get(path).raise_for_status()

            calls_open(release, get, every_page=db.is_sqlite)
            recordings_open(release, get)
            the_rest_opens(release, get)


def same_rows(release, db):
    with db.read() as connection:
        for view, expected in kept(release, "rows").items():
            # The two databases write times and labels differently.
            names = [n for n in expected[0] if db.is_sqlite or not (n.endswith("_at") or n == "labels")]
            found = connection.execute(text(f"SELECT {', '.join(names)} FROM {view}"))
            assert {tuple(row[name] for name in names) for row in expected} <= set(map(tuple, found)), view


def same_evidence(release, db):
    """A timeline or a profile that cannot be read is left off its page without a word."""
    calls = kept(release, "rows")["all_calls"]
    dialled = {call["call_id"] for call in calls if call["kind"] != "recording"}
    timelines = {each["id"]: each.get("timeline") for each in stored(release, "scorings")}
    with db.read() as connection:
        assert read_specs(connection, [*dialled]).keys() == dialled
        for call in stored(release, "calls"):
            if body := timelines.get(call["scoring_id"]):
                assert within(json.loads(body), json.loads(as_json(read_timeline(connection, call["id"]))))
        for each in stored(release, "profiles"):
            profile = read_profiles(connection, each["run_id"])[each["route"]]
            assert within(json.loads(each["body"]), json.loads(as_json(profile)))


def calls_open(release, get, *, every_page):
    """One of each sort in each run. Pages are slow to draw, so one database has only a page of each kind."""
    calls = kept(release, "rows")["all_calls"]
    sorts = {(each["run_id"], each["purpose"], each["outcome"]): each for each in calls}.values()
    for call in sorts:
        shown = get(f"/v1/calls/{call['call_id']}").json()
        assert shown["outcome"] == call["outcome"]
        parts = [shown["spec"][part]["name"] for part in ("route", "persona", "script", "conditions")]
        assert parts == [call[name] for name in ("route", "persona", "scenario", "preset")]
    drawn = (
        sorts if every_page else {each["kind"]: each for each in calls if each["purpose"] == "test"}.values()
    )
    for path in {path for call in drawn for path in (f"/calls/{call['call_id']}", f"/runs/{call['run_id']}")}:
        get(path)


def recordings_open(release, get):
    calls = {call["recording"]: call["call_id"] for call in kept(release, "rows")["all_calls"]}
    files = {key: release / "home" / key for key in calls if key and (release / "home" / key).exists()}
    assert files
    for key, file in files.items():
        assert get(f"/v1/calls/{calls[key]}/audio.flac").content == file.read_bytes()
        events = json.loads(file.with_suffix(".json").read_bytes())["events"]
        assert within(events, get(f"/v1/calls/{calls[key]}/events.json").json()["events"])


def the_rest_opens(release, get):
    for each in stored(release, "schedules"):
        assert within(json.loads(each["matrix"]), get(f"/v1/schedules/{each['id']}").json()["matrix"])
    for each in stored(release, "library_entries"):
        assert within(json.loads(each["body"]), get(f"/v1/{each['kind']}s/{each['name']}").json())
    for each in stored(release, "webhooks"):
        assert get(f"/v1/runs/{each['run_id']}/webhook").json()["status"] == "delivered"
    for each in stored(release, "searches"):
        search = get(f"/v1/runs/{each['run_id']}/search").json()
        probes = [probe for part in search.get("margins", [search]) for probe in part["probes"]]
        assert (search["kind"], len(probes)) == (each["kind"], len(json.loads(each["probes"])))


def test_its_text_calls_differ_in_no_persona_or_path_from_the_same_calls_today(release, old_url):
    calls = kept(release, "rows")["all_calls"]
    (old,) = {call["run_id"] for call in calls if (call["kind"], call["agent"]) == ("text", "bot")}

    with closing(open_database(old_url)) as db, serving(text_routes()) as url:
        with db.read() as connection:
            matrix = connection.scalar(select(runs.c.matrix).where(runs.c.id == old))
        matrix["agent"]["routes"]["words"]["url"] = f"{url}/text"
        new = run_texts(db, matrix | {"webhook": None})
        with db.read() as connection:
            comparison = compare(connection, Side(old), Side(new))
            (judged,) = (each for each in load(connection, Scope(agent="bot")) if each.kind == "text")

    # Later releases may have other default limits and rules.
    assert {each.name.partition(".")[0] for each in comparison.differences} <= {"limits", "rules_version"}
    assert len(judged) == 4
    assert not {factor.name for factor in judged.factors} & set(AUDIO_ONLY)


def test_its_recordings_are_judged_again_as_their_agent_was_built_to_be(release, home):
    """The freeze made sure that each verdict was the one that the agent's fault calls for."""
    calls = [call for call in kept(release, "rows")["call_results"] if call["kind"] == "audio"]

    for run_id in {call["run_id"] for call in calls}:
        code, output = talkover(home.parent, "rescore", run_id)
        assert code == any(call["failure_kind"] for call in calls if call["run_id"] == run_id), output

    query = """SELECT c.id, coalesce(failure_kind, outcome) FROM calls c
        WHERE kind = 'audio' AND purpose = 'test'
        AND (SELECT count(*) FROM scorings WHERE attempt_id = c.attempt_id) = 2"""
    assert dict(rows(home.parent, query)) == {c["call_id"]: c["failure_kind"] or c["outcome"] for c in calls}
    assert {"pass", "did-not-stop"} <= {result for _, result in rows(home.parent, query)}


@pytest.fixture
def on_postgresql(home, postgres):
    """The URL of a database with the release's schema and rows."""
    source, old = create_engine(f"sqlite:///{home}/talkover.db"), MetaData()
    old.reflect(source)
    with postgres.database() as name, source.connect() as reader:
        target, made = (
            create_engine(postgres.url(name).replace("postgresql:", "postgresql+psycopg:")),
            MetaData(),
        )
        with target.begin() as writer:
            config = Config(attributes={"connection": writer})
            config.set_main_option("script_location", str(Path(migrations.__file__).parent))
            command.upgrade(config, reader.scalar(select(old.tables[migrations.VERSION_TABLE])))
            made.reflect(writer)
            for table in made.sorted_tables:
                for column in table.c:
                    if column.nullable and isinstance(column.type, JSON):
                        column.type.none_as_null = True
                content = reader.execute(select(old.tables[table.name])).mappings().all()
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


@pytest.mark.parametrize("release", [Path(__file__).parent / "0.1.0"], ids=["0.1.0"])
def test_its_reasons_lose_queries_and_quoted_credentials(old_url):
    key, engine = "Zx81mQv7Lp02", create_engine(old_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        sent = {"sent": f'"headers":{{"X-Api-Key":"{key}"}}', "none": '"headers":{}'}
        connection.execute(text("UPDATE spec_parts SET body = replace(body, :none, :sent)"), sent)
        reason = {"reason": f"ws://a/ws?caller=5550123: no key {key}"}
        connection.execute(text("UPDATE schedules SET last_error = 'ws://a/ws?caller=5550123'"))
        for table in ("calls", "attempts", "verdicts"):
            connection.execute(text(f"UPDATE {table} SET reason = :reason"), reason)
    engine.dispose()

    with closing(open_database(old_url)) as db, db.read() as connection:
        for view in ("all_calls", "call_attempts", "check_results"):
            dialled = "call_id IN (SELECT call_id FROM all_calls WHERE kind <> 'recording')"
            found = connection.scalars(text(f"SELECT reason FROM {view} WHERE {dialled}"))
            assert set(found) == {"ws://a/ws: no key ***"}
        assert connection.scalar(text("SELECT last_error FROM schedules")) == "ws://a/ws"


def test_its_runs_can_be_emptied_by_retention_and_deleted(release, home, old_url, tmp_path):
    # A run takes its replays with it, so the newest goes first.
    run_ids = [run["id"] for run in reversed(stored(release, "runs"))]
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
