"""Calls through the reference agent's menu and identity check, on virtual time."""

from dataclasses import replace
from functools import partial

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_cells, plan_matrix
from orchestrator.plan.probes import opened, probes_of, span_of
from scenarios.record.recording import GotIn, Said
from scenarios.script.door import models_lines
from scenarios.timeline.profile import Profile
from tests.support import door as door_support
from tests.support import virtual
from tests.support.door import (
    ANSWERS,
    BIRTH,
    BOTH,
    MENU,
    NAME,
    READY,
    dial,
    door_matrix,
    record,
    scripted_model,
    visit,
)
from tests.support.staged import result
from tests.support.voices import spanish_voices
from workers.dialogue.interpreter import understand
from workers.engine.door import PAUSE_MS

DIALOGUE = {"answers": ANSWERS, "ready_when": READY}
SPANISH = {
    "answers": [
        {"asked": "¿Cuándo nació?", "say": "Cuatro de marzo de mil novecientos ochenta y cinco"},
        {"asked": "Marque 2 si llama por una cita", "press": "2"},
        {"asked": "¿Cómo se llama?", "say": "Me llamo María López"},
    ],
    "ready_when": "identidad verificada",
}
ORDER = {"asked": ["What is your order number?"], "say": "Four seven two nine"}
ABOUT_ORDER = {"do": "take-turn", "say": "I am calling about my order"}


def events(placed, kind):
    return [each for each in placed.recording.events if isinstance(each, kind)]


def answers(scoring):
    return [each.said or each.pressed for each in scoring.timeline.door if each.said or each.pressed]


# English on SIP is in the test on real sockets.
@pytest.mark.parametrize(("language", "protocol"), [("en", "twilio"), ("es", "twilio"), ("es", "sip")])
@pytest.mark.parametrize(("fault", "expected"), [("", "pass"), ("never-stops", "did-not-stop")])
def test_the_caller_gets_in_by_ear_and_is_judged_behind_the_door(
    language, protocol, fault, expected, monkeypatch
):
    monkeypatch.setenv("TALKOVER_VOICES_DIR", str(spanish_voices()))
    dialogue, settings = DIALOGUE if language == "en" else SPANISH, BOTH | {"faults": fault}
    matrix = partial(door_matrix, "interrupt", dialogue, protocol=protocol, language=language)

    # With no clears, only control calls show how the agent's speech begins and ends.
    placed = dial(matrix(settings), controls_of=matrix() if protocol == "sip" else None, traced=False)

    scoring, (got_in,) = placed.scoring(), events(placed, GotIn)
    assert result(scoring) == expected, scoring.reason
    assert answers(scoring) == ["2", dialogue["answers"][2]["say"], dialogue["answers"][0]["say"]]
    assert all(PAUSE_MS < each.waited_ms < 2000 for each in scoring.timeline.door[:-1])
    assert min(verdict.start_ms for verdict in scoring.verdicts) >= got_in.at_ms - 10
    cut_ins_ms = [line.start_ms for line in events(placed, Said) if line.intent == "cut-in"]
    assert [v.start_ms for v in scoring.verdicts if v.check == "stop"] == pytest.approx(cut_ins_ms)


@pytest.mark.parametrize("scenario", ["silent-caller", "said-so-far", "interrupt-greeting"])
def test_with_a_trace_nothing_is_recognised_and_the_door_is_not_in_the_agents_history(scenario):
    lines = {"ask_for_offer": "I would like to book an appointment"}
    placed = dial(matrix := door_matrix(scenario, DIALOGUE | {"lines": lines}), controls_of=matrix)

    assert result(placed.scoring()) == "pass", placed.scoring().reason
    assert placed.scoring().timeline.door[-2].heard == "What is your date of birth?"


def test_with_no_ready_phrase_the_caller_is_in_once_nothing_more_is_asked():
    scoring = dial(
        door_matrix("hesitation", {"answers": ANSWERS}, BOTH | {"endpointing_ms": "1000"})
    ).scoring()

    assert (result(scoring), len(answers(scoring))) == ("pass", 3), scoring.reason


@pytest.mark.parametrize(("scenario", "ready_when"), [("long-reply", []), ("interrupt-greeting", READY)])
def test_a_wrong_answer_never_passes_and_the_question_is_quoted(scenario, ready_when):
    wrong = BIRTH | {"say": "June ninth, nineteen seventy"}

    placed = dial(door_matrix(scenario, {"answers": [MENU, NAME, wrong], "ready_when": ready_when}))

    scoring = placed.scoring()
    first, _, last = (
        line.end_ms - line.start_ms for line in events(placed, Said) if line.text == wrong["say"]
    )
    assert last > first
    assert scoring.outcome == "inconclusive"
    assert "never got in" in scoring.reason
    assert '"What is your date of birth?"' in scoring.reason
    assert scoring.stop_ms is None


def test_a_question_with_no_answer_is_quoted():
    scoring = dial(door_matrix("long-reply", {"answers": [MENU, NAME]})).scoring()

    assert scoring.outcome == "inconclusive"
    assert 'no answer to "What is your date of birth?"' in scoring.reason


def test_a_question_in_mid_scenario_is_answered_and_what_follows_is_the_reply():
    steps = [ABOUT_ORDER | {"expect": {"reply_has": "name", "reply_lacks": "printed", "heard": True}}]
    own = {"name": "order", "check": "replies", "also": ["no-phantom-turn", "state"], "steps": steps}

    placed = dial(
        door_matrix(own, {"answers": [MENU, ORDER], "ready_when": "putting you through"}, {"menu": "true"})
    )

    scoring, lines = placed.scoring(), events(placed, Said)
    assert result(scoring) == "pass", scoring.reason
    assert [line.text for line in lines] == ["2", ABOUT_ORDER["say"], ORDER["say"]]
    (turn,) = scoring.timeline.turns
    assert scoring.timeline.utterances[turn.answered_by].start_ms > lines[-1].end_ms
    assert scoring.reply_ms < 2000


def test_a_cut_into_a_question_is_not_the_thing_under_test():
    cut_in = {"do": "cut-in", "say": "Wait a moment please", "at": {"into_ms": 3000}}
    own = {"name": "order", "check": "stop", "steps": [ABOUT_ORDER, cut_in]}

    placed = dial(door_matrix(own, {"answers": [ORDER]}, {}))

    scoring = placed.scoring()
    assert any(line.intent == "cut-in" for line in events(placed, Said))
    assert (scoring.outcome, scoring.stop_ms) == ("inconclusive", None)
    assert "stopped in mid-scenario" in scoring.reason


def test_our_own_slow_recognition_does_not_leave_the_agent_waiting_until_it_hangs_up(monkeypatch):
    def slowly(overheard, *rest):
        monkeypatch.setattr(virtual, "INTERPRET_MS", 15_000 if overheard.stage == "inside" else 300)
        return understand(overheard, *rest)

    monkeypatch.setattr(door_support, "understand", slowly)
    own = {"name": "two", "check": "replies", "steps": [ABOUT_ORDER, {"do": "take-turn", "say": "Goodbye"}]}
    dialogue = {"answers": [MENU], "ready_when": "putting you through"}

    placed = dial(door_matrix(own, dialogue, {"menu": "true"}))

    timeline, last = placed.scoring().timeline, events(placed, Said)[-1]
    reply = timeline.utterances[timeline.turns[0].answered_by]
    assert last.text == "Goodbye"
    assert 0 < last.start_ms - reply.end_ms < 5000


def test_a_door_in_an_unknown_language_needs_a_ready_phrase():
    with pytest.raises(InputError, match=r"agent\.dialogue\.ready_when: nothing else tells a welcome"):
        plan_matrix(door_matrix("interrupt", {"answers": [NAME]}, language="de"))


def test_a_model_passes_a_door_that_answers_do_not_cover_and_its_lines_stand_in_for_it():
    with scripted_model({"press": "PRESS 2", "birth": BIRTH["say"]}) as (url, requests):
        model = {"url": url, "name": "small", "brief": "You were born in 1985"}
        placed = dial(door_matrix("steady-noise", {"answers": [NAME], "ready_when": READY, "model": model}))

    scoring = placed.scoring()
    assert result(scoring) == "pass", scoring.reason
    assert [each.move for each in scoring.timeline.door] == ["model", "answer", "model", "enter"]
    system, *_, last = requests[-1][1]["messages"]
    assert model["brief"] in system["content"]
    assert last == {"role": "user", "content": '"What is your date of birth?"'}
    assert "Lopez" not in str(requests)

    door = placed.spec.script.door.recalling(models_lines(scoring.timeline.door))
    again = placed.spec.model_copy(update={"script": placed.spec.script.model_copy(update={"door": door})})
    replayed = replace(placed, spec=again, recording=record(again, Profile()))
    assert events(replayed, Said) == events(placed, Said)
    assert (replayed.recording.caller == placed.recording.caller).all()


def test_words_that_the_trace_gives_are_not_recognised():
    def deaf(*_, **__):
        raise AssertionError("the recogniser was asked")

    plan = plan_matrix(door_matrix("dtmf", DIALOGUE))

    assert any(isinstance(each, GotIn) for each in record([*plan.calls()][-1], Profile(), hear=deaf).events)


@pytest.mark.parametrize(
    ("dialogue", "field", "cause"),
    [
        ({"answers": [{"asked": ["Your PIN?"]}]}, "answers[0]", "nothing to say"),
        ({"answers": [{"asked": ["Your PIN?"], "say": " "}]}, "answers[0].say", "nothing to say"),
        ({"answers": [{"asked": [], "say": "Yes"}]}, "answers[0]", "no question"),
        ({"answers": [{"asked": "Your PIN?", "press": 4729}]}, "answers[0].press", "not keys"),
        (
            {"answers": [{"asked": "Your PIN?", "press": "1", "say": "One"}]},
            "answers[0]",
            "cannot go together",
        ),
        ({"model": {"url": "http://me:key@host/v1", "name": "m"}}, "model.url", "no user"),
    ],
)
def test_a_bad_dialogue_is_refused_by_its_field(dialogue, field, cause):
    with pytest.raises(InputError) as refusal:
        plan_matrix(door_matrix("interrupt", dialogue))

    (problem,) = refusal.value.problems
    assert problem.field == f"agent.dialogue.{field}"
    assert cause in problem.cause


def test_an_answer_by_keypad_is_refused_on_a_route_with_no_keys():
    with pytest.raises(InputError, match=r"answers\[0\]\.press: the route 'phone' cannot press it"):
        plan_matrix(door_matrix("interrupt", {"answers": [MENU]}, protocol="openai-realtime"))


def test_control_calls_and_a_margins_calls_have_the_door_too():
    span = span_of("echo_loss_db", None, None)
    planned = plan_cells(opened(door_matrix("silent-caller", DIALOGUE), "echo_loss_db", span))

    probes = probes_of(planned, "echo_loss_db", span)

    calls = [*probes.plan.calls(), probes.call(0, 30, 0)]
    assert [len(call.script.door.answers) for call in calls] == [len(ANSWERS)] * 3


def test_an_agent_that_tires_of_waiting_for_our_recogniser_is_not_blamed(monkeypatch):
    monkeypatch.setattr("tests.support.virtual.INTERPRET_MS", 25_000)
    plan = plan_matrix(door_matrix("interrupt", {"answers": ANSWERS, "ready_when": READY}))

    call, _ = visit([*plan.calls()][-1], Profile())

    assert call.ending.by == "agent"
    assert "our worker had taken over 4 s" in call.refusal.reason
