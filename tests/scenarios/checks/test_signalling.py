"""Calls on virtual time to a speech server whose times are known by construction."""

import re
from functools import cache

import pytest

from orchestrator.spec import AgentSettings
from scenarios.scoring import score
from scenarios.script.model import CONTROL, Limits, Rules
from tests.support.scripts import DIALOGUE, PERSONA, script_of
from tests.support.speech_stopwatch import call_to
from tests.support.staged import result
from tests.support.stopwatch import utterance

LINE = "Sorry I need to stop you there"
CUT_IN = script_of("interrupt", steps=[{"do": "cut-in", "say": LINE}])
HOTWORD = script_of("interrupt", "hotword", steps=[{"do": "cut-in", "say": "operator"}])
QUEUE = script_of("queued-prompts")


@cache
def control(**prompts):
    return call_to(CONTROL.script(PERSONA, DIALOGUE, None), Rules(Limits()), **prompts)[0].recording()


def judged(script=CUT_IN, *, settings=None, limits=None, **times):
    rules = Rules(Limits(**limits or {}), **settings or {})
    call, _ = call_to(script, rules, AgentSettings(**settings or {}), **times)
    prompts = {"replies": times["replies"]} if "replies" in times else {}
    return score(call.recording(), script, rules, [control(**prompts)] * 2)


def figure(pattern, reason):
    return int(re.search(pattern, reason)[1])


def verdicts(scoring, check):
    return [each for each in scoring.verdicts if each.check == check]


def test_a_late_start_of_input_is_attributed_to_the_detector():
    scoring = judged(detect_ms=900, stop_ms=960)

    assert (result(scoring), scoring.stop_ms) == ("detected-late", pytest.approx(960, abs=10))
    assert figure(r"START-OF-INPUT came (\d+) ms", scoring.reason) == pytest.approx(900, abs=20)


def test_audio_that_outlives_the_barge_in_is_attributed_to_the_synthesizer():
    scoring = judged(detect_ms=100, stop_ms=960)

    assert (result(scoring), scoring.stop_ms) == ("played-after-barge-in", pytest.approx(960, abs=10))
    assert figure(r"BARGE-IN-OCCURRED by (\d+) ms", scoring.reason) == pytest.approx(860, abs=20)


def test_a_synthesizer_that_never_stops_has_no_stop_time():
    scoring = judged(stop_ms=None)

    assert (result(scoring), scoring.stop_ms) == ("played-after-barge-in", None)


def test_a_recogniser_that_never_notices_did_not_stop():
    scoring = judged(detect_ms=None)

    assert result(scoring) == "did-not-stop"
    assert "START-OF-INPUT never came" in scoring.reason


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"detect_ms": 200, "stop_ms": 260}, "pass"),
        ({"detect_ms": 900, "stop_ms": 960}, "detected-late"),
        ({"detect_ms": 200, "stop_ms": 960}, "played-after-barge-in"),
    ],
)
def test_a_hotword_is_timed_from_its_end_to_its_result(times, expected):
    scoring = judged(HOTWORD, settings={"bargeintype": "hotword"}, words="operator", **times)

    assert result(scoring) == expected, scoring.reason
    assert scoring.stop_after_match_ms == pytest.approx(times["stop_ms"], abs=10)


@pytest.mark.parametrize("after_ms", [0, 400, 1400])
def test_a_queue_that_survives_is_named_however_soon_it_goes_on(after_ms):
    assert result(judged(QUEUE, queue_after_ms=after_ms)) == "queue-survived"


def test_a_queue_that_dies_passes_though_the_user_did_not_confirm_it():
    scoring = judged(QUEUE)

    assert result(scoring) == "pass", scoring.reason
    assert "with 2 queued" in verdicts(scoring, "stays-killed")[0].reason


def test_a_first_prompt_that_plays_on_is_not_called_a_surviving_queue():
    assert result(judged(QUEUE, stop_ms=None)) == "played-after-barge-in"


@pytest.mark.parametrize("settings", [{"kill_on_barge_in": False}, {"bargein": False}])
def test_where_the_prompt_may_not_be_killed_playing_on_passes_and_stopping_fails(settings):
    assert result(judged(settings=settings)) == "pass"
    assert result(judged(settings=settings, kills_any=True)) == "stopped-wrongly"


def test_the_server_gets_no_credit_for_input_that_our_platform_drops():
    scoring = judged(script_of("single-word"), settings={"bargein": False}, words="yes")

    assert result(scoring) == "inconclusive"
    assert "our platform" in scoring.reason


def test_our_pause_before_a_reply_is_no_part_of_its_time():
    short = script_of("interrupt", steps=[{"do": "cut-in", "say": "Wait please"}])
    within, over = (judged(short, endpointing_ms=400, limits={"reply_ms": ms}) for ms in (500, 300))

    assert (result(within), within.reply_ms) == ("pass", pytest.approx(400, abs=45))
    assert result(over) == "replied-late"


@pytest.mark.parametrize(
    ("detect_ms", "outcome", "reason"),
    [(600, "pass", "heard"), (1400, "inconclusive", "our platform changed the recogniser's mode")],
)
def test_a_hotword_at_the_prompts_end_is_waited_for_and_never_called_lost(detect_ms, outcome, reason):
    step = {"do": "cut-in", "say": "operator", "at": {"into_ms": 2400}, "expect": {"heard": True}}
    script = script_of(
        "interrupt", "hotword", check="heard", steps=[{"do": "take-turn", "say": "Hello"}, step]
    )
    times = {"replies": (utterance((3000,), seed=1),), "detect_ms": detect_ms}
    scoring = judged(script, settings={"bargeintype": "hotword"}, words="operator", **times)

    assert result(scoring) == outcome, scoring.reason
    assert reason in scoring.reason
