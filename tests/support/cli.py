"""Runs the installed command as a user would."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from tests.support.preloaded import fork

TALKOVER = str(Path(sys.executable).with_name("talkover"))
# So that a busy machine does not void the calls of a test that is about something else.
PATIENT = {"lateness_ms": 1000, "stop_ms": 1500}
# Time to cut into a greeting and hear a reply begin. Control calls would wait 10 s more for an idle prompt.
SHORT = {"max_call_s": 7}


def _environment(env):
    clean = {
        k: v for k, v in os.environ.items() if not k.startswith("TALKOVER_") or k == "TALKOVER_CACHE_DIR"
    }
    return clean | {"COLUMNS": "400"} | (env or {})


def start(folder, *args, env=None, program=TALKOVER, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    command = [program, *map(str, args)]
    return subprocess.Popen(command, cwd=folder, env=_environment(env), text=True, **options)


def start_preloaded(folder, *args, env=None, **files):
    """Much quicker than `start`, which it falls back on if `env` could change how libraries load."""
    if not all(name.startswith("TALKOVER_") for name in env or ()):
        return start(folder, *args, env=env, **files)
    numbers = {name: file.fileno() for name, file in files.items()}
    return fork(["-m", "api.cli", *map(str, args)], cwd=folder, env=_environment(env), **numbers)


def talkover(folder, *args, env=None, program=None):
    """The exit code, and all that was printed. With a `program`, that is started afresh."""
    with TemporaryFile("a+") as output:
        code = exit_code(folder, *args, env=env, program=program, stdout=output, stderr=output)
        output.seek(0)
        return code, output.read()


def exit_code(folder, *args, program=None, **options):
    process = (partial(start, program=program) if program else start_preloaded)(folder, *args, **options)
    try:
        return process.wait(400)
    finally:
        process.kill()


def matrix(url, *, cap=4, route=None, limits=None, repeats=1, name="bot", dialogue=None, **axes):
    cut_in = {"do": "cut-in", "say": "Wait a moment please", "prompt": "greeting"}
    quick = {"name": "quick", "check": "stop", "steps": [cut_in]}
    routes = {"phone": {"protocol": "twilio", "url": url, **(route or {})}}
    return {
        "agent": {"name": name, "max_concurrent_calls": cap, "routes": routes, "dialogue": dialogue or {}},
        "matrix": {"scenario": quick, **axes},
        "repeats": repeats,
        "seed": 1,
        "limits": PATIENT | SHORT | (limits or {}),
    }


def write_matrix(folder, url, **options):
    (folder / "matrix.json").write_text(json.dumps(matrix(url, **options)))
    return "matrix.json"


def rows(folder, query):
    with closing(sqlite3.connect(f"file:{folder}/.talkover/talkover.db?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchall()


def posted(folder, scenario):
    """The trace of a scenario's one call, by type."""
    events = defaultdict(list)
    query = "SELECT type, event FROM call_traces JOIN call_results r USING (call_id)"
    for kind, event in rows(folder, f"{query} WHERE r.scenario = '{scenario}' ORDER BY at_ms"):
        events[kind].append(json.loads(event))
    return events


def wait_for(condition, timeout_s=120, every_s=0.05):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(every_s)
    return result
