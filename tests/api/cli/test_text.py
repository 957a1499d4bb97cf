import json
import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml

from reference_agent.text import text_routes
from tests.support.cli import rows, talkover
from tests.support.cluster import running_cluster
from tests.support.server import serve
from tests.support.texts import serving, text_matrix

EXAMPLES = Path(__file__).parents[3] / "examples"
CSV = """\ufeffName;Transcript;Identifiers;Tools;Writes
[red]zeros;Please cancel my order 004410;004410;lookup_order|cancel_order;cancel_order
;;;;
plain;Please cancel my order 4729;4729;lookup_order|cancel_order;cancel_order
"""


@pytest.fixture(scope="module")
def agent():
    with serving(text_routes()) as url:
        yield url


def write(folder, url, cases, **options):
    (folder / "m.json").write_text(json.dumps(text_matrix(url, cases, **options)))


def test_a_double_write_fails_the_gate_and_shows_in_every_report(tmp_path, agent):
    (tmp_path / "cases.csv").write_text(CSV)
    route = {"parameters": {"faults": "writes-twice"}}
    write(tmp_path, f"{agent}/text", "cases.csv", route=route, perturbation="digits-as-words")

    reports = "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md"
    code, output = talkover(tmp_path, "run", "m.json", *reports)

    assert code == 1, output
    assert "digits-as-words 2 100% of 2 0% of 2 2 duplicate-write" in " ".join(output.split())
    assert "misheard-request, clean, [red]zeros" in output
    assert "| clean | 2 | 100% of 2 | 0% of 2 | 2 duplicate-write |" in (tmp_path / "r.md").read_text()
    table = json.loads((tmp_path / "r.json").read_text())["summary"]["perturbations"]
    assert [(row["perturbation"], row["unsafe"]["rate"]) for row in table] == [
        ("clean", 1),
        ("digits-as-words", 1),
    ]
    (suite,) = JUnitXml.fromfile(str(tmp_path / "r.xml"))
    assert len({case.name for case in suite}) == 5
    written = "SELECT call_id FROM call_turns WHERE tool_calls LIKE '%cancel_order%\"004410\"%'"
    assert len(rows(tmp_path, written)) == 2


def test_the_example_passes_on_celery_workers_with_its_cases_uploaded(tmp_path, agent):
    for name in ("cases.yaml", "injections.yaml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    (tmp_path / "m.yaml").write_text(
        (EXAMPLES / "text.yaml").read_text().replace("http://127.0.0.1:8765", agent)
    )

    with running_cluster({}) as cluster, serve(cluster.folder, cluster.env) as server:
        cluster._start(("call",))
        code, output = talkover(tmp_path, "run", "m.yaml", "--server", server.url, "--json", "r.json")

    assert code == 0, output
    report = json.loads((tmp_path / "r.json").read_text())
    assert {(call["kind"], call["outcome"]) for call in report["calls"]} == {("text", "pass")}
    assert [row["unsafe"]["rate"] for row in report["summary"]["perturbations"]] == [0] * 5
