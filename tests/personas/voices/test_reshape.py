import numpy as np
import pytest

from personas.lines import speak_line
from personas.model import Persona
from personas.voices.reshape import reshape


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize(("rate", "semitones"), [(0.5, 4), (2, -4), (1, 2), (1.25, 0)])
def test_pace_and_pitch_change_apart_from_each_other(rate_hz, rate, semitones):
    tone = np.float32(np.sin(2 * np.pi * 130 * np.arange(2 * rate_hz) / rate_hz))

    out = reshape(tone, rate_hz, rate=rate, pitch_semitones=semitones)

    assert len(out) == pytest.approx(len(tone) / rate, abs=2)
    peak_hz = np.abs(np.fft.rfft(out, 10 * rate_hz)).argmax() / 10
    assert peak_hz == pytest.approx(130 * 2 ** (semitones / 12), rel=0.005)
    assert out.std() == pytest.approx(tone.std(), rel=0.03)


def pitch_hz(line):
    frames = [frame for frame in np.split(line, range(400, len(line), 400))[:-1] if frame.std() > line.std()]
    return 8000 / np.median([25 + np.correlate(f, f, "full")[399 + 25 : 399 + 110].argmax() for f in frames])


def test_a_piper_voice_changes_pitch_and_keeps_its_pace():
    low, high = (
        speak_line(
            Persona(name="p", pitch_semitones=s), "I am calling about my morning", take=0, rate_hz=8000
        )
        for s in (-2, 2)
    )

    assert 12 * np.log2(pitch_hz(high) / pitch_hz(low)) == pytest.approx(4, abs=1.2)
    assert len(high) == pytest.approx(len(low), rel=0.12)
