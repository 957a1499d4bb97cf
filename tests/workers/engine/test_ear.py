import numpy as np
import pytest

from scenarios.timeline.sounds import amplitude, find_sounds
from tests.support import nonspeech
from tests.support.nonspeech import PER_MS, RATE_HZ, at_level, phone_track, silence
from tests.support.overhear import overhear
from tests.support.spoken import cut_in_a_vowel, spoken


def played(source, length_ms, level_dbfs):
    return at_level(source(np.random.default_rng(3), round(length_ms * PER_MS)), level_dbfs)


def hiss(rng, length):
    return rng.normal(size=length)


@pytest.mark.parametrize(("ahead_ms", "known_by_ms"), [(0, 1200), (2000, 1020)])
def test_speech_is_soon_known_and_its_start_is_backdated(ahead_ms, known_by_ms):
    for ear in overhear(phone_track(silence(1000), spoken()), ahead_ms=ahead_ms):
        if ear.quiet_ms == 0:
            break
        assert ear.unsure == (ear.now_ms > 1000)

    assert ear.now_ms <= known_by_ms
    assert ear.utterance_start_ms == pytest.approx(1000, abs=1)
    assert not ear.unsure


def test_speech_after_a_pause_is_taken_up_at_once():
    again_ms = 400 + len(spoken()) / PER_MS
    track = phone_track(spoken(), silence(400), spoken())

    ear = next(ear for ear in overhear(track) if ear.now_ms >= again_ms + 30)

    assert ear.sound_start_ms == pytest.approx(again_ms, abs=10)
    assert ear.utterance_start_ms < 10


def test_its_sounds_are_those_that_scoring_finds():
    track = phone_track(
        silence(333), spoken(), silence(2000), spoken("Okay"), silence(400), spoken(), silence(900)
    )

    *_, ear = overhear(track)

    assert ear.sounds() == find_sounds(track, RATE_HZ, -45)


@pytest.mark.parametrize("source", [*nonspeech.SIGNALS, nonspeech.plucked, nonspeech.chords])
def test_other_sounds_are_never_taken_for_speech(source):
    track = phone_track(silence(500), played(source, 4000, -20), silence(500))

    assert not any(ear.sounds_since(0) for ear in overhear(track))


@pytest.mark.parametrize("source", [nonspeech.typing, nonspeech.ringing, nonspeech.plucked])
def test_what_runs_into_and_out_of_speech_is_left_out(source):
    other = played(source, 3000, -26)

    *_, ear = overhear(phone_track(other, spoken(), other))

    assert ear.utterance_start_ms == pytest.approx(3000, abs=50)
    assert ear.loud_until_ms == pytest.approx(3000 + len(spoken()) / PER_MS, abs=50)


@pytest.mark.parametrize(("start_ms", "background"), [(2000, 0), (400, 0), (0, amplitude(-40))])
def test_a_cut_is_heard_over_a_background(start_ms, background):
    cut = cut_in_a_vowel(spoken(), 900)
    said = np.r_[silence(start_ms), cut, silence(3000)]

    *_, ear = overhear(phone_track(said, bed=played(hiss, len(said) / PER_MS, -40)), background=background)

    assert ear.utterance_start_ms == pytest.approx(start_ms, abs=50)
    assert ear.loud_until_ms == pytest.approx(start_ms + len(cut) / PER_MS, abs=20)
    assert ear.sounds().background == pytest.approx(amplitude(-40), rel=0.2)


def test_with_a_level_set_a_tone_is_speech_at_once():
    track = phone_track(silence(100), played(nonspeech.ringing, 500, -20))

    assert next(ear.now_ms for ear in overhear(track, audible_dbfs=-45) if ear.quiet_ms == 0) == 120
