"""The platforms that the README names, held to the wheels that the index has."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMPILED_ON_ARM = ("pocketsphinx", "python-stretch")
# num2words needs it. It comes only as source, but needs no compiler.
PURE_PYTHON = "docopt"


@pytest.mark.parametrize(
    ("platform", "compiled"),
    [
        ("x86_64-manylinux_2_28", ()),
        ("aarch64-manylinux_2_28", COMPILED_ON_ARM),
        ("aarch64-apple-darwin", ()),
    ],
)
def test_every_other_dependency_has_a_wheel(platform, compiled):
    command = ["uv", "pip", "compile", "--quiet", "--python-version=3.12", f"--python-platform={platform}"]
    command += ["--only-binary=:all:", *(f"--no-binary={name}" for name in (*compiled, PURE_PYTHON))]
    command.append(ROOT / "pyproject.toml")
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    # The source of 5.0.4 has a setting that its build tool now refuses.
    assert ("pocketsphinx==5.0.4" in done.stdout) is not bool(compiled)


def test_the_image_has_a_compiler_where_it_installs_and_none_where_it_runs():
    _, build, run = (ROOT / "Dockerfile").read_text().split("FROM ")

    assert "build-essential" in build.partition("uv pip install")[0]
    assert "build-essential" not in run
