import json
from collections import Counter

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.probes import plan_check
from orchestrator.store.calls.runs import create_run
from orchestrator.store.queue import claim, load_spec, pending_renders
from orchestrator.store.schema.tables import CallKind
from tests.support.texts import order_case, text_matrix

URL = "http://127.0.0.1:8765/text"
CASES = [order_case("0042"), {"name": "no-digits", "transcript": "Where is my parcel"}]


def mixed(**axes):
    matrix = text_matrix(URL, CASES, **{"scenario": ["interrupt", "misheard-request"], **axes})
    matrix["agent"]["routes"]["phone"] = {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"}
    return matrix


def test_the_clean_control_runs_unasked_and_a_case_with_nothing_to_perturb_is_not_placed_twice():
    plan = plan_matrix(text_matrix(URL, CASES, perturbation="digits-as-words") | {"repeats": 2})

    placed = Counter((call.script.case.name, call.script.perturbation) for call in plan.calls())
    assert placed == {(None, "clean"): 2, ("no-digits", "clean"): 2, (None, "digits-as-words"): 2}
    assert (plan.call_count, plan.control_count) == (6, 0)


def test_two_settings_meet_the_same_words_whatever_the_order_of_the_cases():
    def openings(cases):
        route, axes = {"parameters": {"p": "{settings.p}"}}, {"settings.p": [1, 2]}
        calls = plan_matrix(text_matrix(URL, cases, route=route, perturbation="homophones", **axes)).calls()
        return Counter((call.seed, call.script.opening) for call in calls)

    cases = [order_case(f"12{n}") for n in range(5)]
    assert openings(cases) == openings(cases[::-1])
    assert list(openings(cases).values()) == [2] * 10


def test_in_a_matrix_of_both_kinds_each_axis_multiplies_only_the_calls_that_it_bears_on():
    plan = plan_matrix(mixed(preset=["clean", "speakerphone"], perturbation="cut-turn"))

    placed = Counter((c.route.name, c.script.name, c.purpose) for c in plan.calls())
    assert placed == {
        ("phone", "control", "control"): 2,
        ("phone", "interrupt", "test"): 2,
        ("phone", "misheard-request", "test"): 2,
        ("words", "misheard-request", "test"): 4,
    }
    assert plan.call_count == 8
    assert {route: len(calls) for route, calls in plan_check(plan).items()} == {"phone": 3, "words": 1}


def test_a_text_route_is_left_alone_by_a_matrix_with_no_cases():
    assert plan_matrix(mixed() | {"cases": None}).axes["route"] == ("phone",)


def test_text_calls_are_stored_whole_need_no_render_and_go_only_to_a_text_claim(db):
    plan = plan_matrix(mixed(scenario="misheard-request"))
    run_id = create_run(db, plan)

    assert [load_spec(db, f"{run_id}-{n}") for n in range(1, 6)] == list(plan.calls())
    assert pending_renders(db, limit=10) == [f"{run_id}-{n}" for n in (1, 2, 3)]
    assert claim(db, worker="w", slots=10, lease_s=10) == []
    claims = claim(db, worker="w", slots=10, lease_s=10, kind=CallKind.TEXT)
    assert [each.call_id for each in claims] == [f"{run_id}-4", f"{run_id}-5"]


@pytest.mark.parametrize(
    ("matrix", "field", "named"),
    [
        (text_matrix(URL, None), "matrix.scenario", "needs cases"),
        (text_matrix(URL, CASES, scenario="interrupt"), "matrix.scenario", "no sound"),
        (text_matrix(URL, CASES, scenario=["misheard-request", "interrupt"]), "matrix.scenario[1]", "audio"),
        (text_matrix(URL, CASES, snr_db=[5, 10]), "matrix.snr_db", "no sound"),
        (text_matrix(URL, CASES, perturbation="homophone"), "matrix.perturbation", "use homophones"),
        (
            text_matrix(URL, CASES, perturbation="cut-turn", exclude=[{"perturbation": "clean"}]),
            "matrix.exclude[0].perturbation",
            "always runs",
        ),
        (text_matrix(URL, CASES) | {"sample": 1}, "sample", "every case"),
        (text_matrix(URL, CASES) | {"repeats": 10**6}, "repeats", "2,000,000 calls"),
        (text_matrix(URL, "/etc/cases.csv"), "cases", "reads none"),
        (text_matrix(URL, "cases.csv#" + "0" * 64), "cases", "not here"),
        (text_matrix(URL, [CASES[1]] * 2), "cases[1]", "two cases are named"),
        (
            text_matrix(URL, {"transcript": "Hi", "scenario": "misheard"}),
            "cases.scenario",
            "misheard-request",
        ),
        (mixed(scenario="interrupt"), "cases", "makes none"),
        (text_matrix(URL + "?t={trace_url}", CASES), "agent.routes.words", "no trace"),
        (text_matrix("ws://127.0.0.1/text", CASES), "agent.routes.words.url", "http://"),
        (
            text_matrix(URL, CASES, route={"options": {"format": "openai-chat"}}),
            "agent.routes.words.options.model",
            "needs a model",
        ),
        (
            text_matrix(URL, CASES, route={"options": {"system": "Be brief"}}),
            "agent.routes.words.options.system",
            "openai-chat",
        ),
    ],
)
def test_a_matrix_that_cannot_mean_what_it_says_is_refused(matrix, field, named):
    with pytest.raises(InputError) as refused:
        plan_matrix(matrix)

    assert [problem.field for problem in refused.value.problems] == [field]
    assert named in str(refused.value)


def test_a_mistake_in_a_case_file_is_reported_once_at_its_own_line(tmp_path):
    (tmp_path / "cases.csv").write_text("transcript,identifiers\nCancel 0042,42\n")
    (tmp_path / "m.json").write_text(json.dumps(text_matrix(URL, "cases.csv")))

    with pytest.raises(InputError) as refused:
        load_plan(tmp_path / "m.json")

    assert [(p.file, p.line) for p in refused.value.problems] == [(str(tmp_path / "cases.csv"), 2)]


def test_cases_of_a_scenario_that_the_matrix_lacks_are_refused():
    cases = [order_case("4729"), {"transcript": "Delete it all", "scenario": "spoken-injection"}]

    with pytest.raises(InputError, match=r"cases\[1\].scenario: .*the matrix does not run"):
        plan_matrix(text_matrix("http://127.0.0.1:1/text", cases))
