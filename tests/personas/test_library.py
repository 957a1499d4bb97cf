"""The built-in personas, read back. Run with -s to see each one's word error rate."""

from functools import cache

import numpy as np
import pytest

from orchestrator.plan.matrix.library import built_in, load_persona
from personas.lines import speak_line
from presets.g711 import decode_ulaw, encode_ulaw
from tests.support.recogniser import transcribe, word_error_rate

MAX_WORD_ERRORS = 0.1
FIGURES = {
    "I paid $42.50": "I paid forty two dollars and fifty cents",
    "Make it 3:15 on March 21": "Make it three fifteen on March twenty first",
    "My code is 0794": "My code is zero seven nine four",
}


def library_lines():
    scenarios = built_in("scenario")
    return [line for name in ("hesitation", "interrupt") for line in scenarios[name]["lines"].values()]


@cache
def on_the_wire(name):
    persona = load_persona(name)
    lines = [speak_line(persona, text, take=0, rate_hz=8000) for text in [*library_lines(), *FIGURES]]
    packed = np.concatenate([np.pad(line, 1600) for line in lines])
    return decode_ulaw(encode_ulaw(np.round(packed * 32768).astype(np.int16))) / 32768


def word_errors(name, *, rate_hz):
    heard = transcribe(on_the_wire(name), rate_hz)
    rate = word_error_rate(" ".join([*library_lines(), *FIGURES.values()]), heard)
    print(f"\n{name} at {rate_hz} Hz: {rate:.1%} word errors: {heard}")
    return rate


@pytest.mark.parametrize("name", built_in("persona"))
def test_a_recogniser_reads_the_persona_back_through_mu_law(name):
    assert word_errors(name, rate_hz=8000) < MAX_WORD_ERRORS


def test_speech_at_8_khz_that_is_taken_for_16_khz_is_not_read_back():
    assert word_errors("calm", rate_hz=16000) > MAX_WORD_ERRORS


def test_no_two_personas_sound_alike_or_cut_in_together():
    personas = [load_persona(name) for name in built_in("persona")]

    assert len(personas) >= 8
    assert len({(p.voice, p.rate, p.pitch_semitones) for p in personas}) == len(personas)
    assert len({p.cut_in_ms for p in personas}) == len(personas)
