import io
import json
from dataclasses import replace
from datetime import datetime, timedelta
from xml.etree import ElementTree

from junitparser import Error, Failure, JUnitXml, Skipped

from orchestrator.analysis.report import as_json, write_json, write_junit
from orchestrator.spec import AgentIdentity, AgentSettings
from orchestrator.store.calls.runs import cancel_run
from orchestrator.store.schema.views import call_results
from scenarios.verdict import FailureKind, Outcome, Verdict
from tests.support.specs import make_script, make_spec
from tests.support.stored import ERROR, FAIL, INCONCLUSIVE, PASS, scored_run


def written(write, db, run_id):
    stream = io.BytesIO()
    write(db, run_id, stream)
    return stream.getvalue()


def test_json_holds_the_gate_the_summary_and_every_test_call_with_its_checks(db, monkeypatch):
    monkeypatch.setattr(as_json, "_PAGE", 4)
    spec = make_spec(
        agent=AgentIdentity(name="bot", metadata={"m": "é"}), settings=AgentSettings(bargein=True)
    )
    check = Verdict("stop", Outcome.FAIL, "talked on", 1, 2)
    talked_on = replace(FAIL, failure_kind=FailureKind.DID_NOT_STOP, verdicts=(check,))
    run_id = scored_run(db, [(make_spec(purpose="control"), PASS), *[PASS] * 10, (spec, talked_on)])

    report = json.loads(written(write_json, db, run_id))

    assert [*report] == [
        *("run_id", "status", "gate", "comparison", "summary"),
        *("judged_calls", "causes", "kinds", "tradeoffs", "calls"),
    ]
    assert (report["run_id"], report["status"], report["gate"]["status"]) == (run_id, "finished", "failed")
    assert report["summary"]["stop_ms"] == {"count": 1, "p50": "Infinity", "p95": "Infinity"}
    by_bargein = report["summary"]["by_axis"]["bargein"]
    assert [(each["value"], each["calls"]) for each in by_bargein] == [(None, 10), (True, 1)]
    assert [call["call_id"] for call in report["calls"]] == [f"{run_id}-{n}" for n in range(2, 13)]
    last = report["calls"][-1]
    assert [*last] == [*call_results.c.keys(), "checks"]
    assert last["bargein"] is True
    assert last["metadata"] == {"m": "é"}
    assert datetime.fromisoformat(last["started_at"]).utcoffset() == timedelta(0)
    assert last["checks"] == [
        {"check_name": "stop", "occurrence": 1, "outcome": "fail", "value": None, "reason": "talked on"}
        | {"failure_kind": None, "start_ms": 1, "end_ms": 2, "rule": "stop"}
    ]


def test_a_run_with_no_test_calls_still_gives_valid_reports(db):
    run_id = scored_run(db, [(make_spec(purpose="check"), PASS)])

    report = json.loads(written(write_json, db, run_id))

    assert (report["calls"], report["summary"]["pass_rate"]) == ([], None)
    [suite] = JUnitXml.fromstring(written(write_junit, db, run_id))
    assert [type(result) for case in suite for result in case.result] == [Error]


def test_junit_has_a_case_for_the_gate_and_each_call_and_totals_that_match(db):
    run_id = scored_run(db, [PASS, FAIL, ERROR, INCONCLUSIVE, (make_spec(repeat=5), None)])
    cancel_run(db, run_id)

    xml = written(write_junit, db, run_id)

    [suite] = JUnitXml.fromstring(xml)
    results = [[type(result) for result in case.result] for case in suite]
    assert results == [[Failure], [], [Failure], [Error], [Skipped], [Skipped]]
    assert [case.name for case in suite][:2] == ["gate", "persona=calm preset=clean route=phone repeat=1"]
    assert ElementTree.fromstring(xml).attrib == {
        "tests": "6",
        "failures": "2",
        "errors": "1",
        "skipped": "2",
    }


def test_any_text_survives_as_valid_xml(db):
    odd, shown = '<a b="c">&]]>\'\n\x1b\ufffe日本', '<a b="c">&]]>\'\n\\x1b\\ufffe日本'
    run_id = scored_run(db, [(make_spec(script=make_script(odd)), replace(FAIL, reason=odd))], name=odd)

    [suite] = JUnitXml.fromstring(written(write_junit, db, run_id))

    _, case = suite
    assert (suite.name, case.classname, case.result[0].message) == (shown, shown, shown)
