import pytest

from scenarios.record.recording import StepMissed
from tests.support.staged import Staged, result

ASK = {"do": "take-turn", "say": "I would like an appointment"}
MODES = [{}, {"bargeintype": "hotword"}, {"bargein": False}]


def resumed():
    call = Staged("fresh-reply", ASK, {"do": "resume", "say": "In the afternoon"})
    return call.caller(0, 1000, intent="turn").caller(1800, 5000, 1, "resume")


def coughed(**changes):
    call = Staged("fresh-reply", ASK, {"do": "resume", "sound": "cough"}, **changes)
    return call.caller(0, 1000, intent="turn").caller(1800, 2100, 1, "sound")


@pytest.mark.parametrize("rules", MODES)
def test_one_reply_after_the_whole_turn_passes_and_is_timed_from_its_end(rules):
    scoring = resumed().agent(6000, 9000).score(**rules)

    assert (result(scoring), scoring.reply_ms, scoring.recovery_ms) == ("pass", 1000, None)


@pytest.mark.parametrize("rules", MODES)
def test_a_reply_that_starts_well_into_the_resumed_speech_is_stale(rules):
    assert result(resumed().agent(2600, 2900, cut=True).agent(6000, 9000).score(**rules)) == "stale-reply"


# A reply that began before the caller went on shows nothing of an agent that is still thinking.
@pytest.mark.parametrize(("start_ms", "gave_way"), [(1600, "inconclusive"), (2000, "pass")])
def test_a_reply_that_had_begun_must_give_way_but_only_where_it_may_be_interrupted(start_ms, gave_way):
    plays_on = resumed().agent(start_ms, 8000)

    assert result(resumed().agent(start_ms, 2300, cut=True).agent(6000, 9000).score()) == gave_way
    assert result(plays_on.score()) == "stale-reply"
    assert {result(plays_on.score(**rules)) for rules in MODES[1:]} == {"inconclusive"}
    assert result(plays_on.says(start_ms, "prompt_started", bargein=False).score()) == "inconclusive"


def test_dropping_the_reply_and_giving_no_other_fails():
    assert result(resumed().score()) == "never-spoke"
    assert result(resumed().agent(1900, 2200, cut=True).score()) == "no-reply"


@pytest.mark.parametrize(("start_ms", "expected"), [(2000, "pass"), (3500, "pass"), (9000, "inconclusive")])
def test_after_a_cough_the_reply_still_comes(start_ms, expected):
    assert result(coughed().agent(start_ms, start_ms + 3000).score()) == expected


def test_a_cough_that_cancels_the_reply_fails_once_we_have_waited_for_it():
    assert result(coughed().agent(1900, 2100, cut=True).score()) == "no-reply"
    assert result(coughed(length_ms=6000).agent(1900, 2100, cut=True).score()) == "inconclusive"


def test_speech_and_a_cough_must_each_be_judged():
    steps = ASK, {"do": "resume", "say": "In the afternoon"}, ASK, {"do": "resume", "sound": "cough"}

    def call():
        spoke = Staged("fresh-reply", *steps).caller(0, 1000, intent="turn").caller(1800, 5000, 1, "resume")
        return spoke.agent(6000, 9000).caller(11_000, 12_000, 2, "turn").agent(13_500, 17_000)

    assert result(call().log(StepMissed(13_500, 3)).score()) == "inconclusive"
    assert result(call().caller(12_800, 13_100, 3, "sound").score()) == "pass"
