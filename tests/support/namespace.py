"""Runs talkover, and the agent that it starts, on a network of their own.

Real WebRTC stacks take no loopback address, and would otherwise use the machine's own interfaces.
"""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from orchestrator.plan.load import load_plan
from orchestrator.settings import Settings
from tests.support.bench import equipment
from tests.support.cli import TALKOVER, talkover
from workers import whisper

EXAMPLES = Path(__file__).parents[2] / "examples"
_NETWORK = (
    "ip link set lo up && ip link add eth0 type veth peer name eth1 && ip address add 10.77.0.1/24 dev eth0"
    ' && ip link set eth0 up && ip link set eth1 up && exec "$@"'
)


def example(name):
    """Its command runs beside the example, wherever the matrix is put."""
    matrix = YAML(typ="safe").load(EXAMPLES / name)
    matrix["agent"]["command"] = f"cd {shlex.quote(str(EXAMPLES))} && {matrix['agent']['command']}"
    return matrix | {"seed": 1}


def run_alone(folder, matrix, *, prepare):
    """As `talkover run`. Nothing can be fetched in there, so `prepare` first has the agent do that."""
    if missing := [name for name in ("uv", "unshare", "ip") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not on PATH")
    (file := folder / "matrix.json").write_text(json.dumps(matrix))
    subprocess.run(["uv", "run", "--quiet", "--script", *prepare], cwd=EXAMPLES, check=True)
    for spec in load_plan(file).calls():
        equipment()[1].render(spec)
    whisper.load(Settings().cache_dir)
    inside = "--map-root-user", "--net", "sh", "-c", _NETWORK, "sh", TALKOVER, "run", file
    return talkover(folder, *inside, program="unshare", env={"UV_OFFLINE": "1", "HF_HUB_OFFLINE": "1"})
