"""The built-in scenarios, personas and presets against a real agent, on virtual time."""

from itertools import islice

import pytest

from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from reference_agent.resources import load
from reference_agent.twilio import TwilioSession
from scenarios.scoring import score
from tests.support.virtual import place
from workers.jobs.context import open_studio, rules_of

SCENARIOS = ["interrupt", "silent-caller", "hesitation"]


@pytest.fixture(scope="module")
def results():
    settings = Settings()
    resources, studio = load(settings.cache_dir / "reference-agent"), open_studio(settings)

    def record(spec, number):
        session = TwilioSession(resources)
        parameters = spec.route.parameters | {"seed": str(number)}
        recording = place(session, spec.script, rules_of(spec), studio.render(spec), parameters)
        session.close("over")
        return recording

    def run(parameters, **axes):
        route = {"protocol": "twilio", "url": "ws://127.0.0.1/", "parameters": parameters}
        agent = {"name": "reference", "dialogue": {"hotwords": ["operator"]}, "routes": {"r": route}}
        plan = plan_matrix({"agent": agent, "matrix": axes, "seed": 1})
        calls = enumerate(plan.calls())
        controls = [record(spec, number) for number, spec in islice(calls, plan.control_count)]
        scorings = (score(record(spec, n), spec.script, rules_of(spec), controls) for n, spec in calls)
        return [scoring.failure_kind or scoring.outcome for scoring in scorings]

    return run


@pytest.mark.parametrize("bargeintype", ["speech", "hotword"])
def test_the_sound_agent_passes_every_scenario_under_every_preset(results, bargeintype):
    presets = ["clean", "office", "speakerphone", "car"]
    parameters = {"bargeintype": "{bargeintype}", "endpointing_ms": "1000"}

    assert set(results(parameters, scenario=SCENARIOS, preset=presets, bargeintype=bargeintype)) == {"pass"}


@pytest.mark.parametrize("send_ahead_ms", ["40", "4000"])
def test_an_agent_that_talks_like_an_llm_is_judged_and_not_failed(results, send_ahead_ms):
    parameters = {"style": "chatty", "endpointing_ms": "1000", "send_ahead_ms": send_ahead_ms}

    found = results(parameters, scenario=SCENARIOS, persona=["calm", "impatient"], preset=["clean", "car"])

    assert set(found) <= {"pass", "inconclusive"}
    assert found.count("pass") >= 0.8 * len(found)


@pytest.mark.parametrize("style", ["scripted", "chatty"])
@pytest.mark.parametrize(
    ("parameters", "axes", "kind"),
    [
        ({"faults": "never-stops"}, {"scenario": "interrupt"}, "did-not-stop"),
        ({"faults": "slow-detector"}, {"scenario": "interrupt"}, "stopped-late"),
        ({"faults": "no-flush", "send_ahead_ms": "1500"}, {"scenario": "interrupt"}, "stopped-late"),
        ({"faults": "never-replies"}, {"scenario": "hesitation"}, "no-reply"),
        (
            {"faults": "no-echo-gate"},
            {"scenario": "silent-caller", "preset": "speakerphone"},
            "self-interrupted",
        ),
        (
            {"endpointing_ms": "200"},
            {"scenario": {"name": "long", "extends": "hesitation", "pause_ms": 2000}},
            "cut-off-caller",
        ),
    ],
)
def test_each_planted_fault_is_named(results, parameters, axes, kind, style):
    assert results(parameters | {"style": style}, **axes) == [kind]
