from importlib.resources import files

import numpy as np
import pytest
from ruamel.yaml import YAML

from personas.lines import LONGEST_GAP_MS, line_key, speak_line, trim
from personas.model import Persona
from personas.voices.base import VoiceError


def burst(ms):
    return np.tile(np.float32([0.2, -0.2]), 4 * ms)


def hush(ms):
    return burst(ms) / 1000


def test_trimming_keeps_the_speech_to_the_sample():
    speech = np.concatenate([burst(200), hush(100), burst(300)])

    assert np.array_equal(trim(np.concatenate([hush(130), speech, hush(400)]), 8000), speech)


def test_a_long_rest_inside_a_line_is_shortened_and_no_speech_is_lost():
    line = trim(np.concatenate([burst(200), hush(1500), burst(300), hush(600), burst(100)]), 8000)

    assert np.count_nonzero(np.abs(line) > 0.1) == 600 * 8
    assert len(line) / 8 == pytest.approx(600 + 2 * LONGEST_GAP_MS, abs=25)


@pytest.mark.parametrize("level_dbfs", [-50, -20, -10])
def test_a_line_has_its_level_without_clipping_or_a_pause(level_dbfs):
    line = speak_line(
        Persona(name="p", level_dbfs=level_dbfs), "Stop, I have a question.", take=0, rate_hz=8000
    )

    assert 10 * np.log10(np.mean(line**2)) == pytest.approx(level_dbfs, abs=0.05)
    assert np.abs(line).max() < 0.98
    loud = np.flatnonzero(np.abs(line) > 10 ** ((level_dbfs - 25) / 20))
    assert (loud[0], loud[-1]) == (0, len(line) - 1)
    assert np.diff(loud).max() < 200 * 8


def test_impatient_says_a_line_sooner_than_calm():
    calm, impatient = (
        Persona.model_validate(YAML().load(files("personas").joinpath(f"library/{name}.yaml").read_bytes()))
        for name in ("calm", "impatient")
    )
    text = "I would like to move my booking."

    assert len(speak_line(impatient, text, take=0, rate_hz=8000)) < len(
        speak_line(calm, text, take=0, rate_hz=8000)
    )


def test_a_figure_sounds_the_same_as_its_words():
    figure, words = (speak_line(Persona(name="p"), t, take=0, rate_hz=8000) for t in ("$2", "two dollars"))

    assert np.array_equal(figure, words)


def test_what_planning_would_refuse_is_never_spoken():
    with pytest.raises(VoiceError, match=r"either of two dates\. Fix: write it in words"):
        speak_line(Persona(name="p"), "01/02/2026", take=0, rate_hz=8000)


def test_a_lines_key_changes_with_its_sound_and_not_with_the_disposition():
    def key(text="Yes", take=0, **fields):
        return line_key(Persona(name="p", **fields), text, take)

    voices = [{"piper": "en_GB-cori-high"}, {"recordings": "a"}, {"recordings": "a", "speaker": "al"}]
    keys = [key(), key("No"), key(take=1), key(rate=1.1), key(pitch_semitones=1), key(level_dbfs=-30)]
    keys += [key(voice=voice) for voice in voices]

    assert len(set(keys)) == len(keys)
    assert key(cut_in_ms=300, pause_ms=100, patience_ms=900) == key()
