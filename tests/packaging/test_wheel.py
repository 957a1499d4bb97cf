"""talkover as users get it: from a wheel, with no development packages, away from the checkout."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.cli import rows, talkover

ROOT = Path(__file__).parents[2]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
FILES = {
    file.relative_to(ROOT).as_posix()
    for package in PACKAGES
    for file in (ROOT / package).rglob("*")
    if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith(".")
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The `bin` folder of its environment."""
    tools = tmp_path_factory.mktemp("tools")
    env = os.environ | {"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": str(tools / "bin")}
    subprocess.run(
        ["uv", "tool", "install", "--quiet", "--python", sys.executable, wheel], env=env, check=True
    )
    return tools / "talkover" / "bin"


def test_the_wheel_holds_every_file_of_every_package(wheel):
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == FILES


def test_whatever_is_imported_however_late_is_installed(installed, tmp_path):
    names = set()
    for file in (name for name in FILES if name.endswith(".py")):
        for node in ast.walk(ast.parse((ROOT / file).read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module.partition(".")[0])
    names.discard("_typeshed")  # Only type checkers import it.
    code = "import sys, importlib.util as u; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))"

    missing = subprocess.check_output([installed / "python", "-c", code, *names], cwd=tmp_path, text=True)

    assert "numpy" in names
    assert missing.split() == []


@pytest.mark.alone
def test_the_demo_proves_the_echo_fault_and_chooses_an_endpointing(installed, tmp_path):
    for package in PACKAGES:  # A user's project may have folders of the same names.
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('this is not talkover')")

    code, output = talkover(tmp_path, "demo", program=installed / "talkover")

    assert code == 0, output
    # Four calls fail, and one is shown.
    _, shown = output.partition("\nCauses\n")[0].split("\nFirst failure\n")
    assert "self-interrupted: the agent broke off" in shown
    assert Path(re.search(r"Listen to (.+)", shown)[1]).is_file()
    assert "The cause of self-interrupted is echo_loss_db 12 " in output
    # The caller pauses for 600 ms.
    assert re.search(r"\n(Use|Best guess:) endpointing_ms 900\.\n", output), output
    report = tmp_path / ".talkover" / "demo.html"
    assert f"\nTo see and hear the calls, open {report.resolve()}\n" in output
    assert b"Play the failing moment" in report.read_bytes()
    assert len(rows(tmp_path, "SELECT call_id FROM all_calls")) <= 52
    faulty = rows(
        tmp_path, "SELECT DISTINCT preset FROM call_results WHERE failure_kind = 'self-interrupted'"
    )
    assert faulty == [("speakerphone",)]
