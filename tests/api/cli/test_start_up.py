"""Help and planning stay quick because they load nothing heavy. `benchmarks.pipeline` times them."""

from pathlib import Path

import pytest

from tests.support.cli import talkover

HEAVY = {
    "aiohttp",
    "alembic",
    "av",
    "celery",
    "fastapi",
    "httpx",
    "numpy",
    "onnxruntime",
    "scipy",
    "sqlalchemy",
}
EXAMPLE = Path(__file__).parents[3] / "examples" / "reference.yaml"


@pytest.mark.parametrize(("args", "also"), [(["--help"], {"pydantic"}), (["plan", EXAMPLE], set())])
def test_help_and_plan_import_no_heavy_library(tmp_path, args, also):
    code, output = talkover(tmp_path, *args, env={"PYTHONPROFILEIMPORTTIME": "1"})

    lines = (line for line in output.splitlines() if line.startswith("import time:"))
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert code == 0
    assert "typer" in imported
    assert not imported & (HEAVY | also)
