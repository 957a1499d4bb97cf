import csv
import io

from orchestrator.analysis.report import as_csv
from orchestrator.spec import GateRules
from tests.support.rest import problem
from tests.support.simulated import write_run

CALLS = [
    {"route": route, "gain_db": -6, "failure_kind": "did-not-stop" if route == "=pstn" and n % 2 else None}
    for n in range(40)
    for route in ("=pstn", "web")
]


def test_a_run_and_a_span_have_causes_and_cells(api, db):
    run_id = write_run(db, CALLS, labels={"branch": "a/b"})

    of_run = api.get("/v1/runs/latest:branch=a/b/causes").json()
    of_span = api.get("/v1/causes", params={"since": "2026-03-01", "until": "2026-03-02"}).json()

    for found in (of_run, of_span):
        assert [cause["factors"] for cause in found["causes"]] == [{"route": ["=pstn"]}]
        assert [cell["status"] for cell in found["stability"]["cells"]] == ["flaky", "stable"]
    assert (of_run["run_id"], of_span["agent"]) == (run_id, "clinic-bot")
    assert api.get(f"/v1/runs/{run_id}/report.json").json()["causes"] == of_run["causes"]
    assert of_run["causes"][0]["sentence"] in api.get(f"/v1/runs/{run_id}/summary.txt?width=999").text
    assert api.get("/v1/causes?until=2026-03-01").json()["judged_calls"] == 0


def test_a_wrong_span_is_refused_by_its_field(lite, lite_db):
    for agent in ("one", "two"):
        write_run(lite_db, [{"agent": agent}])

    for query, field in {
        "": "agent",
        "agent=three": "agent",
        "agent=one&since=soon": "since",
        "agent=one&until=99999999999d": "until",
        "agent=one&since=1d&until=2d": "since",
        "agent=one&sinse=1d": "sinse",
    }.items():
        assert problem(lite.get(f"/v1/causes?{query}"))["field"] == field
    assert problem(lite.get("/v1/runs/none/causes"), 404)


def test_a_run_names_its_baseline_and_is_compared_with_it(api, db):
    old = write_run(db, [call | {"failure_kind": None} for call in CALLS], labels={"branch": "main"})
    write_run(db, [{"agent": "another"}], labels={"branch": "main"})
    new = write_run(db, CALLS, gate=GateRules(baseline=old), baseline_id=old)
    path, latest = f"/v1/runs/{new}", {"baseline": "latest:branch=main"}

    comparison = api.get(f"{path}/comparison", params=latest).raise_for_status().json()

    assert comparison == api.get(f"{path}/report.json").json()["comparison"]
    assert api.get(path).json()["baseline_id"] == old
    assert api.get(f"{path}/summary.md").text.startswith("## Gate failed")
    for wrong in (new, "none", "version:7"):
        assert problem(api.get(f"{path}/comparison", params={"baseline": wrong}))["field"] == "baseline"


def test_csv_holds_every_filtered_call_once_with_text_as_text(api, db, monkeypatch):
    monkeypatch.setattr(as_csv, "_PAGE", 7)
    first, _ = write_run(db, CALLS), write_run(db, CALLS)

    def rows(path):
        return list(csv.DictReader(io.StringIO(api.get(path).raise_for_status().text)))

    assert [row["call_id"] for row in rows(f"/v1/runs/{first}/calls.csv")] == [
        f"{first}-{n}" for n in range(1, 81)
    ]
    failed = rows("/v1/calls.csv?outcome=fail")
    assert [(row["route"], float(row["gain_db"]), row["stop_ms"]) for row in failed] == [
        ("'=pstn", -6, "")
    ] * 40
    assert problem(api.get("/v1/calls.csv?outcom=fail"))["field"] == "outcom"
    assert problem(api.get("/v1/calls.csv?limit=3"))["field"] == "limit"
