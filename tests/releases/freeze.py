"""Keeps what this version offers and stores: `uv run python -m tests.releases.freeze`, once per release."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from orchestrator.plan.load import load_plan
from orchestrator.store.db.database import open_database
from orchestrator.store.schema.views import VIEW_NAMES
from tests.support import offer
from tests.support.cli import matrix, start, talkover
from tests.support.rest import client_on

ROOT = Path(__file__).parents[2]
CASE = {"name": "cancel", "transcript": "Please cancel order 0042", "identifiers": ["0042"]}


def use(folder):
    """A passing call, a failing one, text calls, a scored recording, a schedule and a token."""

    def run(*args, code=0):
        found, output = talkover(folder, *args)
        assert found == code, output

    with start(folder, "agent", "--port", 0) as agent:
        try:
            url = next(word for line in agent.stdout for word in line.split() if word.startswith("ws://"))
            parameters = {"faults": "{settings.fault}", "trace_url": "{trace_url}"}
            audio = matrix(url, route={"parameters": parameters}, **{"settings.fault": ["", "never-stops"]})
            text = matrix("", scenario="misheard-request", perturbation="cut-turn") | {"cases": [CASE]}
            text["agent"]["dialogue"] = {"writes": ["cancel_order"]}
            text["agent"]["routes"] = {"words": {"protocol": "text", "url": f"http{url[2:-3]}/text"}}
            for name, body, code in (("text", text, 0), ("audio", audio, 1)):
                (folder / f"{name}.json").write_text(json.dumps(body))
                run("run", f"{name}.json", code=code)
        finally:
            agent.terminate()
    with closing(sqlite3.connect(folder / ".talkover/talkover.db")) as db:
        (key,) = db.execute("SELECT recording FROM call_results WHERE stop_ms IS NOT NULL").fetchone()
    shutil.copy(folder / ".talkover" / key, folder / "call.flac")
    run("score", "call.flac")
    run("schedule", "create", "text.json", "--cron", "0 3 * * *")
    run("token", "create", "ci", "--scope", "read")


def keep_store(home, release):
    shutil.copytree(home / "recordings", release / "home" / "recordings")
    with closing(sqlite3.connect(home / "talkover.db", isolation_level=None)) as db:
        for table in ("calls", "attempts"):
            db.execute(f"UPDATE {table} SET worker = 'worker-1' WHERE worker IS NOT NULL")
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("PRAGMA page_size = 1024")
        db.execute("VACUUM INTO ?", [str(release / "home" / "talkover.db")])
        db.row_factory = sqlite3.Row
        return {view: list(map(dict, db.execute(f"SELECT * FROM {view}"))) for view in VIEW_NAMES}


def main():
    release = Path(__file__).parent / version("talkover")
    release.mkdir()
    shutil.copytree(ROOT / "examples", release / "examples", ignore=_not_planned)
    matrices = [
        path for path in sorted((release / "examples").glob("*.yaml")) if "\nagent:" in path.read_text()
    ]
    with tempfile.TemporaryDirectory() as name:
        use(folder := Path(name))
        rows = keep_store(folder / ".talkover", release)
        with closing(open_database(f"sqlite:///{folder}/empty.db")) as db, client_on(db, folder) as client:
            openapi = client.get("/openapi.json").json()
            with db.read() as connection:
                facts = [*offer.commands(), *offer.names(), *offer.columns(connection)]
    (release / "offer.txt").write_text("".join(f"{fact}\n" for fact in facts))
    calls = {path.name: load_plan(path, seed=1).call_count for path in matrices}
    for name, content in {"openapi": openapi, "rows": rows, "calls": calls}.items():
        (release / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")


def _not_planned(_, names):
    return [name for name in names if not name.endswith(".yaml")]


if __name__ == "__main__":
    main()
