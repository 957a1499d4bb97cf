"""The client as users get it: from a wheel, in a project that has its own `api` and `workers`."""

import json
import os
import re
import subprocess
import sys
import tomllib
from functools import partial
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.cli import TALKOVER, matrix
from tests.support.manual import ROOT, fenced
from tests.support.server import serve
from tests.support.sockets import Served, free_port, serving
from tests.support.stopwatch import Stopwatch

CLIENT = ROOT / "clients" / "python"
FIVE_LINES = """import api, workers

def test_barge_in(talkover):
    assert api.OWNER == workers.OWNER == "the user"
    assert talkover.run("talkover.yaml").calls[0].outcome == "pass"
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    python = folder / "venv" / "bin" / "python"

    def uv(*arguments):
        subprocess.run(["uv", "--quiet", *arguments], cwd=folder, check=True)

    uv("build", "--wheel", "--out-dir", "dist", CLIENT)
    uv("venv", "--python", sys.executable, "venv")
    pinned = (f"{name}=={version(name)}" for name in ("pytest", "httpx"))
    uv("pip", "install", "--python", python, *pinned, *folder.glob("dist/*.whl"))
    for name in ("api", "workers"):
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text("OWNER = 'the user'")
    (folder / "tests").mkdir()
    # This checkout's talkover, which would take the project's packages for its own if given their path.
    (program := folder / "bin" / "talkover").parent.mkdir()
    program.write_text(f'#!/bin/sh\nPYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}{ROOT}" exec "{TALKOVER}" "$@"')
    program.chmod(0o755)
    return folder


def run_pytest(project, test, planned, *options):
    (project / "tests" / "test_voice.py").write_text(test)
    (project / "tests" / "talkover.yaml").write_text(json.dumps(planned))
    env = os.environ | {
        "PYTHONPATH": str(project),
        "PATH": f"{project / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTEST_ADDOPTS": "",
    }
    command = [project / "venv" / "bin" / "pytest", "tests", "--basetemp", project / "tmp", *options]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=400)
    return done.returncode, done.stdout + done.stderr


def test_the_wheel_holds_one_typed_package_with_one_dependency_and_talkovers_version(project):
    with ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        files = {name for name in wheel.namelist() if ".dist-info/" not in name}
    own, main = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (CLIENT, ROOT))

    assert {name.partition("/")[0] for name in files} == {"talkover_client"}
    assert "talkover_client/py.typed" in files
    assert [re.match(r"\w+", each)[0] for each in own["dependencies"]] == ["httpx"]
    assert own["version"] == main["version"]


def test_five_lines_pass_the_reference_agent_in_a_local_run(project):
    port = free_port()
    planned = matrix(f"ws://127.0.0.1:{port}/ws")
    planned["agent"]["command"] = f"talkover agent --port {port}"

    code, output = run_pytest(project, FIVE_LINES, planned)

    assert code == 0, output
    assert "1 passed" in output


def test_the_manuals_test_fails_a_faulty_agent_on_a_server_with_the_reasons_and_the_report(project, tmp_path):
    (test,) = (
        each for each in fenced(ROOT / "docs" / "how-to" / "client.md", "python") if "def test_" in each
    )
    with serve(tmp_path) as server, serving(Served(partial(Stopwatch, stop_ms=None, ahead_ms=9000))) as url:
        code, output = run_pytest(project, test, matrix(url), "--talkover-server", server.url)

    assert code == 1, output
    assert "The gate failed" in output
    assert "quick: did-not-stop in call" in output
    assert b"Play the failing moment" in Path(re.search("^Report: (.*)", output, re.M)[1]).read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "there is no scenario 'interupt'"),
        (("--talkover-command=absent",), "there is no program 'absent'"),
    ],
)
def test_a_run_that_cannot_start_fails_with_the_cause(project, options, cause):
    planned = matrix("ws://127.0.0.1:1/ws", scenario="interupt")

    code, output = run_pytest(project, FIVE_LINES, planned, *options)

    assert code == 1, output
    assert cause in output
