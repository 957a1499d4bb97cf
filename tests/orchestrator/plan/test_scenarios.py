import re
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.document.reading import read_document
from orchestrator.plan.load import load_plan
from orchestrator.plan.matrix.library import built_in
from orchestrator.plan.planner import plan_matrix
from scenarios.script.model import Policy

DOCS = (Path(__file__).parents[3] / "docs" / "reference" / "scenarios.md").read_text("utf-8")
CUT, TURN, LISTEN = {"do": "cut-in", "say": "Wait"}, {"do": "take-turn", "say": "Hello"}, {"do": "listen"}
COUGH, RESUME = {"do": "cut-in", "sound": "cough"}, {"do": "resume", "say": "And more"}


def own(*steps, check="stop", **keys):
    return {"scenario": {"name": "mine", "check": check, "steps": list(steps), **keys}}


def fitted(**lines):
    return {"dialogue": {"lines": lines}}


def test_every_built_in_scenario_can_be_played_by_every_persona_in_both_modes(matrix):
    axes = {kind: list(built_in(kind)) for kind in ("scenario", "persona")}
    route, agent = {"parameters": {"mode": "{bargeintype}"}}, {"dialogue": {"hotwords": ["operator"]}}

    plan = plan_matrix(matrix(axes | {"bargeintype": ["speech", "hotword"]}, route, agent))

    assert plan.call_count == 2 * len(axes["scenario"]) * len(axes["persona"])
    assert not [text for call in plan.calls() for text in call.script.lines if "{" in text]


def test_the_policy_and_the_greeting_reach_every_script_control_calls_too(matrix):
    agent = {"policy": {"backchannel": "continue", "cut_turn": "drop"}, "dialogue": {"greets": False}}

    found = {(c.purpose, c.script.policy, c.script.greets) for c in plan_matrix(matrix(agent=agent)).calls()}

    policy = Policy(backchannel="continue", cut_turn="drop")
    assert found == {("control", policy, False), ("test", policy, False)}


@pytest.mark.parametrize(
    ("axes", "heard", "elsewhere"),
    [
        ({}, (("road",), 15), ()),
        ({"preset": {"name": "p", "noise": "cafe", "snr_db": 5}}, (("cafe",), 5), ("cafe",)),
        ({"preset": {"name": "p", "noise": "none"}}, ((), None), ()),
        ({"snr_db": 3}, (("road",), 3), ("pink",)),
        ({"noise": "none"}, ((), None), ()),
    ],
)
def test_a_scenarios_noise_is_stored_unless_the_path_has_its_own(matrix, calls, axes, heard, elsewhere):
    planned = calls(matrix({"scenario": ["interrupt", "steady-noise"]} | axes))
    paths = {call.script.name: call.conditions for call in planned}

    assert (paths["steady-noise"].noise, paths["steady-noise"].snr_db) == heard
    assert paths["interrupt"].noise == elsewhere


@pytest.mark.parametrize(
    ("check", "idle", "feeding"),
    [
        ("stop", [COUGH, CUT | {"backchannel": True}], CUT),
        ("ignores", [CUT], COUGH),
        ("completes", [TURN], LISTEN),
        ("waits", [TURN], TURN | {"say": ["One", "two"]}),
        ("replies", [LISTEN], TURN),
        ("fresh-reply", [TURN], RESUME),
        ("patience", [{"do": "cut-in", "press": 1}], CUT),
        ("heard", [CUT], CUT | {"expect": {"heard": True}}),
        ("recovers", [CUT], CUT | {"expect": {"reply_has": "Tuesday"}}),
        ("history", [TURN], CUT),
        ("settles", [CUT], TURN),
        ("audio-path", [TURN], TURN | {"expect": {"reply_has": "We are open"}}),
    ],
)
def test_some_step_must_feed_the_main_check(matrix, calls, problems, check, idle, feeding):
    found = problems(matrix(own(*idle, check=check, patience_ms=700)))

    assert f"no step gives the check '{check}'" in found["matrix.scenario.check"]
    assert calls(matrix(own(*idle, feeding, check=check, patience_ms=700)))[0].script.check == check


@pytest.mark.parametrize(
    ("axes", "field", "words"),
    [
        (own(CUT, RESUME), ".steps[1].do", "put a take-turn just before it"),
        (own(TURN, CUT | {"prompt": "same"}), ".steps[1].prompt", "put a cut-in just before it"),
        (own(TURN, CUT | {"prompt": "greeting"}), ".steps[1].prompt", "first step"),
        (own(CUT | {"at": {"word": "day", "prompt": "On Monday"}}), ".steps[0].at", "'day' is not in"),
        (own(CUT | {"at": {"word": "day"}}), ".steps[0].at", "both 'word' and 'prompt'"),
        (own(CUT | {"at": {"into_ms": 500, "pause": 1}}), ".steps[0].at", "into_ms and pause cannot"),
        (own(CUT | {"say": "{cut}"}, lines={"cuts": "Wait"}), ".steps[0].say", "use cuts"),
        (own(CUT | {"say": "Oh {cut}"}, lines={"cut": "Wait"}), ".steps[0].say", "the whole text"),
        (own(CUT | {"say": {"cut": None}}), ".steps[0].say", "in quotes"),
        (own(CUT, TURN | {"say": {"cut": None}}), ".steps[1].say", "in quotes"),
        (own(CUT | {"say": "..."}), ".steps[0].say", "nothing to say"),
        (own(CUT, assumes=["offer"]), ".assumes[0]", "no line named 'offer'"),
        (own(CUT | {"press": 1}), ".steps[0]", "say and press cannot go together"),
        (own({"do": "cut-in", "press": 12}), ".steps[0].press", "a step for each key"),
        (own({"do": "cut-in", "press": True}), ".steps[0].press", "not one key"),
        (own({"do": "cut-in", "press": None}), ".steps[0]", '"#" in quotes'),
        (own(CUT, COUGH | {"sound": "couhg"}), ".steps[1].sound", "use cough"),
        (own(CUT, COUGH | {"backchannel": True}), ".steps[1]", "a backchannel is spoken"),
        (own(CUT, LISTEN | {"say": "Hm"}), ".steps[1].say", "use one of do"),
        (own({"do": "cutin"}), ".steps[0].do", "use cut-in"),
        (own(CUT, check="stops"), ".check", "use stop"),
        (own(CUT, check="patience"), ".check", "add patience_ms"),
        (own(CUT, snr_db=10), ".snr_db", "add noise"),
        (own(CUT, noise="raod"), ".noise", "use road"),
        (own(CUT, {"do": "cut-in", "bystander": "Mm-hm"}), "", "a bystander cannot say"),
        (
            {"scenario": {"name": "x", "extends": "correction", "lines": {"wantd": "Friday"}}},
            ".lines.wantd",
            "use wanted",
        ),
    ],
)
def test_a_mistake_in_a_scenario_is_one_problem_with_its_field_and_fix(matrix, problems, axes, field, words):
    found = problems(matrix(axes))

    assert list(found) == [f"matrix.scenario{field}"]
    assert words in found[f"matrix.scenario{field}"]


@pytest.mark.parametrize(
    ("scenario", "lines", "words"),
    [
        ("interrupt", {"interuption": "Stop"}, "use interruption"),
        ("interrupt", {"interruption": None}, "only a whole turn can be left out"),
        ("hesitation", {"after_pause": None}, "only a whole turn can be left out"),
        ("steady-noise", {"question": None}, "nothing to judge"),
        ("interrupt", {"interruption": "Mm-hm"}, "cannot say"),
        ("background-talk", {"bystander": "Mm-hm"}, "a bystander cannot say"),
        ("interrupt", {"ask_for_long_answer": "Go on"}, "set agent.dialogue.ask_for_long_answer"),
    ],
)
def test_a_line_that_does_not_fit_is_named_where_it_is_set(matrix, problems, scenario, lines, words):
    found = problems(matrix({"scenario": scenario}, agent=fitted(**lines)))

    assert words in found[f"agent.dialogue.lines.{next(iter(lines))}"]


def test_a_cue_must_still_be_in_its_prompt_once_the_agents_lines_are_in(matrix, problems):
    axes = own(CUT | {"at": {"word": "Monday", "prompt": "{offer}"}}, lines={"offer": "Is Monday good?"})

    assert (
        "'Monday' is not in" in problems(matrix(axes, agent=fitted(offer="Friday")))["agent.dialogue.lines"]
    )


def test_a_null_line_drops_its_turn_and_what_resumes_it_and_counts_as_vouched_for(matrix, calls):
    agent = fitted(ask_for_protected_prompt=None, interruption="Hold on", wanted="a line of another scenario")

    script = calls(matrix({"scenario": "protected-prompt"}, agent=agent))[0].script

    assert [step.do for step in script.steps] == ["cut-in"] * 3
    assert (script.steps[0].say, script.unconfirmed) == ("Hold on", ())


def test_extending_replaces_lines_one_by_one(matrix, calls):
    scenario = {"name": "table", "extends": "correction", "lines": {"ask_for_offer": "A table for two"}}

    script = calls(matrix({"scenario": scenario}))[0].script

    assert (script.lines[1:], script.unconfirmed) == (("A table for two", "No, can we do Tuesday"), ())


def test_the_time_limit_grows_for_a_long_scenario_and_a_slow_persona_unless_it_is_set(matrix, calls):
    def limit_s(steps, rate, **top):
        turn = TURN | {"say": "I would like to move my appointment"}
        axes = own(*[turn] * steps, check="replies") | {"persona": {"name": "p", "rate": rate}}
        return calls(matrix(axes, **top))[0].limits.max_call_s

    assert 180 == limit_s(1, 1) < limit_s(8, 1) < limit_s(8, 0.5) < limit_s(20, 0.5) == 600
    assert limit_s(8, 1, limits={"max_call_s": 180}) == 180


def test_a_scenario_file_takes_a_bare_key_and_its_mistakes_name_its_line(tmp_path):
    routes = "{phone: {protocol: twilio, url: 'ws://127.0.0.1/'}}"
    (file := tmp_path / "m.yaml").write_text(
        f"agent: {{name: a, routes: {routes}}}\nmatrix: {{scenario: k.yaml}}"
    )
    (tmp_path / "k.yaml").write_text(text := "check: stop\nsteps:\n  - {do: cut-in, press: 0}\n")
    script = list(load_plan(file).calls())[-1].script
    (tmp_path / "k.yaml").write_text(text + "  - {do: resume, press: 5}\n")

    assert (script.name, script.steps[0].press) == ("k", "0")
    with pytest.raises(InputError, match=r"k\.yaml:4: matrix\.scenario\.steps\[1\]\.do: there is no turn"):
        load_plan(file)


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL))
def test_the_examples_in_the_docs_can_be_planned(matrix, calls, example):
    written = read_document(example.encode()).value
    axes = {"scenario": written} if "steps" in written else written["matrix"]

    assert calls(matrix(axes, agent=written.get("agent")))


@pytest.mark.parametrize("name", built_in("scenario"))
def test_the_docs_list_each_built_in_scenario_with_its_lines(name):
    (row,) = [row for row in DOCS.splitlines() if row.startswith(f"| `{name}` |")][:1]
    body, cell = built_in("scenario")[name], row.split("|")[-2]

    assert re.findall(r"`(\w+)`", cell) == list(body.get("lines", ()))
    assert re.findall(r"\*\*`(\w+)`", cell) == body.get("assumes", [])
