"""What `agent.language` does to a matrix's lines and voices."""

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.matrix.library import built_in
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.probes import plan_check
from scenarios.language.spanish import SPANISH

FRENCH = {"name": "marie", "extends": "calm", "voice": {"piper": "fr_FR-siwis-medium"}}


def plan(language, dialogue=None, **axes):
    routes = {"ws": {"protocol": "twilio", "url": "ws://127.0.0.1:1/ws"}}
    agent = {"name": "a", "language": language, "dialogue": dialogue, "routes": routes}
    return plan_matrix({"agent": agent, "matrix": {"scenario": "interrupt"} | axes})


def problems(*arguments, **axes):
    with pytest.raises(InputError) as raised:
        plan(*arguments, **axes)
    return {problem.field: f"{problem.cause}. {problem.fix}" for problem in raised.value.problems}


def test_every_built_in_line_and_persona_is_spanish_in_every_kind_of_call():
    planned = plan("es-ES", scenario=list(built_in("scenario")), persona=list(built_in("persona")))
    calls = [*planned.calls(), *plan_check(planned)["ws"]]
    spanish = {*SPANISH.vocabulary.lines.values(), *SPANISH.vocabulary.own_lines.values()}

    assert {line for call in calls for line in call.script.lines} <= spanish
    assert {call.persona.voice.kokoro for call in calls} == {"em_alex", "ef_dora"}
    assert {call.script.language for call in calls} == {"es-ES"}


def test_a_lines_name_has_one_english_text_and_one_spanish():
    english = {line for body in built_in("scenario").values() for line in body.get("lines", {}).items()}

    assert sorted(name for name, _ in english) == sorted(SPANISH.vocabulary.lines)


def test_the_users_own_lines_and_voice_stand():
    persona = {"name": "p", "voice": {"piper": "es_MX-claude-high"}}
    *_, call = plan("es", {"lines": {"interruption": "Oiga"}}, persona=persona).calls()

    assert call.script.steps[0].say == "Oiga"
    assert call.persona.voice.piper == "es_MX-claude-high"


@pytest.mark.parametrize("tag", ["spanish", "sp", "es_ES", "", 7, ["es"]])
def test_an_unknown_language_is_refused(tag):
    assert list(problems(tag)) == ["agent.language"]


@pytest.mark.parametrize(
    ("language", "persona", "cause"),
    [
        (
            "es",
            {"name": "p", "voice": {"piper": "en_US-john-medium"}},
            "speaks English, and the agent Spanish",
        ),
        (None, {"name": "p", "voice": {"kokoro": "ef_dora"}}, "set agent.language to es"),
        ("fr", "calm", "a voice for the language fr"),
    ],
)
def test_a_voice_of_another_language_is_refused(language, persona, cause):
    assert cause in problems(language, persona=persona)["matrix.persona.voice"]


@pytest.mark.parametrize(
    ("language", "line", "fix"),
    [(None, "Necesito cambiar mi cita", "to es"), ("es", "I need to change it", "to en")],
)
def test_a_line_in_the_other_language_is_refused(language, line, fix):
    found = problems(language, {"lines": {"interruption": line}})

    assert found["agent.dialogue.lines.interruption"].endswith(f"set agent.language {fix}")


def test_another_language_needs_each_line_from_the_user():
    assert set(problems("fr", persona=FRENCH)) == {
        "agent.dialogue.ask_for_long_answer",
        "agent.dialogue.lines.interruption",
        "agent.dialogue.lines.second_interruption",
    }
    lines = {"interruption": "Attendez", "second_interruption": "Pardon"}
    calls = plan("fr", {"ask_for_long_answer": "Que faites-vous", "lines": lines}, persona=FRENCH).calls()

    assert {line for call in calls for line in call.script.lines} == {"Que faites-vous", *lines.values()}
