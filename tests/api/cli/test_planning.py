import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from api.cli import planning
from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan


@pytest.fixture
def talkover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(planning.init)
    app.command()(planning.plan)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_init_writes_at_most_six_calls_and_warns_twice(talkover, tmp_path):
    url = "wss://127.0.0.1:9000/ws?a=1&b='x'"

    output = talkover("init", "--url", url)

    calls = list(load_plan(tmp_path / "talkover.yaml").calls())
    assert 0 < len(calls) <= 6
    assert {call.route.url for call in calls} == {url}
    assert "real tools will run" in output
    assert "real tools will run" in (tmp_path / "talkover.yaml").read_text()


def test_the_starters_commented_lines_work_when_uncommented(talkover, tmp_path):
    talkover("init")
    file = tmp_path / "talkover.yaml"
    text = file.read_text()
    for key in ("headers", "parameters", "endpointing_ms"):
        text = text.replace(f"# {key}:", f"{key}:")
    file.write_text(text)

    plan = load_plan(file)

    assert (plan.secret_names, plan.axes["endpointing_ms"]) == ({"AGENT"}, ("300", "700"))


def test_init_never_overwrites(talkover, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")

    with pytest.raises(InputError, match="exists"):
        talkover("init", "mine.yaml")

    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/", "ws://me:pw@127.0.0.1/", 'ws://127.0.0.1/"\nseed: 1'])
def test_init_writes_nothing_for_a_url_that_cannot_be_dialled(talkover, tmp_path, url):
    with pytest.raises(InputError, match="--url"):
        talkover("init", "--url", url)

    assert list(tmp_path.iterdir()) == []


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
    assert "Estimate: 78 s of calls, about 39 s at 2 at once" in output
    written = json.loads((tmp_path / "plan.json").read_text())
    assert (written["call_count"], written["estimated_wall_s"]) == (4, 39)
    assert sorted(call["preset"] for call in written["first_calls"]) == ["car", "car", "clean", "clean"]


def test_plan_does_not_write_over_the_matrix(talkover, tmp_path):
    talkover("init")

    with pytest.raises(InputError, match="the matrix itself"):
        talkover("plan", "talkover.yaml", "--json", "./talkover.yaml")


def test_planning_imports_nothing_heavy(talkover, tmp_path, pytestconfig):
    talkover("init")
    script = (
        "import sys, pathlib; from api.cli.planning import plan; plan(pathlib.Path(sys.argv[1]));"
        "sys.exit(' '.join({'numpy', 'scipy', 'sqlalchemy', 'aiohttp'} & set(sys.modules)) or 0)"
    )

    command = [sys.executable, "-c", script, tmp_path / "talkover.yaml"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
