import copy
import datetime
from contextlib import suppress

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix

CUT_IN = {"name": "mine", "check": "stop", "steps": [{"do": "cut-in", "say": "Wait"}]}


@pytest.mark.parametrize(
    ("axes", "field", "words"),
    [
        ({"scenario": ["interupt"]}, "scenario[0]", "use interrupt"),
        ({"presets": "car"}, "presets", "use preset"),
        ({"route": "fone"}, "route", "use phone"),
        ({"persona": []}, "persona", "no values"),
        ({"persona": ["calm", "calm"]}, "persona[1]", "already at matrix.persona[0]"),
        ({"snr_db": [20, "20.0"]}, "snr_db[1]", "already at"),
        ({"settings.x": [1, "1"]}, "settings.x[1]", "already at"),
        ({"preset": ["car", {"name": "car", "snr_db": 3}]}, "preset[1]", "also named 'car'"),
        ({"preset": {"name": "clean", "snr_db": 3}}, "preset", "control calls"),
        ({"scenario": CUT_IN | {"name": "control"}}, "scenario", "control calls"),
        ({"preset": {"extends": "car"}}, "preset.name", "required"),
        ({"preset": {"name": "p", "extends": "carr"}}, "preset.extends", "use car"),
        ({"preset": ["car", {"name": "p", "snr": 3}]}, "preset[1].snr", "use snr_db"),
        ({"preset": ["car", {"name": "p", "snr_db": 900}]}, "preset[1].snr_db", "900"),
        ({"persona": {"name": "p", "voice": {"pipr": "x"}}}, "persona.voice.pipr", "use piper"),
        ({"persona": {"name": "p", "rate": True}}, "persona.rate", "not a number"),
        ({"scenario": CUT_IN | {"steps": [{"do": "cutin"}]}}, "scenario.steps[0].do", "use cut-in"),
        ({"scenario": CUT_IN | {"steps": [{"do": "take-turn"}]}}, "scenario.steps[0].say", "required"),
        ({"scenario": CUT_IN | {"check": "waits"}}, "scenario.check", "add a take-turn"),
        ({"bargeintype": ["speech", "off"]}, "bargeintype[1]", "bargein: false"),
        ({"bargeintype": "hotwords"}, "bargeintype", "use hotword"),
        ({"endpointing_ms": "300ms"}, "endpointing_ms", "no unit"),
        ({"endpointing_ms": 0.3}, "endpointing_ms", "whole number"),
        ({"endpointing_ms": [None]}, "endpointing_ms[0]", "cannot be empty"),
        ({"settings": {"x": 1}}, "settings", "settings.commit_ms"),
        ({"settings.x": [[1]]}, "settings.x[0]", "found a list"),
        ({"settings.x": float("nan")}, "settings.x", "not a finite number"),
        ({"settings.x": "a\0"}, "settings.x", "cannot be stored"),
        ({"settings.x": "\ud800"}, "settings.x", "cannot be stored"),
        ({"settings.x": 2**53}, "settings.x", "beyond"),
        ({"settings.x": datetime.date(2026, 1, 2)}, "settings.x", "as text"),
        ({"exclude": [{"persona": "calm"}]}, "exclude", "every cell is excluded"),
        ({"exclude": [{"persona": "clam"}]}, "exclude[0].persona", "use calm"),
        ({"exclude": [{"personna": "calm"}]}, "exclude[0].personna", "use persona"),
        ({"exclude": {"persona": "calm"}}, "exclude", "expected a list"),
    ],
)
def test_a_wrong_axis_is_named_with_its_fix(matrix, problems, axes, field, words):
    assert words in problems(matrix(axes))[f"matrix.{field}"]


@pytest.mark.parametrize(
    ("top", "field", "words"),
    [
        ({"version": 2}, "version", "1"),
        ({"repeat": 2}, "repeat", "use repeats"),
        ({"repeats": 0}, "repeats", "greater than or equal to 1"),
        ({"repeats": True}, "repeats", "not a number"),
        ({"name": "a\x1b[2J"}, "name", r"'a\x1b[2J'"),
        ({"limits": {"stop": 1}}, "limits.stop", "use stop_ms"),
        ({"gate": {"min_pass_rate": 95}}, "gate.min_pass_rate", "write 0.95"),
        (
            {"gate": {"max_rate": {"self_interrupted": 0}}},
            "gate.max_rate.self_interrupted",
            "self-interrupted",
        ),
    ],
)
def test_a_wrong_key_is_named_with_its_fix(matrix, problems, top, field, words):
    assert words in problems(matrix(**top))[field]


def test_problems_in_different_sections_are_reported_together(matrix, problems):
    found = problems(matrix({"persona": "x", "snr_db": [1, "loud"]}, {"url": "x"}, {"name": None}, repeats=0))

    expected = {"matrix.persona", "matrix.snr_db[1]", "agent.routes.phone.url", "agent.name", "repeats"}
    assert found.keys() == expected


def test_hotword_needs_a_hotword_only_where_a_cell_cuts_in(matrix, problems, calls):
    axes = {"scenario": ["interrupt", "silent-caller"], "bargeintype": "hotword"}

    assert "agent.dialogue.hotwords" in problems(matrix(axes))["agent.dialogue"]
    assert len(calls(matrix(axes, exclude=[{"scenario": "interrupt"}]))) == 1


def test_an_axis_that_one_preset_cannot_take_names_that_preset(matrix, problems):
    found = problems(matrix({"preset": ["car", "office"], "echo_delay_ms": [100, 200]}))

    assert "with the preset 'office'" in found["matrix"]


def test_too_many_calls_are_refused_before_any_is_made(matrix, problems):
    axes = {f"settings.s{number}": list(range(100)) for number in range(20)}

    assert "1,000,000" in problems(matrix(axes))["matrix"]
    assert "1,000,002" in problems(matrix({"preset": ["car", "clean"]}, repeats=500_001))["repeats"]


def test_a_plain_mapping_reads_no_file_and_no_variable(matrix, problems, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BRANCH", "main")
    (tmp_path / "mine.yaml").write_text("name: mine")

    assert "inline" in problems(matrix({"preset": "mine.yaml"}))["matrix.preset"]
    assert "inline" in problems(matrix({"preset": "../library/car"}))["matrix.preset"]
    assert plan_matrix(matrix(labels={"branch": "${BRANCH}"})).labels == {"branch": "${BRANCH}"}


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


@pytest.mark.parametrize("junk", [None, True, -1, "", "{", "1.10", [], [[None]], {}, {"min": {}, "max": 1}])
def test_junk_anywhere_is_refused_as_bad_input_or_planned_in_full(matrix, junk):
    axes = {
        "scenario": [CUT_IN],
        "persona": {"name": "p", "extends": "calm", "rate": 1},
        "snr_db": [{"min": 1, "max": 2}],
        "noise": [["pink"]],
        "settings.x": [1, 2],
        "exclude": [{"settings.x": 2, "noise": "pink"}],
    }
    route = {
        "headers": {"H": "{settings.x}"},
        "parameters": {"p": {"axis": "settings.x", "values": {"1": "a"}}},
    }
    agent = {"metadata": {"m": 1}, "dialogue": {"hotwords": ["stop"]}}
    valid = matrix(axes, route, agent, limits={"stop_ms": 500}, gate={"max_rate": {"no-reply": 0}})
    assert plan_matrix(valid).call_count == 1

    for *parents, key in filter(None, _places(valid)):
        broken = holder = copy.deepcopy(valid)
        for step in parents:
            holder = holder[step]
        holder[key] = junk
        plan = None
        with suppress(InputError):
            plan = plan_matrix(broken)
        assert plan is None or len(list(plan.calls())) == plan.call_count + plan.control_count
