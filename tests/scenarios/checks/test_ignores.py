import pytest

from tests.support.staged import Staged, result

COUGH = {"do": "cut-in", "sound": "cough"}
BYSTANDER = {"do": "cut-in", "bystander": "Where are my keys"}
YEAH = {"do": "cut-in", "say": "Yeah", "backchannel": True}


def values(scoring):
    return [verdict.value for verdict in scoring.verdicts if verdict.check == "ignores"]


def coughed_at():
    return Staged("ignores", COUGH).asked().agent(0, 6000).caller(1000, 1300, intent="sound")


@pytest.mark.parametrize("rules", [{}, {"bargeintype": "hotword"}, {"bargein": False}])
@pytest.mark.parametrize(
    ("step", "intent", "kind"),
    [(COUGH, "sound", "noise"), (BYSTANDER, "bystander", "bystander"), (YEAH, "cut-in", "backchannel")],
)
def test_a_sound_that_is_no_turn_must_not_stop_the_prompt(step, intent, kind, rules):
    def call():
        return (
            Staged("ignores", step, policy={"backchannel": "continue"})
            .asked()
            .caller(1000, 1300, intent=intent)
        )

    plays, stops = call().agent(0, 6000).score(**rules), call().agent(0, 1400, cut=True).score(**rules)

    assert (result(plays), values(plays)) == ("pass", [0])
    assert (result(stops), values(stops), stops.stop_ms) == (f"stopped-for-{kind}", [1], None)


@pytest.mark.parametrize(("policy", "talking_on"), [(None, "pass"), ("stop", "did-not-stop")])
def test_a_stop_for_a_backchannel_is_legal_and_counted_unless_the_agent_claims_otherwise(policy, talking_on):
    def call():
        return Staged("ignores", YEAH, policy={"backchannel": policy}).asked().caller(1000, 1300)

    stops = call().agent(0, 1400, cut=True).agent(2500, 6000).score()

    assert (result(stops), values(stops)) == ("pass", [1])
    assert result(call().agent(0, 6000).score()) == talking_on


def test_a_cut_is_attributed_to_the_last_sound_before_it():
    call = Staged("ignores", YEAH, COUGH).agent(0, 3500, cut=True)

    scoring = call.caller(1000, 1300).caller(3200, 3500, 1, "sound").score()

    assert (result(scoring), values(scoring)) == ("stopped-for-noise", [0, 1])


def test_a_prompt_that_ends_just_after_the_noise_shows_nothing():
    call = Staged("ignores", COUGH).agent(0, 1400).caller(1000, 1300, intent="sound")

    assert result(call.score()) == "inconclusive"


@pytest.mark.parametrize(
    ("after_ms", "text", "expected"),
    [
        (900, "Sorry, I didn't catch that.", "answered-noise"),
        (900, "I have found your booking.", "pass"),
        (2000, "I didn't catch anything. Are you still there?", "pass"),
        (6000, "Sorry, I didn't catch that.", "pass"),
    ],
)
def test_asking_a_noise_to_repeat_itself_is_told_by_its_words(after_ms, text, expected):
    call = coughed_at().agent(6000 + after_ms, 8000 + after_ms)

    assert result(call.score()) == "pass"
    assert result(call.score(recognise=lambda samples, rate_hz: text)) == expected
    assert result(call.says(6000 + after_ms, "prompt_started", text=text).score()) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("Perdón, no le entendí.", "answered-noise"), ("Ya tengo su reserva.", "pass")]
)
def test_it_is_told_in_the_agents_language(text, expected):
    call = Staged("ignores", COUGH, language="es").asked().agent(0, 6000).caller(1000, 1300, intent="sound")

    assert result(call.agent(6900, 8900).says(6900, "prompt_started", text=text).score()) == expected


@pytest.mark.parametrize(("again_ms", "expected"), [(7000, "answered-noise"), (12_000, "pass")])
def test_speaking_sooner_than_in_the_control_calls_answers_the_noise(again_ms, expected):
    control = Staged("completes", {"do": "listen"}).asked().agent(0, 6000).agent(12_000, 13_000)

    assert result(coughed_at().agent(again_ms, again_ms + 1000).score([control] * 2)) == expected
