import numpy as np
import pytest
import soundfile
import soxr

from personas.lines import speak_line, trim
from personas.model import Persona, missing_words
from personas.voices.base import VoiceError
from personas.words.recorded import Catalogue
from tests.support.mixtures import PERSONAS, RATE_HZ, SHARED_AUDIO, digits, if_recorded


def recorded(**voice):
    return Persona(name="p", voice={"recordings": "folder", **voice})


def tone(hz, level=0.1):
    return np.float32(level * np.sin(2 * np.pi * hz * np.arange(2400) / 8000))


@pytest.mark.parametrize(
    ("stems", "text", "chosen"),
    [
        (["hold", "on", "Hold_on"], "Hold on!", ["Hold_on"]),
        (["mm-hm", "thats right"], "Mm hm, that's right.", ["mm-hm", "thats right"]),
        (["seven", "0"], "70 zero 7", ["seven", "0", "0", "seven"]),
        (["a b", "a", "b c"], "a b c", ["a", "b c"]),
        (["7_al_0", "7_al_1"], "77", ["7_al_0", "7_al_1"]),
        (["1_al_0", "1_bo_0", "2_bo_0"], "1 2", ["1_bo_0", "2_bo_0"]),
        (["हाँ", "ही"], "हाँ", ["हाँ"]),
    ],
)
def test_a_line_is_made_of_the_fewest_files_of_one_speaker(stems, text, chosen):
    assert Catalogue(stems, None).missing(text) == []
    assert Catalogue(stems, None).stems(text, 0) == chosen


def test_takes_go_round_one_speakers_recordings():
    catalogue = Catalogue(["7_bo_0", "7_al_1", "7_al_0"], None)

    assert [catalogue.stems("7", take) for take in range(3)] == [["7_al_0"], ["7_al_1"], ["7_al_0"]]


def test_missing_words_are_those_of_one_speaker():
    stems = ["1_al_0", "2_bo_0", "4_bo_0", "5_bo_0"]

    assert missing_words(recorded(), stems, "1 2 4 please please") == ["1", "please"]
    assert missing_words(recorded(speaker="Al"), stems, "1 2") == ["2"]
    assert missing_words(recorded(), stems, "$4.5") == ["$4.5"]
    assert missing_words(Persona(name="p"), stems, "please") == []


def test_words_are_joined_in_order_and_at_one_level():
    audio = {"low": tone(300, 0.01), "high": tone(900, 0.5)}

    line = speak_line(recorded(), "high low", take=0, rate_hz=8000, clips=lambda *_: audio)

    first, last = line[:2000], line[-2000:]
    assert [np.abs(np.fft.rfft(part)).argmax() * 4 for part in (first, last)] == [900, 300]
    assert first.std() == pytest.approx(last.std(), rel=0.02)


@pytest.mark.parametrize(
    ("voice", "text", "error"),
    [
        ({}, "yes thank you", "lack 'thank', 'you'"),
        ({"speaker": "cy"}, "yes", "speaker 'cy'. Fix: choose one of al"),
        ({}, "no", "'no_al_0' is silent"),
        ({}, "...", "nothing to say"),
    ],
)
def test_a_line_that_cannot_be_made_says_why(voice, text, error):
    audio = {"yes_al_0": tone(300), "no_al_0": tone(300, 0)}

    with pytest.raises(VoiceError, match=error):
        speak_line(recorded(**voice), text, take=0, rate_hz=8000, clips=lambda *_: audio)


@pytest.mark.parametrize("speaker", [*PERSONAS, *if_recorded("jackson", "nicolas", "theo")])
def test_spoken_digits_are_the_chosen_speakers_and_in_order(speaker):
    files = {f"{n}_{name}_0": (said, RATE_HZ) for name in PERSONAS for n, said in enumerate(digits(name))}
    files |= {file.stem: soundfile.read(file, dtype="float32") for file in SHARED_AUDIO.glob("digits/*.wav")}

    def clips(_, rate_hz):
        return {stem: soxr.resample(samples, own_hz, rate_hz) for stem, (samples, own_hz) in files.items()}

    line = speak_line(recorded(speaker=speaker), "Seven, 09", take=0, rate_hz=8000, clips=clips)

    starts = []
    for digit in "709":
        word = trim(clips("", 8000)[f"{digit}_{speaker}_0"], 8000)
        middle = word[len(word) // 3 : len(word) // 2]
        energy = np.correlate(line**2, np.ones(len(middle)))
        starts.append(start := (np.correlate(line, middle) / np.sqrt(energy + 1e-9)).argmax())
        assert np.corrcoef(line[start : start + len(middle)], middle)[0, 1] > 0.99
    assert starts == sorted(starts)
