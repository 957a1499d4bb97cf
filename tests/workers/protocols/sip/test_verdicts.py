"""The planted faults whose verdict over WebSocket rests on a `clear`, which RTP does not have."""

import pytest

from tests.support.bench import Case
from tests.support.conformance import reference_scoring
from tests.support.staged import result
from tests.support.wires.sip import WIRES


@pytest.mark.parametrize(
    ("fault", "kind"), [("cancelled-audio-returns", "talked-over-again"), ("no-flush", "did-not-stop")]
)
def test_the_audio_alone_gives_the_same_verdict(fault, kind):
    assert result(reference_scoring(WIRES[0], Case("interrupt", fault))) == kind
