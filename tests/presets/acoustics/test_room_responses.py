import numpy as np
import pytest

from presets.acoustics import render
from presets.acoustics.rooms import measured_rt60_s
from presets.catalog import DEVICES, ROOMS
from presets.model import Conditions
from tests.support.acoustics import level_db, remembered

RATES = [8000, 16000]
IMPULSE = np.ones(1, np.float32)


def t30_s(response, rate_hz):
    """As ISO 3382 has it: a line fitted to the backward-integrated energy from -5 to -35 dB."""
    energy = np.cumsum(response[::-1].astype(float) ** 2)[::-1]
    decay_db = 10 * np.log10(energy / energy[0] + 1e-30)
    fitted = np.flatnonzero((decay_db <= -5) & (decay_db >= -35))
    return -60 / np.polyfit(fitted / rate_hz, decay_db[fitted], 1)[0]


def heard(effect, rate_hz, clips=None, **fields):
    return effect(IMPULSE, Conditions(name="test", **fields), rate_hz, remembered, clips)


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("rt60_s", [None, 0.2, 0.75, 2])
@pytest.mark.parametrize("room", ROOMS)
def test_a_room_starts_with_its_direct_sound_and_decays_as_asked(room, rt60_s, rate_hz):
    response = heard(render.at_microphone, rate_hz, room=room, rt60_s=rt60_s)

    assert t30_s(response, rate_hz) == pytest.approx(rt60_s or ROOMS[room].rt60_s, rel=0.1)
    assert response[0] == pytest.approx(1)
    assert np.abs(response).argmax() == 0


@pytest.mark.parametrize("device", DEVICES)
def test_a_microphone_leaves_the_decay_as_asked(device):
    response = heard(render.at_microphone, 8000, room="kitchen", rt60_s=0.2, device=device)
    assert t30_s(response, 8000) == pytest.approx(0.2, rel=0.1)


def test_a_decay_with_no_room_named_is_the_offices():
    unnamed, office = (heard(render.at_microphone, 8000, room=r, rt60_s=0.9) for r in ("none", "office"))
    assert np.array_equal(unnamed, office)


def test_no_room_and_no_device_leave_the_sound_alone():
    assert np.array_equal(heard(render.at_microphone, 8000), IMPULSE)


def test_the_measure_reads_a_known_decay_and_finds_none_in_an_impulse():
    assert measured_rt60_s(10 ** (-3 * np.arange(16000) / 8000 / 0.7), 8000) == pytest.approx(0.7)
    assert measured_rt60_s(IMPULSE, 8000) == 0


@pytest.mark.parametrize("room", sorted(ROOMS.keys() - {"outdoors"}))
def test_indoors_a_sound_from_afar_is_more_reverberant_than_the_caller(room):
    near, far = (heard(effect, 8000, room=room) for effect in (render.at_microphone, render.from_afar))
    assert level_db(far[1:]) - level_db(far[:1]) > level_db(near[1:]) - level_db(near[:1]) + 3


def test_a_users_response_starts_at_its_first_arrival_though_a_reflection_is_stronger():
    recorded = np.random.default_rng(0).normal(0, 1e-4, 4000).astype(np.float32)
    recorded[[700, 900]] = -0.2, 0.3

    response = heard(render.at_microphone, 8000, lambda *_: {"ir": recorded}, room="ir.wav#" + "a" * 64)

    assert len(response) == 3300
    assert response[[0, 200]] == pytest.approx([1, -1.5])


def test_a_silent_response_is_refused_by_name():
    with pytest.raises(ValueError, match=r"quiet\.wav is not one impulse response"):
        heard(render.at_microphone, 8000, lambda *_: {"quiet": 0 * IMPULSE}, room="quiet.wav#" + "b" * 64)


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("name", DEVICES)
def test_a_microphone_has_its_band_and_adds_no_delay(name, rate_hz):
    microphone = DEVICES[name].microphone
    response = render.through_microphone(IMPULSE, Conditions(name="test", device=name), rate_hz)
    gain_db = 20 * np.log10(np.abs(np.fft.rfft(response, rate_hz)) + 1e-9)

    assert gain_db[int(microphone.low_hz)] == pytest.approx(-3, abs=0.5)
    assert gain_db[int(microphone.peak_hz)] == pytest.approx(microphone.peak_db, abs=0.5)
    if microphone.high_hz < rate_hz / 2:
        assert gain_db[int(microphone.high_hz)] == pytest.approx(-2, abs=1.5)
    assert np.abs(response).argmax() < rate_hz // 2000
