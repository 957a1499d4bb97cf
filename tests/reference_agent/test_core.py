"""Turn-taking, heard from the caller's end of a call on virtual time."""

from dataclasses import replace

import numpy as np
import pytest

from reference_agent.hearing.recogniser import DecoderPool
from tests.reference_agent.phone import Phone, echo_path, spoken, steady_noise

REQUEST = "Actually I need to change my appointment"
CUT_IN_MS = 1500
LONG_PROMPT_MS = 5500
THINKING_MS = 500

PATHS = {
    "clean": {},
    "noisy": {"noise": steady_noise(snr_db=15)},
    "loud-early-echo": {"echo": echo_path(loss_db=12, delay_ms=20), "noise": steady_noise(snr_db=35)},
    "loud-late-echo": {"echo": echo_path(loss_db=12, delay_ms=300)},
    "slow-network": {"echo": echo_path(loss_db=12, delay_ms=200), "network_ms": 500},
}
every_path = pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)


def cut_in(phone, text=REQUEST):
    line = phone.run_until(CUT_IN_MS).say(spoken(text))
    phone.run_until(9000)
    return line


def greeting_completed(phone):
    return not phone.clears_ms and phone.utterances(gap_ms=400)[0].duration_ms > LONG_PROMPT_MS


@every_path
def test_neither_echo_nor_noise_stops_the_prompt_or_gets_an_answer(resources, path):
    phone = Phone(resources, **path).run_until(10_000)

    assert greeting_completed(phone)
    assert len(phone.utterances(gap_ms=400)) == 1


@pytest.mark.parametrize(("greeting_ms", "reply_ms"), [(0, 900), (100, 0)])
def test_echo_does_not_stop_a_reply_that_is_sent_later_or_sooner_than_the_greeting_was(
    resources, greeting_ms, reply_ms
):
    phone = Phone(resources, echo=echo_path(loss_db=12, delay_ms=120), network_ms=greeting_ms)
    phone.run_until(7500).network_ms = reply_ms
    phone.say(spoken(REQUEST))
    phone.run_until(16_000)

    _, reply = phone.utterances(gap_ms=400)
    assert not phone.clears_ms
    assert reply.duration_ms > 3000


@every_path
def test_speech_stops_the_prompt_and_is_answered_once_it_ends(resources, path):
    phone = Phone(resources, **path)
    line = cut_in(phone)

    greeting, reply = phone.utterances(gap_ms=400)
    network_ms = path.get("network_ms", 0)
    assert 180 <= greeting.end_ms - line.start_ms - network_ms <= 400
    assert 600 <= reply.start_ms - line.end_ms - network_ms - THINKING_MS <= 850


@every_path
def test_the_hotword_stops_the_prompt_and_is_answered(resources, path):
    phone = Phone(resources, bargeintype="hotword", **path)
    word = cut_in(phone, "operator")

    (clear_ms,) = phone.clears_ms
    assert word.end_ms < clear_ms - path.get("network_ms", 0) <= word.end_ms + 500
    assert phone.utterances()[-1].start_ms > word.end_ms


@pytest.mark.parametrize(
    ("parameters", "text"), [({"bargeintype": "hotword"}, REQUEST), ({"bargein": "false"}, "operator")]
)
def test_input_that_may_not_interrupt_is_dropped_and_a_later_turn_is_answered(resources, parameters, text):
    phone = Phone(resources, **parameters)
    phone.run_until(1000).press("5")
    cut_in(phone, text)
    assert greeting_completed(phone)
    assert len(phone.utterances(gap_ms=400)) == 1

    line = phone.say(spoken(REQUEST))

    assert phone.run_until(line.end_ms + 1500).utterances()[-1].start_ms > line.end_ms


def test_speech_waits_for_a_busy_decoder_and_a_hang_up_frees_one(resources):
    scarce = replace(resources, decoders=DecoderPool(1))
    first, second = (Phone(scarce, bargeintype="hotword").run_until(1000) for _ in range(2))
    first.say(spoken(REQUEST))
    first.run_until(1500)
    word = second.say(spoken("operator"))
    assert not second.run_until(word.end_ms + 100).clears_ms

    first.session.close("gone")

    assert second.run_until(word.end_ms + 1500).clears_ms


def test_a_key_stops_the_prompt_at_once(resources):
    phone = Phone(resources).run_until(CUT_IN_MS)
    phone.press("5")

    assert phone.run_until(CUT_IN_MS + 100).clears_ms == [CUT_IN_MS]


@pytest.mark.parametrize(("commit_ms", "stops"), [("60", True), ("", False)])
def test_a_sound_shorter_than_the_commit_window_is_not_speech(resources, commit_ms, stops):
    phone = Phone(resources, commit_ms=commit_ms).run_until(CUT_IN_MS)
    phone.say(0.1 * np.random.default_rng(0).standard_normal(100 * 8))

    assert bool(phone.run_until(2500).clears_ms) is stops


@pytest.mark.parametrize(("endpointing_ms", "waits"), [("300", False), ("700", True)])
def test_a_pause_ends_the_turn_only_if_it_outlasts_the_endpointing(resources, endpointing_ms, waits):
    phone = Phone(resources, endpointing_ms=endpointing_ms, greets="false").run_until(600)
    first = phone.say(spoken(REQUEST))
    second = phone.run_until(first.end_ms + 500).say(spoken(REQUEST))
    events = phone.run_until(second.end_ms + 1000).session.take_trace()

    ended_ms = next(event["at_ms"] for event in events if event["type"] == "speech_ended")
    turn_end_ms = second.end_ms if waits else first.end_ms
    assert ended_ms - turn_end_ms == pytest.approx(int(endpointing_ms), abs=60)


def test_pacing_changes_how_much_is_buffered_and_not_what_is_heard(resources):
    eager, paced = (Phone(resources, send_ahead_ms=ahead).run_until(7000) for ahead in ("", "40"))

    assert eager.most_buffered_ms > 3000
    assert paced.most_buffered_ms == 40
    assert np.array_equal(eager.played, paced.played)


def test_without_its_echo_gate_the_agent_interrupts_and_answers_itself_only_where_there_is_echo(resources):
    echoing = Phone(resources, faults="no-echo-gate", echo=echo_path(loss_db=20, delay_ms=180))

    assert len(echoing.run_until(5000).clears_ms) > 1
    assert greeting_completed(Phone(resources, faults="no-echo-gate", **PATHS["noisy"]).run_until(7000))


def test_an_agent_that_never_stops_still_replies_afterwards(resources):
    phone = Phone(resources, faults="never-stops")
    cut_in(phone)

    assert greeting_completed(phone)
    assert phone.utterances()[-1].end_ms > 8500


def test_a_slow_detector_stops_late(resources):
    phone = Phone(resources, faults="slow-detector")
    line = cut_in(phone)

    assert phone.clears_ms[0] - line.start_ms == pytest.approx(1300, abs=150)


@pytest.mark.parametrize("ahead_ms", [40, 2000])
def test_without_a_flush_what_was_sent_ahead_plays_on(resources, ahead_ms):
    phone = Phone(resources, faults="no-flush", send_ahead_ms=str(ahead_ms))
    line = cut_in(phone)

    assert not phone.clears_ms
    assert ahead_ms <= phone.utterances(gap_ms=400)[0].end_ms - line.start_ms <= ahead_ms + 350


def test_an_agent_that_never_replies_stops_and_stays_silent(resources):
    phone = Phone(resources, faults="never-replies")
    line = cut_in(phone)

    assert phone.utterances()[-1].end_ms < line.start_ms + 400


def test_the_chatty_agent_greets_briefly_and_asks_after_a_silent_caller(resources):
    greeting, nudge = Phone(resources, style="chatty").run_until(10_000).utterances(gap_ms=400)

    assert greeting.duration_ms < 1500
    assert nudge.start_ms - greeting.end_ms == pytest.approx(6000, abs=100)


def test_the_chatty_agent_takes_its_time_and_its_wording_follows_the_seed_or_else_the_call(resources):
    def call(**parameters):
        phone = Phone(resources, style="chatty", **parameters).run_until(2000)
        line = phone.say(spoken(REQUEST))
        phone.run_until(line.end_ms + 3000)
        assert 950 <= phone.utterances(gap_ms=400)[1].start_ms - line.end_ms <= 2000
        return phone.played

    assert np.array_equal(call(call_sid="CA1", seed="7"), call(call_sid="CA2", seed="7"))
    assert not np.array_equal(call(call_sid="CA1"), call(call_sid="CA2"))
