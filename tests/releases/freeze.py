"""Keeps what this version offers and stores: `uv run python -m tests.releases.freeze`, once per release.

It places real calls for a few minutes. An argument names another folder to write, for a trial.
"""

import json
import shutil
import socket
import sqlite3
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

from orchestrator.plan.load import load_plan
from orchestrator.store.db.database import open_database
from orchestrator.store.schema.tables import schema
from orchestrator.store.schema.views import VIEW_NAMES
from tests.releases.usage import use
from tests.support import offer
from tests.support.rest import client_on

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
KINDS = {
    "SELECT kind FROM calls": {"audio", "text", "recording"},
    "SELECT purpose FROM calls": {"test", "control", "replay", "recheck", "isolate", "tune", "margin"},
    "SELECT kind FROM searches": {"isolate", "tune", "margin"},
}


def keep_store(home, heard, release):
    """Gives the rows of each view."""
    for name in ("audio", *(f"recordings/{run_id}" for run_id in heard)):
        shutil.copytree(home / name, release / "home" / name)
    with closing(sqlite3.connect(home / "talkover.db", isolation_level=None)) as db:
        empty = [name for name in schema.tables if not db.execute(f"SELECT 1 FROM {name}").fetchone()]
        assert not empty, f"usage.py stores nothing in {empty}"
        for query, kinds in KINDS.items():
            assert {kind for (kind,) in db.execute(query)} == kinds, query
        for table in ("calls", "attempts"):
            db.execute(f"UPDATE {table} SET worker = 'worker-1' WHERE worker IS NOT NULL")
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("PRAGMA page_size = 1024")
        db.execute("VACUUM INTO ?", [str(release / "home" / "talkover.db")])
        db.row_factory = sqlite3.Row
        return {view: list(map(dict, db.execute(f"SELECT * FROM {view}"))) for view in VIEW_NAMES}


def keep_examples(release):
    """Gives the calls that each matrix plans."""
    shutil.copytree(ROOT / "examples", release / "examples", ignore=_not_planned)
    matrices = (p for p in sorted((release / "examples").glob("*.yaml")) if "\nagent:" in p.read_text())
    return {path.name: load_plan(path, seed=1).call_count for path in matrices}


def _not_planned(_, names):
    return [name for name in names if not name.endswith(".yaml")]


def keep_offer(folder, release):
    """Gives the OpenAPI document."""
    with closing(open_database(f"sqlite:///{folder}/empty.db")) as db, client_on(db, folder) as client:
        with db.read() as connection:
            facts = dict.fromkeys(offer.everything(connection))
        (release / "offer.txt").write_text("".join(f"{fact}\n" for fact in facts))
        openapi = client.get("/openapi.json").json()
    # The server gives the version that was installed, which may be older than the checkout.
    return openapi | {"info": openapi["info"] | {"version": VERSION}}


def refuse_local_names(release, folder):
    local = [*map(str, (folder, ROOT, Path.home(), Path(sys.prefix))), f"{socket.gethostname()}-"]
    for file in (each for each in release.rglob("*") if each.is_file() and each.suffix != ".flac"):
        found = [name for name in local if name.encode() in file.read_bytes()]
        assert not found, f"{file.relative_to(release)} holds {found}"


def main(target):
    if target.exists():
        sys.exit(f"{target} exists, and a release is never frozen twice. Fix: raise the version")
    sys.path.append(str(ROOT / "clients" / "python"))
    with tempfile.TemporaryDirectory() as name:
        folder, release = Path(name), Path(name) / "release"
        kept = {"calls": keep_examples(release), "openapi": keep_offer(folder, release)}
        kept["rows"] = keep_store(folder / ".talkover", use(folder), release)
        for part, content in kept.items():
            (release / f"{part}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")
        refuse_local_names(release, folder)
        shutil.move(release, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / VERSION)
