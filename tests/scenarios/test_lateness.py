"""A late worker voids a call only where that could have changed its verdict or its measures."""

import pytest

from scenarios.record.recording import HungUp, RanDry, RanLate
from tests.support.staged import Staged, result

CUT_IN = {"do": "cut-in", "say": "Wait a moment"}


def stopping_after(stop_ms):
    """A prompt from 0, a line from 4,000 to 5,000 ms, and a reply from 7,000."""
    call = Staged("stop", CUT_IN).asked().agent(0, 4000 + stop_ms, cut=True)
    return call.caller(4000, 5000).agent(7000, 13_000)


@pytest.mark.parametrize(
    ("at_ms", "expected"),
    [(1500, "pass"), (4100, "error"), (6000, "error"), (10_000, "pass"), (16_000, "pass")],
)
def test_a_stall_voids_a_pass_only_during_the_stop_or_the_wait_for_the_reply(at_ms, expected):
    scoring = stopping_after(300).log(RanLate(at_ms, 120)).score()

    assert (result(scoring), scoring.stop_ms is None) == (expected, expected == "error")


@pytest.mark.parametrize(
    ("at_ms", "expected"), [(1500, "stopped-late"), (4500, "error"), (10_000, "stopped-late")]
)
def test_a_stall_voids_a_late_stop_no_more_readily_than_a_timely_one(at_ms, expected):
    assert result(stopping_after(1500).log(RanLate(at_ms, 120)).score()) == expected


@pytest.mark.parametrize(("at_ms", "expected"), [(1500, "error"), (10_000, "self-interrupted")])
def test_a_stall_voids_a_fault_that_it_may_have_set_off(at_ms, expected):
    call = Staged("completes", {"do": "listen"}).asked().agent(0, 3500, cut=True)

    assert result(call.log(RanLate(at_ms, 120)).score()) == expected


def test_no_stall_excuses_an_agent_that_talks_on_for_seconds():
    call = Staged("stop", CUT_IN).asked().agent(0, 12_000).caller(4000, 5000)

    assert result(call.log(RanLate(4100, 120)).score()) == "did-not-stop"


def test_a_stall_within_the_limit_voids_nothing():
    assert result(stopping_after(300).log(RanLate(4100, 45)).score()) == "pass"


def test_a_stall_that_left_a_hole_in_the_agents_audio_voids_the_call():
    call = stopping_after(300).hole(10_000, 140).log(RanDry(10_000, 10_140)).log(RanLate(9900, 240))

    assert result(call.score()) == "error"


def test_a_call_that_the_worker_hung_up_on_is_void():
    assert result(stopping_after(300).log(HungUp(19_000, "worker")).score()) == "error"
