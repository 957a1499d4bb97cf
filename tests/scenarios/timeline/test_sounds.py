import numpy as np
import pytest
import soxr

from presets.noises.scenes import scene
from scenarios.timeline.sounds import Sounds, Span, amplitude, find_sounds
from tests.support import nonspeech
from tests.support.nonspeech import PER_MS, RATE_HZ, at_level, phone_track, silence
from tests.support.spoken import cut_in_a_vowel, spoken

SPEECH = {
    "a sentence": spoken,
    "a lone word": lambda: spoken("Yes.", "en_US-john-medium"),
    "cut early": lambda: spoken()[: 300 * PER_MS],
    "a scrap after a pause": lambda: np.r_[spoken(), silence(500), spoken("Okay")[: 40 * PER_MS]],
    "quiet": lambda: at_level(spoken(), -35),
    "ducked": lambda: np.r_[spoken(), 0.16 * spoken()],
    "clipped": lambda: 16 * spoken(),
    "badly resampled": lambda: spoken()[::4].repeat(4),
    "half speed": lambda: soxr.resample(spoken(), 1, 2),
    "double speed": lambda: soxr.resample(spoken(), 2, 1),
}


def played(source, length_ms, level_dbfs):
    return at_level(source(np.random.default_rng(3), length_ms * PER_MS), level_dbfs)


def bed(name, length, level_dbfs):
    loop = scene(name, np.random.default_rng(0), RATE_HZ, lambda voice, text: spoken(text, voice))
    return at_level(np.resize(loop, length), level_dbfs)


@pytest.mark.parametrize("kind", SPEECH)
def test_speech_by_itself_has_the_edges_that_level_gives(kind):
    track = phone_track(silence(500), SPEECH[kind](), silence(1500))

    found = find_sounds(track, RATE_HZ)

    assert found.speech
    assert found == find_sounds(track, RATE_HZ, -45)


@pytest.mark.parametrize("rate_hz", [16_000, 24_000, 48_000])
def test_any_rate_is_heard(rate_hz):
    narrow = phone_track(silence(500), spoken(), silence(1500), played(nonspeech.beeps, 1000, -20))

    found = find_sounds(soxr.resample(narrow, RATE_HZ, rate_hz), rate_hz)

    assert found.speech[0].start_ms == pytest.approx(500, abs=10)
    assert found.speech[-1].end_ms == pytest.approx(500 + len(spoken()) / PER_MS, abs=20)
    assert found.other


@pytest.mark.parametrize("level_dbfs", [-34, -18])
@pytest.mark.parametrize("source", nonspeech.SIGNALS + nonspeech.MUSIC)
def test_other_sounds_are_no_speech(source, level_dbfs):
    found = find_sounds(phone_track(silence(500), played(source, 4000, level_dbfs), silence(2000)), RATE_HZ)

    assert found.speech == ()
    assert found.other[0].start_ms == pytest.approx(500, abs=30)


@pytest.mark.parametrize("source", [nonspeech.typing, nonspeech.beeps, nonspeech.dtmf, nonspeech.plucked])
def test_what_runs_into_and_out_of_speech_does_not_move_its_edges(source):
    other = played(source, 1540, -26)  # The last key's tone is whole.
    alone = find_sounds(phone_track(0 * other, spoken(), silence(100)), RATE_HZ, -45).speech

    speech = find_sounds(phone_track(other, spoken(), other, silence(2000)), RATE_HZ).speech

    assert speech[0].start_ms == pytest.approx(alone[0].start_ms, abs=30)
    assert speech[-1].end_ms == pytest.approx(alone[-1].end_ms, abs=30)


@pytest.mark.parametrize("name", ["cafe", "street", "ventilation"])
def test_a_bed_is_background_with_no_speech_at_all(name):
    found = find_sounds(phone_track(silence(800), bed(name, 10 * RATE_HZ, -40)), RATE_HZ)

    assert found.speech == ()
    assert found.background == pytest.approx(amplitude(-40), rel=0.25)


@pytest.mark.parametrize("level_dbfs", [-34, -40, -50])
@pytest.mark.parametrize("name", ["cafe", "street"])
def test_a_dropout_and_a_cut_are_placed_over_a_bed(name, level_dbfs):
    first, whole = (cut_in_a_vowel(spoken(), after_ms) for after_ms in (200, 900))
    said = np.r_[silence(1500), first, silence(200), whole[len(first) :], silence(3000)]

    speech = find_sounds(phone_track(said, bed=bed(name, len(said), level_dbfs)), RATE_HZ).speech

    assert speech[0].end_ms == pytest.approx(1500 + len(first) / PER_MS, abs=20)
    assert speech[-1].end_ms == pytest.approx(1700 + len(whole) / PER_MS, abs=20)


def test_with_a_level_set_whatever_is_louder_is_speech():
    tone = np.resize(np.array([1000, -1000], np.int16), 500 * PER_MS)
    track = np.r_[tone // 4, tone, tone // 4]

    assert find_sounds(track, RATE_HZ, -36) == Sounds((Span(500, 1000),))
    assert find_sounds(track, RATE_HZ).speech == ()


@pytest.mark.parametrize("length", [0, 1, 80, 400, 8000])
@pytest.mark.parametrize("value", [0, -32768])
def test_a_track_that_is_tiny_or_flat_holds_no_speech(length, value):
    assert find_sounds(np.full(length, value, np.int16), RATE_HZ).speech == ()
