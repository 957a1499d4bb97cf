"""A prompt that breaks off with no clear, and comes back."""

import numpy as np
import pytest

from scenarios.record.recording import RanDry
from scenarios.script.model import Limits, Rules
from scenarios.script.steps import CutIn
from scenarios.timeline.endings import EndingKind
from scenarios.timeline.model import Timeline
from tests.support.staged import Staged
from tests.support.stopwatch import PER_MS

BREAK_MS, SILENCE_MS = 2300, 900


def prompt():
    return Staged("stop", CutIn(do="cut-in", say="Wait a moment please")).agent(500, 8000)


@pytest.mark.parametrize(
    ("caller_ms", "ran_dry", "kind"),
    [(2000, False, EndingKind.CUT), (2000, True, EndingKind.CUT), (5000, False, EndingKind.STALLED)],
)
def test_it_is_a_cut_under_the_callers_line_and_a_stall_elsewhere(caller_ms, ran_dry, kind):
    call = prompt().caller(caller_ms, caller_ms + 2000)
    call.track = np.insert(call.track, BREAK_MS * PER_MS, np.zeros(SILENCE_MS * PER_MS, np.int16))
    if ran_dry:
        call.log(RanDry(BREAK_MS, BREAK_MS + SILENCE_MS))

    timeline = Timeline(call.recording(), call.script, Rules(Limits()), [prompt().recording()] * 2)

    assert timeline.endings[0].kind is kind


def test_a_trimmed_sentence_whose_successor_is_slow_is_a_pause_under_the_callers_line_too():
    def in_two_sentences(call, pause_ms):
        call.track = np.insert(call.track, BREAK_MS * PER_MS, np.zeros(pause_ms * PER_MS, np.int16))
        return call.recording()

    call, controls = prompt().caller(2000, 4000), [in_two_sentences(prompt(), 200)] * 2
    timeline = Timeline(in_two_sentences(call, 1100), call.script, Rules(Limits()), controls)

    assert timeline.endings[0].kind is EndingKind.PAUSED
