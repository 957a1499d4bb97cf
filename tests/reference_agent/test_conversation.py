"""The dialogue, the prompt queue and the trace, from the caller's end of a call on virtual time."""

import inspect
import re

import pytest

from reference_agent.prompts import words_heard
from reference_agent.receptionist.wording import GREETING
from reference_agent.settings import Fault
from tests.reference_agent.phone import Phone, spoken
from tests.support.fault_table import DOC, MARKER, table

REQUEST = "Actually I need to change my appointment"


def asked(resources, text, **parameters):
    """A call in which the caller has just said this, as the first thing."""
    phone = Phone(resources, greets="false", **parameters).run_until(600)
    return say(phone, text)


def say(phone, text):
    return phone.run_until(phone.say(spoken(text)).end_ms)


def wait(phone, duration_ms):
    return phone.run_until(phone.now_ms + duration_ms)


def of(events, kind):
    return [event for event in events if event["type"] == kind]


def finals(events):
    return [event["text"] for event in of(events, "transcript") if event["final"]]


@pytest.mark.parametrize("network_ms", [0, 300])
def test_the_trace_times_a_prompt_as_the_caller_hears_it(resources, network_ms):
    phone = Phone(resources, network_ms=network_ms).run_until(2000)
    phone.press("5")
    events = wait(phone, 9000).session.take_trace()

    heard = phone.utterances(gap_ms=600)
    starts, ends = ([e["at_ms"] for e in of(events, kind)] for kind in ("prompt_started", "prompt_ended"))
    assert starts == pytest.approx([span.start_ms for span in heard], abs=40)
    assert ends == pytest.approx([span.end_ms for span in heard], abs=60)
    assert [e["interrupted"] for e in of(events, "prompt_ended")] == [True, False]
    turn = ["speaking", "listening"]
    assert [e["state"] for e in of(events, "state")] == ["listening", *turn, "thinking", *turn]
    assert phone.session.take_trace() == []


def test_history_keeps_the_heard_part_of_a_cut_prompt_or_drops_it(resources):
    def history(cut_turn):
        phone = Phone(resources, cut_turn=cut_turn).run_until(3000)
        phone.press("5")
        return of(phone.session.take_trace(), "history")[-1]["messages"]

    cut, key = history("keep-heard")

    assert cut["interrupted"]
    assert GREETING.startswith(cut["text"])
    assert "Riverside" in cut["text"]
    assert "book" not in cut["text"]
    assert history("drop") == [key]


@pytest.mark.parametrize(
    ("share", "heard"), [(0, ""), (0.45, "one"), (0.5, "one two"), (1, "one two six ten")]
)
def test_only_whole_words_count_as_heard(share, heard):
    assert words_heard("one two six ten", share) == heard


@pytest.mark.parametrize(("cuts_in", "plays_on"), [(False, True), (True, False)])
def test_a_barge_in_ends_the_whole_queue_and_its_protected_prompt(resources, cuts_in, plays_on):
    phone = wait(asked(resources, "What should I know before my visit"), 2500)
    if cuts_in:
        phone.press("5")

    said = " ".join(e["text"] for e in of(wait(phone, 9000).session.take_trace(), "prompt_started"))

    assert ("parking" in said, "insurance" in said) == (plays_on, plays_on)


@pytest.mark.parametrize(
    ("faults", "leaked"),
    [("", []), ("keeps-buffered-keys", ["1"]), ("buffers-protected-input", ["5"])],
)
def test_a_protected_prompt_deletes_keys_pressed_before_and_during_it(resources, faults, leaked):
    phone = wait(asked(resources, "I would like to pay my bill", faults=faults), 900)
    phone.press("1")
    wait(phone, 2000).press("5")

    assert finals(wait(phone, 9000).session.take_trace())[1:] == leaked
    assert not phone.clears_ms


def test_a_key_pressed_while_it_thinks_barges_in_on_a_prompt_that_allows_it(resources):
    phone = wait(asked(resources, "What are your opening hours"), 900)
    phone.press("1")

    assert finals(wait(phone, 1000).session.take_trace()) == ["what are your opening hours", "1"]
    assert not phone.utterances()


def test_without_kill_on_barge_in_it_plays_on_and_then_answers_the_words(resources):
    phone = Phone(resources, kill_on_barge_in="false").run_until(1000)
    events = say(phone, "I would like to book an appointment").run_until(8000).session.take_trace()

    assert not phone.clears_ms
    assert "Monday" in of(events, "prompt_started")[1]["text"]


@pytest.mark.parametrize(
    ("text", "stops"), [("Okay", False), ("Yeah", False), ("Yes", False), (REQUEST, True)]
)
def test_under_the_continue_policy_only_more_than_a_backchannel_stops_it(resources, text, stops):
    phone = wait(say(Phone(resources, backchannel="continue").run_until(1500), text), 800)

    assert bool(phone.clears_ms) is stops


def test_one_word_is_acted_on_within_the_hard_timeout_though_it_gets_no_final_transcript(resources):
    phone = wait(asked(resources, "Please cancel my appointment"), 7500)
    phone.session.take_trace()

    events = wait(say(phone, "Yes"), 1500).session.take_trace()

    assert finals(events) == []
    assert [call["name"] for call in of(events, "tool_call")] == ["cancel_appointment"]
    assert of(events, "prompt_started")


def test_a_turn_that_goes_on_while_it_thinks_gets_one_reply_and_one_tool_call(resources):
    phone = wait(asked(resources, "My number is four one five"), 850)

    events = wait(say(phone, "two seven three"), 2000).session.take_trace()

    assert [call["arguments"] for call in of(events, "tool_call")] == [{"number": "415273"}]
    assert len(of(events, "prompt_started")) == 1


def test_the_chatty_agent_keeps_no_trace(resources):
    phone = Phone(resources, style="chatty").run_until(2000)

    assert phone.utterances()
    assert phone.session.take_trace() == []


def test_every_fault_has_a_line_in_the_docs_that_says_what_catches_it():
    listed = DOC.read_text("utf-8").partition(MARKER)[2]

    assert listed == table(), "Fix: run tests.support.fault_table"
    assert [fault for fault in Fault if f"`{fault}`" not in listed] == []


def test_every_fault_says_what_it_breaks():
    described = re.findall(r' = "([a-z-]+)"\n    """\S', inspect.getsource(Fault))

    assert described == list(Fault)
