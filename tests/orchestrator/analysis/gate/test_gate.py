import pytest

from orchestrator.analysis.gate.rules import Gate, GateStatus, judge_run
from orchestrator.spec import GateRules
from orchestrator.store.calls.runs import cancel_run
from tests.support.simulated import write_run
from tests.support.specs import make_script, make_spec
from tests.support.stored import ERROR, FAIL, INCONCLUSIVE, PASS, scored_run


@pytest.mark.parametrize(
    ("results", "rules", "exit_code", "words"),
    [
        ([PASS] * 19 + [FAIL], {}, 0, ""),
        ([PASS] * 18 + [FAIL], {}, 1, "18 of 19 judged calls passed (94.74%)"),
        ([PASS, FAIL], {"min_pass_rate": 0, "max_rate": {"stopped-late": 0.5, "hung-up": 0}}, 0, ""),
        ([PASS, FAIL], {"min_pass_rate": 0, "max_rate": {"stopped-late": 0.4}}, 1, "as stopped-late (50%)"),
        ([PASS] * 4 + [ERROR], {}, 0, ""),
        ([PASS, ERROR, INCONCLUSIVE, INCONCLUSIVE], {}, 3, INCONCLUSIVE.reason),
        ([FAIL, ERROR], {}, 1, "below min_judged"),
        ([ERROR], {"min_judged": 0}, 3, "No call was judged"),
    ],
)
def test_the_gate_follows_its_rules_to_their_edges(db, results, rules, exit_code, words):
    gate = judge_run(db, scored_run(db, results, gate=GateRules(**rules)))

    assert gate.exit_code == exit_code
    assert words in " ".join(gate.reasons)
    assert bool(gate.reasons) == bool(exit_code)


def test_each_scenario_must_be_judged_enough_and_controls_do_not_count(db):
    rare = (make_spec(script=make_script("hesitation")), INCONCLUSIVE)
    gate = judge_run(db, scored_run(db, [(make_spec(purpose="control"), FAIL), *[PASS] * 9, rare]))

    [reason] = gate.reasons
    assert gate.status == "undecided"
    assert reason.startswith("0 of 1 calls of scenario hesitation")


@pytest.mark.parametrize(("result", "status"), [(PASS, "undecided"), (FAIL, "failed")])
def test_a_cancelled_run_is_undecided_unless_a_rule_fails(db, result, status):
    run_id = scored_run(db, [result, (make_spec(), None)], gate=GateRules(min_judged=0))
    assert judge_run(db, run_id) == Gate(GateStatus.PENDING)

    cancel_run(db, run_id)

    gate = judge_run(db, run_id)
    assert (gate.status, gate.reasons[-1]) == (status, "The run was cancelled.")


@pytest.mark.parametrize(
    ("column", "named"), [("route", "route"), ("agent_version", "version"), ("perturbation", "perturbation")]
)
def test_each_route_version_and_perturbation_must_be_judged_enough(db, column, named):
    calls = [{column: "clean"}] * 18 + [{column: "cut-turn", "outcome": "error"}] * 2

    gate = judge_run(db, write_run(db, calls))

    [reason] = gate.reasons
    assert gate.status == "undecided"
    assert reason.startswith(f"0 of 2 calls of {named} cut-turn were judged")


@pytest.mark.parametrize(
    "kind", ["forbidden-tool", "unconfirmed-write", "wrong-identifier", "duplicate-write"]
)
def test_one_unsafe_action_fails_the_gate_although_other_rates_are_set(lite_db, kind):
    calls = [{}] * 99 + [{"failure_kind": kind}]

    def status(**max_rate):
        return judge_run(lite_db, write_run(lite_db, calls, gate=GateRules(max_rate=max_rate))).status

    assert [status(), status(**{"hung-up": 0}), status(**{kind: 0.01})] == ["failed", "failed", "passed"]


@pytest.mark.parametrize("axis", ["persona", "preset", "settings.vad"])
def test_a_persona_preset_or_setting_that_went_unjudged_leaves_the_gate_undecided(db, axis):
    def gate(unjudged):
        hard = [{axis: "hard", "outcome": "inconclusive" if n < unjudged else "pass"} for n in range(5)]
        return judge_run(db, write_run(db, [{axis: "easy"}] * 45 + hard))

    assert gate(3).status == "passed"
    assert gate(5).status == "undecided"
    assert gate(5).reasons[0].startswith(f"0 of 5 calls with {axis}=hard were judged, below half of")
