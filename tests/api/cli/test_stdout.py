import json
from contextlib import closing

import numpy as np
import pytest
import typer

from api.cli.main import app
from orchestrator.plan.load import load_plan
from orchestrator.store.calls.runs import create_run
from orchestrator.store.db.database import open_database
from reference_agent.text import text_routes
from tests.support.cli import exit_code, rows, talkover, write_matrix
from tests.support.mixtures import Conditions, conversation, save, synthesised
from tests.support.searches import play_round
from tests.support.server import serve
from tests.support.sockets import dead_port
from tests.support.stored import FAIL
from tests.support.texts import serving, text_matrix

ARGUMENTS = {
    "plan": ["text.json"],
    "run": ["text.json"],
    "rescore": [],
    "explain": [],
    "sql": ["SELECT outcome FROM call_results"],
    "replay": ["{first}-1"],
    "compare": ["{first}", "{second}"],
    "margin": ["matrix.json"],
    "tune": ["matrix.json"],
    "isolate": ["--db", "sqlite:///failed.db"],
    "score": ["call.wav"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With two runs, an agent that takes text, one that is not there, and a recording."""
    folder, rng = tmp_path_factory.mktemp("stdout"), np.random.default_rng(3)
    call = conversation(synthesised("brisk"), synthesised("calm"), [400], rng, caller_ms=1500)
    save(call, Conditions(), folder / "call.wav", rng)
    with serving(text_routes()) as url, dead_port() as port:
        (folder / "cases.csv").write_text("Transcript\nPlease cancel my order 4729\n")
        (folder / "text.json").write_text(json.dumps(text_matrix(f"{url}/text", "cases.csv")))
        route = {"parameters": {"wait": "{endpointing_ms}"}}
        file = write_matrix(folder, f"ws://127.0.0.1:{port}/ws", route=route, endpointing_ms=[400, 800])
        with closing(open_database(f"sqlite:///{folder}/failed.db")) as db:
            play_round(db, create_run(db, load_plan(folder / file)), lambda _: FAIL)
        for _ in range(2):
            talkover(folder, "run", "text.json")
        yield folder


def printed(folder, *args):
    files = folder / "stdout.txt", folder / "stderr.txt"
    with files[0].open("w") as stdout, files[1].open("w") as stderr:
        exit_code(folder, *args, stdout=stdout, stderr=stderr)
    output, errors = (file.read_text() for file in files)
    assert output, errors
    assert not (folder / "-").exists()
    return output, errors


def takes_json():
    commands = typer.main.get_command(app).commands
    return [name for name, each in commands.items() if any("--json" in p.opts for p in each.params)]


@pytest.mark.parametrize("command", takes_json())
def test_a_dash_is_standard_output_with_nothing_else_on_it(folder, command):
    (first,), (second,) = rows(folder, "SELECT id FROM runs ORDER BY number LIMIT 2")
    arguments = (each.format(first=first, second=second) for each in ARGUMENTS[command])

    assert json.loads(printed(folder, command, *arguments, "--json", "-")[0])


def test_so_it_is_for_a_run_on_a_server_whose_summary_goes_to_standard_error(folder, tmp_path):
    with serve(tmp_path) as server:
        output, errors = printed(folder, "run", "text.json", "--server", server.url, "--json", "-")
        tuned, said = printed(
            folder, "tune", "matrix.json", "--server", server.url, "--calls", "9", "--json", "-"
        )

    assert "summary" in json.loads(output)
    assert "See and hear it at" in errors
    assert (json.loads(tuned)["recommended"], json.loads(tuned)["status"]) == (None, "finished")
    assert "in at most 9 calls" in said


def test_any_one_report_may_have_standard_output(folder):
    assert printed(folder, "run", "text.json", "--junit", "-")[0].startswith("<?xml")
    code, output = talkover(folder, "run", "text.json", "--junit", "-", "--json", "-")
    assert (code, output) == (2, "--json: --junit already has standard output. Fix: name a file for one\n")
