"""Every protocol is held to the same measures and verdicts, on virtual time."""

import pytest

from orchestrator.plan.protocols import PROTOCOLS
from scenarios.script.model import Limits, Rules
from tests.support.bench import Case
from tests.support.conformance import (
    CUT_IN,
    cut_in_script,
    reference_scoring,
    stopwatch_call,
    stopwatch_scoring,
)
from tests.support.scripts import script_of
from tests.support.staged import result
from tests.support.wires.base import all_wires
from workers.realtime.connections.registry import CONNECT

WIRES = all_wires()
RULES = Rules(Limits())
KEY = {"name": "key", "check": "stop", "steps": [{"do": "cut-in", "press": "1"}]}


def over(*, needs=(), variants=True, stopwatch=False):
    wires = [
        wire
        for wire in WIRES
        if wire.shows >= set(needs)
        and (variants or not wire.is_variant)
        and (wire.stopwatch_class or not stopwatch)
    ]
    return pytest.mark.parametrize("wire", wires, ids=lambda wire: wire.name)


def test_every_audio_protocol_can_be_dialled_and_is_in_this_suite():
    assert {wire.protocol for wire in WIRES} == set(CONNECT) == set(PROTOCOLS) - {"text"}


@over(stopwatch=True)
def test_known_stop_times_are_measured_within_10_ms(wire):
    for cut_in_ms, stop_ms, ahead_ms in ((503, 147, 40), (811, 612, 5000)):
        script, flushes = cut_in_script(cut_in_ms), "clear" in wire.shows
        times = {"stop_ms": stop_ms, "ahead_ms": ahead_ms} if flushes else {"stop_ms": stop_ms}
        recording = stopwatch_call(wire, script, RULES, **times).recording()

        assert stopwatch_scoring(wire, recording, script, RULES).stop_ms == pytest.approx(stop_ms, abs=10)


@over(needs=["keys"], variants=False, stopwatch=True)
def test_a_key_reaches_the_agent_and_stops_it(wire):
    script = script_of("interrupt", steps=KEY["steps"])
    recording = stopwatch_call(wire, script, RULES, stop_ms=300).recording()

    assert result(stopwatch_scoring(wire, recording, script, RULES)) == "pass"


def cheaply(wire, fault):
    return result(reference_scoring(wire, Case("", fault), CUT_IN, controls=False, understands="false"))


@over()
def test_the_fault_free_agent_passes(wire):
    assert cheaply(wire, None) == "pass"


@over(variants=False)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("slow-detector", "stopped-late"), ("never-stops", "did-not-stop")],
)
def test_a_planted_fault_gets_the_same_verdict(wire, fault, kind):
    assert cheaply(wire, fault) == wire.own_kinds.get(fault, kind)


@over(needs=["clear"], variants=False)
def test_an_agent_that_leaves_its_audio_in_our_buffer_did_not_stop(wire):
    assert cheaply(wire, "no-flush") == "did-not-stop"


@over(needs=["words"], variants=False)
def test_a_fault_that_only_the_agents_own_account_shows_gets_the_same_verdict(wire):
    scoring = reference_scoring(wire, Case("interrupt", "drops-first-word"), controls=False)

    assert result(scoring) == "words-lost", scoring.reason
