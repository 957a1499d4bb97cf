import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.support.cli import matrix, start, talkover, wait_for, write_matrix
from tests.support.server import serve
from tests.support.sockets import Served, dead_port, serving
from tests.support.stopwatch import Stopwatch, utterance

TOKEN = {"TALKOVER_TOKEN": "a-token-of-some-length"}
CURL_EXAMPLE = Path(__file__).parents[3] / "examples" / "run-with-curl.sh"
QUICK = partial(Stopwatch, utterance((4000,)), ahead_ms=4000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server"), env=TOKEN) as server:
        yield server


def test_a_run_on_a_server_gives_the_files_and_exit_code_of_a_local_one(tmp_path, server):
    (tmp_path / "quiet.yaml").write_text("extends: calm\nlevel_dbfs: -24\n")
    with serving(Served(partial(QUICK, stop_ms=None))) as url:
        file = write_matrix(tmp_path, url, persona="quiet.yaml")
        ways = {"here": [], "there": ["--server", server.url]}
        files = "--json", "{}.json", "--junit", "{}.xml", "--html", "{}.html"

        def run(name):
            return talkover(
                tmp_path, "run", file, *(each.format(name) for each in files), *ways[name], env=TOKEN
            )

        with ThreadPoolExecutor() as pool:
            codes, outputs = zip(*pool.map(run, ways), strict=True)

    assert codes == (1, 1), outputs
    assert all("Gate: failed" in output for output in outputs)
    here, there = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ways)
    assert (here.keys(), here["gate"]) == (there.keys(), there["gate"])
    for column in ("persona", "seed", "failure_kind", "config_hash"):
        assert here["calls"][0][column] == there["calls"][0][column]
    assert there["calls"][0]["persona"] == "quiet"
    assert len({JUnitXml.fromfile(str(tmp_path / f"{name}.xml")).failures for name in ways}) == 1
    assert all(b"data:audio/ogg" in (tmp_path / f"{name}.html").read_bytes() for name in ways)
    assert f"{server.url}/runs/{there['calls'][0]['run_id']}" in outputs[1]


def test_the_servers_objection_is_shown_at_its_line_in_the_file(tmp_path, server):
    route = "{protocol: twilio, url: 'ws://127.0.0.1:1/'}"
    text = f"agent:\n  name: a\n  routes: {{r: {route}}}\nmatrix:\n  scenario: interupt\n"
    (tmp_path / "m.yaml").write_text(text)

    code, output = talkover(tmp_path, "run", "m.yaml", "--server", server.url, env=TOKEN)

    assert code == 2
    assert "m.yaml:5: matrix.scenario" in output
    assert "interrupt" in output


def test_a_missing_token_is_bad_input_and_a_missing_server_is_undecided(tmp_path, server):
    with dead_port() as port:
        file = write_matrix(tmp_path, f"ws://127.0.0.1:{port}/")
        refused = talkover(tmp_path, "run", file, "--server", server.url)
        absent = talkover(tmp_path, "run", file, "--server", f"http://127.0.0.1:{port}")

    assert (refused[0], absent[0]) == (2, 3)
    assert "token" in refused[1]
    assert "cannot reach the server" in absent[1]


def test_ctrl_c_cancels_the_run_on_the_server(tmp_path, server):
    agent = Served(QUICK)
    with serving(agent) as url:
        with start(
            tmp_path, "run", write_matrix(tmp_path, url, repeats=500), "--server", server.url, env=TOKEN
        ) as run:
            wait_for(lambda: agent.live)
            run.send_signal(signal.SIGINT)
            output = run.communicate(timeout=60)[0]
        wait_for(lambda: not agent.live)

    assert run.returncode == 3, output
    assert "cancelled" in output
    assert len(agent.requests) < 50


def test_the_curl_example_runs_a_matrix(tmp_path, server):
    with serving(Served(QUICK)) as url:
        (tmp_path / "m.json").write_text(json.dumps(matrix(url)))
        command = [CURL_EXAMPLE, server.url, "m.json"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | TOKEN, capture_output=True, text=True, timeout=200
        )

    assert done.returncode == 0, done.stdout + done.stderr
    assert JUnitXml.fromfile(str(tmp_path / "talkover.xml")).tests == 2
