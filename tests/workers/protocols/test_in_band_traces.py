"""A protocol tells only part of a trace. The checks judge that part, and do not guess the rest."""

import pytest

from tests.support.bench import Case
from tests.support.conformance import reference_scoring
from tests.support.staged import result
from tests.support.wires.frameworks import PipecatWire, RealtimeWire
from tests.support.wires.hosted import WIRES


def in_band(wire_class):
    class Unposted(wire_class.session_class):
        def take_trace(self):
            return []

    return type("InBand", (wire_class,), {"session_class": Unposted})()


PIPECAT, REALTIME = in_band(PipecatWire), in_band(RealtimeWire)
HOSTED = [in_band(type(wire)) for wire in WIRES]


@pytest.mark.parametrize(
    ("wire", "case", "expected"),
    [
        (PIPECAT, Case("split-utterance", "resets-at-prompt-end"), "words-lost"),
        (PIPECAT, Case("said-so-far"), "inconclusive"),
        *((wire, Case("interrupt", "drops-first-word"), "words-lost") for wire in HOSTED),
    ],
)
def test_what_is_told_is_judged_and_nothing_else(wire, case, expected):
    scoring = reference_scoring(wire, case, controls=False)

    assert result(scoring) == expected, scoring.reason


@pytest.mark.parametrize("wire", [PIPECAT, REALTIME])
def test_a_word_that_gets_no_final_transcript_is_not_held_against_a_fault_free_agent(wire):
    scoring = reference_scoring(wire, Case("single-word"), controls=False)

    assert result(scoring) in ("pass", "inconclusive"), scoring.reason
