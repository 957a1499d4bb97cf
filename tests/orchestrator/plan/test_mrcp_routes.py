import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix
from tests.support.speech_server import matrix_of


def specs(scenario="interrupt", **matrix):
    calls = plan_matrix(matrix_of(scenario, **matrix), seed=1).calls()
    return [spec for spec in calls if spec.purpose == "test"]


def test_barge_in_settings_vary_with_no_placeholder_and_options_take_any_axis():
    axes = {
        "bargeintype": ["speech", "hotword"],
        "kill_on_barge_in": [True, False],
        "endpointing_ms": [300, 700],
    }
    axes["settings.sensitivity"] = [0.2, 0.8]
    planned = specs(options={"sensitivity": "{settings.sensitivity}"}, **axes)

    assert (
        len({(spec.settings.model_dump_json(), spec.route.options["sensitivity"]) for spec in planned}) == 16
    )


@pytest.mark.parametrize(
    "scenario",
    ["protected-prompt", "correction", "said-so-far", "resumed-turn", "honest-state", "spoken-injection"],
)
def test_a_scenario_that_would_judge_our_own_platform_is_refused(scenario):
    with pytest.raises(InputError, match=rf"(?s)talkover's own platform.*scenario: {scenario}, route: ivr"):
        specs(scenario)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("voice", "Amy\r\nKill-On-Barge-In: false"),
        ("language", "en US"),
        ("grammar", "./digits.grxml"),
        ("grammar", ""),
        ("queued", ["Only one."]),
        ("sensitivity", 50),
        ("greeting", " "),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InputError, match=f"agent.routes.ivr.options.{name}"):
        specs(options={name: value})
