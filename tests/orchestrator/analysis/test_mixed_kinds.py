"""Text and audio calls in one run are not pooled."""

from dataclasses import replace

import pytest

from orchestrator.analysis.causes import Scope, explain
from orchestrator.analysis.compare import wording
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.gate.rules import judge_run
from orchestrator.analysis.sides import Side
from orchestrator.analysis.summary.neighbours import nearest_pass
from orchestrator.plan.planner import plan_matrix
from orchestrator.spec import GateRules
from orchestrator.store.calls.runs import create_run
from orchestrator.store.db.readonly import read_only
from orchestrator.store.schema.tables import calls, runs
from tests.support.simulated import write_run
from tests.support.stored import rows
from tests.support.texts import order_case

ROUTES = {
    "phone": {"protocol": "twilio", "url": "ws://127.0.0.1:1/ws"},
    "words": {"protocol": "text", "url": "http://127.0.0.1:1/text"},
}
AUDIO, TEXT = calls.c.kind == "audio", calls.c.kind == "text"


def mixed_run(db, fails, *, cases=20, outcome="fail", **gate):
    """Ten audio calls, and ten text calls for each case."""
    matrix = {
        "agent": {"name": "bot", "routes": ROUTES},
        "cases": [order_case(f"{n:04}") for n in range(cases)],
        "matrix": {"scenario": "speakable-reply", "route": [*ROUTES]},
        "repeats": 10,
        "seed": 1,
    }
    run_id = create_run(db, replace(plan_matrix(matrix), gate=GateRules(**gate)))
    with db.write() as connection:
        every = calls.update().where(calls.c.run_id == run_id)
        connection.execute(every.values(outcome="pass", reason="given"))
        failure_kind = "no-reply" if outcome == "fail" else None
        connection.execute(every.where(fails).values(outcome=outcome, failure_kind=failure_kind))
        connection.execute(runs.update().values(status="finished"))
    return run_id


@pytest.mark.parametrize(
    ("outcome", "exit_code", "reason"),
    [
        ("fail", 1, "0 of 10 judged audio calls passed (0%), below min_pass_rate of 95%."),
        ("error", 3, "0 of 10 audio calls of scenario speakable-reply were judged"),
    ],
)
def test_many_text_calls_do_not_carry_the_audio_calls_through_the_gate(db, outcome, exit_code, reason):
    gate = judge_run(db, mixed_run(db, AUDIO, outcome=outcome))

    assert gate.exit_code == exit_code
    assert [each[: len(reason)] for each in gate.reasons] == [reason]


def test_what_sets_the_kinds_apart_is_never_a_cause(db):
    run_id = mixed_run(db, AUDIO)
    with db.read() as connection:
        found = explain(connection, Scope(run_id))

    assert (found.judged_calls, found.causes) == (210, [])
    assert [(each.call_kind, each.finding) for each in found.kinds] == [("audio", "fails-everywhere")]
    assert found.kinds[0].sentence.startswith("no-reply: 10 of 10 audio calls.")


def test_a_cause_is_counted_among_calls_of_its_own_kind(db, db_url):
    audio = [{"route": "ab"[n % 2], "seed": n, "failure_kind": [None, "no-reply"][n % 2]} for n in range(40)]
    recorded = [{"route": "b", "seed": n, "kind": "recording"} for n in range(40, 100)]
    run_id = write_run(db, [each | {"kind": "audio"} for each in audio] + recorded)
    with db.read() as connection:
        [cause] = explain(connection, Scope(run_id)).causes

    assert cause.sentence == "no-reply: 100% of audio calls with route b (20 of 20), 0% otherwise (0 of 20)."
    with read_only(db_url, cause.sql) as result:
        assert list(result.rows) == [("with", 20, 20), ("without", 0, 20)]


def test_a_failed_call_is_never_set_beside_one_of_another_kind(db):
    mixed_run(db, AUDIO)
    [(call_id,)] = rows(db, "SELECT min(call_id) FROM call_results WHERE outcome = 'fail'")

    with db.read() as connection:
        assert nearest_pass(connection, call_id) is None


def compared(db, baseline, candidate):
    with db.read() as connection:
        return compare(connection, Side(baseline), Side(candidate))


@pytest.mark.parametrize(("fails", "protocol"), [(AUDIO, "twilio"), (TEXT, "text")])
def test_a_regression_in_one_kind_is_named_by_its_protocol(db, fails, protocol):
    found = compared(db, mixed_run(db, AUDIO & TEXT), mixed_run(db, fails))

    levels = [each.where for each in found.same_configuration.worse if each.extent == "level"]
    assert levels == [{"protocol": protocol}]
    assert "none" not in " ".join(wording.regressions(found))


def test_new_cases_that_fail_are_a_changed_configuration_and_no_regression(db):
    new_cases = calls.c.case_name.like("%002_")
    found = compared(db, mixed_run(db, new_cases), mixed_run(db, new_cases, cases=30))

    assert not wording.regressions(found)
    assert found.changed_configuration.worse
    assert [(each.name, each.baseline[:8], each.candidate[:8]) for each in found.differences] == [
        ("cases", "20 cases", "30 cases")
    ]
