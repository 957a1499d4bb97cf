import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from api.cli.commands import matrix as planning
from api.cli.commands import matrix as starter
from orchestrator.errors import InputError


@pytest.fixture
def talkover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(starter.init)
    app.command()(planning.plan)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_plan_shows_counts_axes_and_an_estimate(talkover, tmp_path):
    matrix = {
        "agent": {"name": "[red]bot", "routes": {"r": {"protocol": "twilio", "url": "ws://127.0.0.1/"}}},
        "matrix": {"scenario": "silent-caller", "preset": ["clean", "car"], "settings.s": "\x1b[2J"},
        "repeats": 2,
    }
    (tmp_path / "matrix.json").write_text(json.dumps(matrix))

    output = talkover("plan", "matrix.json", "--json", "plan.json")

    assert "4 calls and 2 control calls to [red]bot" in output
    assert "clean, car" in output
    assert r"\x1b[2J" in output
    # Control calls of 42 and 38 s go first, side by side, and then four calls of 28 s.
    assert "Estimate: 3 min of calls, about 98 s at 2 at once" in output
    written = json.loads((tmp_path / "plan.json").read_text())
    assert (written["call_count"], written["estimated_wall_s"]) == (4, 98)
    assert sorted(call["preset"] for call in written["first_calls"]) == ["car", "car", "clean", "clean"]


def test_plan_does_not_write_over_the_matrix(talkover, tmp_path):
    talkover("init")

    with pytest.raises(InputError, match="the matrix itself"):
        talkover("plan", "talkover.yaml", "--json", "./talkover.yaml")


def test_planning_imports_nothing_heavy(talkover, tmp_path, pytestconfig):
    talkover("init")
    script = (
        "import sys, pathlib; from api.cli.commands.matrix import plan; plan(pathlib.Path(sys.argv[1]));"
        "sys.exit(' '.join({'numpy', 'scipy', 'sqlalchemy', 'aiohttp'} & set(sys.modules)) or 0)"
    )

    command = [sys.executable, "-c", script, tmp_path / "talkover.yaml"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
