"""What the path and the caller's disposition do to the measures."""

from functools import partial

import numpy as np
import pytest
from scipy.signal import chirp, correlate, hilbert

from presets.catalog import CODECS
from presets.path import Speech, Stems, Transport, lag_samples
from scenarios.record.recording import BrokeOff, Said
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from scenarios.verdict import FailureKind
from tests.support.scripts import PERSONA, judge, script_of
from tests.support.stopwatch import Stopwatch
from tests.support.virtual import place

ONCE = [{"do": "cut-in", "say": "Actually I need to change it"}]
LINE_MS = 60 * len(ONCE[0]["say"])
IMPATIENT = PERSONA.model_copy(update={"patience_ms": 900})


def over(**link):
    transport = Transport(**link)
    return {"transport": transport, "lag_samples": lag_samples(transport, 8000)}


def events(recording, kind):
    return [event for event in recording.events if isinstance(event, kind)]


@pytest.mark.parametrize("codec", [*CODECS, "opus+amr-nb+g722"])
def test_a_codecs_own_delay_moves_neither_the_cue_nor_the_stop_time(codec):
    # Speech codecs blur an edge by a few ms, so the true onset is found by correlation with a sweep.
    script, agent, rules = script_of("interrupt", steps=ONCE), Stopwatch(), Rules(Limits())
    sweep = 0.14 * chirp(np.arange(8000) / 8000, 300, 1, 1500).astype(np.float32)
    stems = Stems(8000, {ONCE[0]["say"]: Speech(sweep, len(sweep))}, **over(codec=codec))

    recording = place(agent, script, rules, stems)

    onset_ms = np.abs(hilbert(correlate(recording.caller, sweep, "valid"))).argmax() / 8
    assert events(recording, Said)[0].start_ms == 1000 == pytest.approx(onset_ms, abs=1)
    assert score(recording, script, rules).stop_ms == pytest.approx(agent.stops_ms[0] - onset_ms, abs=1)


def test_a_delay_that_the_preset_asks_for_stays_in_the_measures():
    scoring, _ = judge(Stopwatch, script_of("interrupt", steps=ONCE), path=over(delay_ms=120))

    assert (scoring.stop_ms, scoring.reply_ms) == pytest.approx((300 + 120, 700 + 120), abs=1)


def test_a_caller_talked_over_for_too_long_starts_again_and_the_stop_is_timed_from_the_first_try():
    script = script_of("interrupt", persona=IMPATIENT, steps=ONCE)

    scoring, recording = judge(partial(Stopwatch, stop_ms=1400), script)

    assert events(recording, BrokeOff) == [BrokeOff(1900, 2100)]
    assert events(recording, Said)[0].end_ms == 2100 + LINE_MS
    assert not recording.caller[1915 * 8 : 2100 * 8].any()
    assert np.array_equal(recording.caller[1000 * 8 : 1900 * 8], recording.caller[2100 * 8 : 3000 * 8])
    assert (scoring.failure_kind, scoring.stop_ms) == (FailureKind.STOPPED_LATE, pytest.approx(1400, abs=1))


def test_the_same_caller_starts_again_when_cut_off_mid_sentence():
    deaf = partial(Stopwatch, stop_ms=None, endpointing_ms=300)

    scoring, recording = judge(deaf, script_of("hesitation", persona=IMPATIENT))

    assert len(events(recording, BrokeOff)) == 1
    assert scoring.failure_kind is FailureKind.CUT_OFF_CALLER


@pytest.mark.parametrize(("stop_ms", "bargein"), [(700, True), (None, False)])
def test_nobody_starts_again_for_an_agent_that_does_as_it_should(stop_ms, bargein):
    script = script_of("interrupt", persona=IMPATIENT, steps=ONCE)

    _, recording = judge(partial(Stopwatch, stop_ms=stop_ms), script, bargein=bargein)

    assert not events(recording, BrokeOff)


def test_a_stop_made_before_the_voice_arrives_is_not_credited_to_the_caller():
    # The bang reaches the agent at 900 ms and stops it at 1,200. The line, begun at 1,000, arrives at 1,500.
    bang = np.zeros(60 * 8000, np.float32)
    bang[400 * 8 : 500 * 8] = 0.2

    scoring, _ = judge(
        Stopwatch, script_of("interrupt", steps=ONCE), path={"noise": bang, **over(delay_ms=500)}
    )

    assert scoring.failure_kind is FailureKind.SELF_INTERRUPTED
    assert next(verdict for verdict in scoring.verdicts if verdict.check == "stop").outcome == "inconclusive"
