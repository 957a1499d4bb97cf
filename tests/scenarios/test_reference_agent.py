"""The catalogue against a real agent, on virtual time. The faults themselves are in test_faults_*.py."""

import pytest

from orchestrator.plan.matrix.library import built_in
from orchestrator.plan.planner import plan_matrix
from reference_agent.settings import Fault
from tests.support.bench import EXAMPLE, SCENARIOS, Case, dial
from tests.support.faults import IGNORED_SETTINGS, ROWS, draw_cases
from tests.support.staged import result


def test_every_fault_has_a_row_and_every_scenario_a_fault():
    assert {row.case.fault for row in ROWS} | set(IGNORED_SETTINGS) == set(Fault)
    assert {row.case.scenario for row in ROWS} == set(built_in("scenario"))


def test_the_example_runs_the_whole_catalogue_and_sets_every_line():
    specs = list(plan_matrix(EXAMPLE).calls())

    assert set(SCENARIOS) == set(built_in("scenario"))
    assert not [spec.script.name for spec in specs if spec.script.unconfirmed]


@pytest.mark.parametrize("preset", ["office", "speakerphone", "car"])
@pytest.mark.parametrize("mode", ["speech", "hotword"])
def test_the_fault_free_agent_stops_for_a_caller_on_a_harder_path(mode, preset):
    scoring = dial(Case("interrupt", mode=mode, preset=preset)).scoring()

    assert result(scoring) == "pass", scoring.reason


def test_the_fault_free_agent_hears_a_hotword_in_a_british_accent():
    scoring = dial(Case("interrupt", mode="hotword", persona="formal", seed=1704160092)).scoring()

    assert result(scoring) == "pass", scoring.reason


def test_the_fault_free_agent_talks_on_through_a_double_cough():
    scoring = dial(Case("noise-burst", preset="bluetooth", seed=432778867)).scoring()

    assert result(scoring) == "pass", scoring.reason


def test_an_agent_that_talks_like_an_llm_is_judged_and_not_failed():
    found = {case.command: result(dial(case).scoring()) for case in draw_cases(15, "chatty", seed=1)}

    assert set(found.values()) <= {"pass", "inconclusive"}, found
    assert list(found.values()).count("pass") >= 0.8 * len(found), found


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        (Case("interrupt", "never-stops", style="chatty"), "did-not-stop"),
        (Case("interrupt", "slow-detector", style="chatty"), "stopped-late"),
        (Case("hesitation", "never-replies", style="chatty"), "no-reply"),
        (Case("silent-caller", "no-echo-gate", preset="speakerphone", style="chatty"), "self-interrupted"),
    ],
    ids=lambda value: getattr(value, "fault", value),
)
def test_a_fault_is_named_when_the_wording_varies_too(case, kind):
    # An agent that hears its echo may answer it before it cuts itself, and the earlier fault names the call.
    assert kind in {verdict.failure_kind for verdict in dial(case).scoring().verdicts}
