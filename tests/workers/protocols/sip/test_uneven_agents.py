"""Agents whose RTP stalls, comes in bursts, jitters or drifts, on virtual time."""

from functools import cache
from random import Random

import pytest

from scenarios.scoring import score
from scenarios.script.model import CONTROL, Limits, Rules
from tests.support.conformance import cut_in_script, stopwatch_call
from tests.support.scripts import DIALOGUE, PERSONA, script_of
from tests.support.sip import rtp
from tests.support.staged import result
from tests.support.stopwatch import utterance
from tests.support.wires.mrcp import MrcpWire
from tests.support.wires.sip import SipWire

WIRES = {"sip": SipWire(), "mrcp": MrcpWire()}
RULES = Rules(Limits(max_call_s=16))
CUT_IN_MS, STOP_MS = 2500, 300
SPEECH = {"greeting": utterance((1200, 300, 5500)), "replies": (utterance((600,), seed=1),)}


class Uneven:
    """`when(sent_ms)` gives the time at which a packet arrives, or None if it is lost.

    One that `fills` sends silence when it has nothing to say.
    """

    def __init__(self, agent, when, fills):
        self._agent, self._when, self._fills = agent, when, fills
        self._sequence = 0

    def __getattr__(self, name):
        return getattr(self._agent, name)

    def receive(self, message):
        answers, now_ms = self._agent.receive(message), self._agent.now_ms
        payloads = [each[12:] for each in answers if isinstance(each, bytes)]
        if self._fills and isinstance(message, bytes):
            payloads = [b"".join(payloads).ljust(160, b"\xff")]
        answers = [each for each in answers if isinstance(each, str)]
        for payload in payloads:
            self._sequence += 1
            if (at_ms := self._when(now_ms)) is not None:
                answers.append((at_ms - now_ms, rtp(self._sequence, now_ms * 8, payload)))
        return answers


def stall(from_ms, length_ms, speed=1000):
    """Then it catches up, at this many times the pace of speech."""
    return lambda ms: max(ms, from_ms + length_ms + (ms - from_ms) / speed) if ms >= from_ms else ms


def loss(from_ms, length_ms):
    return lambda ms: None if from_ms <= ms < from_ms + length_ms else ms


@cache
def control(wire):
    return stopwatch_call(WIRES[wire], CONTROL.script(PERSONA, DIALOGUE, None), RULES, **SPEECH).recording()


def scoring_of(wire, when, *, fills=False, script=None, **times):
    script = script or cut_in_script(CUT_IN_MS)
    times = SPEECH | {"stop_ms": STOP_MS} | times
    call = stopwatch_call(WIRES[wire], script, RULES, wrap=lambda agent: Uneven(agent, when, fills), **times)
    return score(call.recording(), script, RULES, [control(wire)] * 2)


def jitter(most_ms):
    return lambda ms: ms + Random(ms).uniform(0, most_ms)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    "when",
    [stall(800, 900), stall(2560, 100), loss(800, 700), jitter(60), lambda ms: ms * 1.002],
    ids=["an earlier stall", "a stall just before", "an earlier loss", "jitter", "a slow clock"],
)
def test_a_stop_that_can_be_heard_is_measured_within_20_ms(wire, when):
    scoring = scoring_of(wire, when, fills=wire == "sip")

    assert result(scoring) == "pass", scoring.reason
    assert scoring.stop_ms == pytest.approx(STOP_MS, abs=20)


@pytest.mark.parametrize(("wire", "fills"), [("sip", True), ("mrcp", False)])
@pytest.mark.parametrize(
    "when",
    [stall(2740, 900), stall(2800, 100), stall(2800, 700, speed=2), stall(2560, 2000), loss(2740, 700)],
    ids=["a stall", "of its last packet", "that is slowly made up", "that outlasts the line", "a loss"],
)
def test_a_stop_that_falls_in_missing_audio_is_neither_timed_nor_held_against_the_agent(wire, fills, when):
    scoring = scoring_of(wire, when, fills=fills)

    assert (result(scoring), scoring.stop_ms) == ("inconclusive", None)
    if fills:  # With nothing sent after it, a loss cannot be known until the reply.
        assert any("RTP was late or lost" in verdict.reason for verdict in scoring.verdicts)


@pytest.mark.parametrize("wire", WIRES)
def test_the_caller_tries_again_after_a_stall_and_times_that_stop(wire):
    scoring = scoring_of(wire, stall(2740, 900), replies=(utterance((6000,), seed=1),))

    assert (result(scoring), scoring.stop_ms) == ("pass", pytest.approx(STOP_MS, abs=20))


def test_an_agent_that_talks_on_fails_through_a_stall():
    assert result(scoring_of("sip", stall(2560, 900), stop_ms=None)) == "did-not-stop"


@pytest.mark.parametrize(
    "when",
    [stall(800, 900), lambda ms: ms + 900 * (ms > 800), lambda ms: ms if ms < 600 else -(-ms // 100) * 100],
    ids=["a stall", "one that is never made up", "endless bursts"],
)
def test_late_audio_is_no_self_interruption_even_in_words_that_no_control_call_has(when):
    greeting, script = utterance((5000,), seed=9), script_of("silent-caller")

    assert scoring_of("sip", when, fills=True, script=script, greeting=greeting).outcome != "fail"


@pytest.mark.parametrize("answered_before", [False, True])
def test_one_way_audio_is_raised_only_if_the_agent_reacted_to_nothing(answered_before):
    steps = [{"do": "take-turn", "say": "Hello"}] * answered_before + [{"do": "cut-in", "say": "Wait please"}]
    script, deaf = script_of("interrupt", steps=steps), {"stop_ms": None, "endpointing_ms": None}
    times = {"greeting": utterance((500,)), "stop_ms": None} if answered_before else deaf
    scoring = score(stopwatch_call(WIRES["sip"], script, RULES, **times).recording(), script, RULES)

    assert result(scoring) == "did-not-stop"
    assert ("one-way audio" in scoring.reason) is not answered_before
