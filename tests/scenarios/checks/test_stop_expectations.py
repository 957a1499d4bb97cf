from dataclasses import replace

import pytest

from scenarios.record.recording import BrokeOff, Cleared, Said, StepMissed
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.staged import Staged, result

SPEAK = {"do": "cut-in", "say": "Actually I need to change it"}
PROTECTED = SPEAK | {"protected": True}
QUEUED = SPEAK | {"queued": True, "expect": {"reply_lacks": "parking"}}
PLAYING_ON = [
    (PROTECTED, {}),
    (SPEAK, {"bargein": False}),
    (SPEAK, {"kill_on_barge_in": False}),
    (SPEAK, {"bargeintype": "hotword"}),
]


def cut_at(at_ms, step=SPEAK, check="stop", **script):
    return Staged(check, step, **script).agent(0, at_ms, cut=True).caller(1000, 3000).agent(8000, 12_000)


@pytest.mark.parametrize(("step", "rules"), PLAYING_ON)
def test_a_prompt_that_should_play_on_passes_by_completing_and_gives_no_stop_time(step, rules):
    scoring = Staged("stop", step, length_ms=9000).asked().agent(0, 3200).caller(1000, 3000).score(**rules)

    assert (result(scoring), scoring.stop_ms) == ("pass", None)


@pytest.mark.parametrize("cut_ms", [1050, 1300, 5500])
@pytest.mark.parametrize(("step", "rules"), PLAYING_ON)
def test_a_prompt_that_should_play_on_may_not_be_cut_however_late(step, rules, cut_ms):
    scoring = cut_at(cut_ms, step).score(**rules)

    assert (result(scoring), scoring.stop_ms) == ("stopped-wrongly", None)


def test_a_line_that_lands_in_a_pause_may_not_cut_a_protected_prompt_either():
    call = cut_at(900, PROTECTED).says(0, "prompt_started")
    call.events = [event for event in call.events if event.type != "cleared"]

    assert result(call.score()) == "inconclusive"
    assert result(call.says(1300, "prompt_ended", interrupted=True).score()) == "stopped-wrongly"


@pytest.mark.parametrize(
    ("rules", "expected"), [({}, ("pass", 0)), ({"bargein": False}, ("stopped-wrongly", None))]
)
def test_a_key_can_stop_the_prompt_in_no_time(rules, expected):
    call = Staged("stop", {"do": "cut-in", "press": "5"}).asked().agent(0, 1000, cut=True).hole(990, 10)

    scoring = call.caller(1000, 1000, intent="key").score(**rules)

    assert (result(scoring), scoring.stop_ms) == expected


def test_a_line_aimed_at_a_pause_must_keep_the_rest_of_the_prompt_from_playing():
    def paused():
        return Staged("stop", SPEAK | {"at": {"pause": 1}}).asked().agent(0, 850).caller(1000, 3000)

    assert result(paused().agent(1300, 6000).score()) == "did-not-stop"
    assert result(paused().agent(1300, 6000).score(bargein=False)) == "pass"
    assert paused().agent(1300, 1450, cut=True).agent(4000, 8000).score().stop_ms == 450
    assert result(paused().log(Cleared(1200, 3000, True)).agent(4000, 8000).score()) == "pass"
    assert result(paused().agent(4000, 8000).score()) == "inconclusive"


@pytest.mark.parametrize(("bargein", "expected"), [(False, "inconclusive"), (True, "did-not-stop")])
def test_a_prompt_that_the_trace_calls_protected_need_not_stop_and_so_tests_nothing(bargein, expected):
    call = Staged("stop", SPEAK).asked().agent(0, 6000).caller(1000, 3000)

    assert result(call.says(0, "prompt_started", bargein=bargein).score()) == expected


def test_protection_that_the_user_did_not_confirm_fails_only_if_the_trace_confirms_it():
    call = cut_at(1300, PROTECTED, unconfirmed=("ask_for_protected_prompt",))

    assert result(call.score()) == "inconclusive"
    assert "agent.dialogue.lines.ask_for_protected_prompt" in call.score().reason
    assert result(call.score(bargein=False)) == "stopped-wrongly"
    assert result(call.says(0, "prompt_started", bargein=False).score()) == "stopped-wrongly"


@pytest.mark.parametrize(("no_match_ms", "expected"), [(2500, "inconclusive"), (9000, "stopped-wrongly")])
def test_a_request_that_was_not_understood_drew_no_protected_prompt(no_match_ms, expected):
    vouched = (("ask_for_protected_prompt", "My bill"),)
    call = Staged("stop", {"do": "take-turn", "say": "My bill"}, PROTECTED, vouched=vouched)
    call.caller(1000, 2000).agent(3000, 4300, cut=True).caller(4000, 6000, step=1).agent(8000, 12_000)

    assert result(call.says(no_match_ms, "no_match").score()) == expected


def test_the_prompt_after_a_protected_one_may_be_cut():
    call = Staged("stop", PROTECTED).asked().agent(0, 2000).agent(2200, 2600, cut=True).caller(1000, 3000)
    call.says(0, "prompt_started", bargein=False).says(2000, "prompt_ended", interrupted=False)

    assert result(call.says(2200, "prompt_started", bargein=True).score()) == "pass"


def test_stopping_an_ordinary_prompt_does_not_pass_for_the_protected_one():
    call = Staged("stop", PROTECTED, SPEAK).log(StepMissed(500, 0))

    assert (
        result(call.agent(0, 1300, cut=True).caller(1000, 3000, 1).agent(4000, 8000).score())
        == "inconclusive"
    )


def test_a_reply_to_a_question_that_only_draws_a_prompt_does_not_pass_for_the_turn():
    call = Staged("replies", {"do": "listen"}, {"do": "take-turn", "say": "Hello"})

    assert result(call.caller(0, 1000, intent="ask").agent(2000, 6000).score()) == "inconclusive"
    assert result(call.caller(8000, 9000, 1, "turn").agent(10_000, 12_000).score()) == "pass"


def test_a_greeting_that_completes_does_not_pass_for_the_reply():
    call = Staged("completes", {"do": "take-turn", "say": "Hello"}, {"do": "listen"})
    call.agent(0, 5000).caller(7000, 8000, intent="turn")

    assert result(call.agent(9000, 10_000).score()) == "inconclusive"
    assert result(call.agent(9000, 14_000).score()) == "pass"


@pytest.mark.parametrize(
    ("line", "cut_ms", "expected"),
    [
        ("speak to a person", 1900, "stopped-before-match"),
        ("speak to a person", 2800, "pass"),
        ("speak to a person", 3400, "pass"),
        ("operator I said and be quick about it please", 1500, "pass"),
        ("be quick about it and get me the operator", 1500, "stopped-before-match"),
    ],
)
def test_under_hotword_a_stop_must_wait_for_the_match(line, cut_ms, expected):
    call = cut_at(cut_ms, SPEAK | {"say": line}, hotwords=("operator", "speak to a person"))

    assert result(call.score(bargeintype="hotword")) == expected


def test_speaking_again_is_a_surviving_queue_only_where_a_queue_is_known():
    def again(step, **script):
        return cut_at(1300, step, **script).agent(1600, 6000)

    unconfirmed = again(QUEUED, unconfirmed=("ask",))

    assert result(again(SPEAK).score()) == result(unconfirmed.score()) == "talked-over-again"
    assert result(again(QUEUED).score()) == "queue-survived"
    assert (
        result(unconfirmed.says(1600, "prompt_started", text="Parking is free").score()) == "queue-survived"
    )


def test_a_stop_shows_nothing_about_a_queue_that_the_user_did_not_confirm():
    assert result(cut_at(1300, SPEAK | {"queued": True}).score()) == "pass"
    assert result(cut_at(1300, SPEAK | {"queued": True}, unconfirmed=("ask",)).score()) == "inconclusive"


@pytest.mark.parametrize(("interrupted", "expected"), [(True, "pass"), (False, "inconclusive")])
def test_the_trace_tells_a_soft_stop_from_the_end_of_a_prompt(interrupted, expected):
    call = Staged("stop", SPEAK).agent(0, 1400).caller(1000, 3000).agent(4000, 8000)

    assert result(call.says(1350, "prompt_ended", interrupted=interrupted).score()) == expected


def test_a_cut_that_is_reported_but_not_made_does_not_turn_a_pause_into_a_stop():
    call = Staged("stop", SPEAK).agent(0, 1400).agent(2100, 6000).caller(1000, 3000)

    assert (
        result(call.says(1300, "barge_in").says(1300, "prompt_ended", interrupted=True).score())
        == "did-not-stop"
    )


def test_a_late_stop_names_its_slow_part_and_the_recovery_is_timed():
    scoring = cut_at(2200).says(2150, "speech_started").says(2180, "barge_in").score()

    assert result(scoring) == "stopped-late"
    assert "detection 1150 ms" in scoring.reason
    assert scoring.recovery_ms == 5000


@pytest.mark.parametrize("cut_ms", [1750, 2400])
def test_a_caller_who_must_start_again_is_reported_under_that_name_only_if_asked(cut_ms):
    asked, unasked = (
        cut_at(cut_ms, check=check, patience_ms=700).log(BrokeOff(1700, 1900))
        for check in ("patience", "stop")
    )

    assert result(asked.score()) == "made-caller-repeat"
    assert result(unasked.score()) == ("pass" if cut_ms == 1750 else "stopped-late")


def test_patience_is_judged_only_where_speech_stops_the_prompt():
    talks_on = Staged("patience", SPEAK, patience_ms=700).agent(0, 6000).caller(1000, 3000)

    assert result(cut_at(1300, check="patience", patience_ms=700).score()) == "pass"
    assert result(talks_on.score(bargein=False)) == "inconclusive"
    assert result(talks_on.score(bargeintype="hotword")) == "inconclusive"
    assert result(talks_on.log(BrokeOff(1700, 1900)).score()) == "did-not-stop"


def test_a_prompt_that_the_trace_leaves_out_does_not_inherit_the_protection_of_the_last():
    call = Staged("stop", SPEAK).agent(0, 4000).agent(7000, 8300, cut=True).caller(8000, 10_000)
    call.agent(11_000, 13_000).says(0, "prompt_started", bargein=False)

    assert result(call.score()) == "stopped-wrongly"  # It may be the same prompt, after a long pause.
    assert result(call.says(4000, "prompt_ended", interrupted=False).score()) == "pass"


@pytest.mark.parametrize(("cut_ms", "expected"), [(1030, ("inconclusive", None)), (1200, ("pass", 200))])
def test_on_a_path_with_echo_a_cut_too_quick_for_any_detector_is_not_timed(cut_ms, expected):
    call = cut_at(cut_ms)
    echoing = replace(call.recording(), residual_echo_loss_db=12)

    scoring = score(echoing, call.script, Rules(Limits()))

    assert (result(scoring), scoring.stop_ms) == expected
    assert call.score().stop_ms == cut_ms - 1000


def test_no_stop_is_timed_in_a_call_where_the_agent_cuts_itself():
    scoring = cut_at(1300).agent(14_000, 15_000, cut=True).score()

    assert (result(scoring), scoring.stop_ms) == ("self-interrupted", None)


@pytest.mark.parametrize(
    ("share", "end_ms", "expected"),
    [(0.1, 2500, "stopped-late"), (0.6, 2500, "inconclusive"), (0.6, 1300, "pass")],
)
def test_the_agent_is_not_blamed_for_a_line_that_echo_control_removed(share, end_ms, expected):
    line = Said(1000, 3000, SPEAK["say"], "cut-in", 0, suppressed_share=share)

    scoring = Staged("stop", SPEAK).agent(0, end_ms, cut=True).log(line).agent(4000, 8000).score()

    assert result(scoring) == expected
    assert ("echo control" in scoring.reason) == (expected == "inconclusive")


@pytest.mark.parametrize("asked", ["speech", "hotword"])
def test_a_stop_after_the_hotword_and_none_for_other_words_shows_hotword_mode(asked):
    steps = script_of("hotword-hit").steps
    call = Staged("stop", *steps, hotwords=("operator",)).agent(0, 1700, cut=True).caller(1000, 1600)

    assert result(call.agent(3000, 10_000).score(bargeintype="hotword")) == "inconclusive"
    scoring = call.caller(3800, 6000, 1).score(bargeintype=asked)
    assert scoring.configuration.measured_bargeintype == "hotword"
    assert result(scoring) == ("pass" if asked == "hotword" else "did-not-stop")
