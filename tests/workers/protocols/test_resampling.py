import numpy as np
import pytest

from workers.protocols.resampling import Resampler

RATES = [(24000, 16000), (16000, 24000), (24000, 8000), (8000, 16000), (22050, 16000), (48000, 8000)]


def tone(hz, rate_hz):
    return 8000 * np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz)


def in_pieces(samples, from_hz, to_hz):
    resampler, cuts = Resampler(from_hz, to_hz), np.random.default_rng(1).integers(0, len(samples), 50)
    return np.concatenate([resampler.process(piece) for piece in np.split(samples, np.sort(cuts))])


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
def test_a_tone_cut_anywhere_keeps_its_length_and_its_phase(from_hz, to_hz):
    resampled = in_pieces(tone(700, from_hz).astype(np.int16), from_hz, to_hz)

    assert len(resampled) == to_hz
    # A delay of one sample at 24 kHz would leave an error of -15 dB.
    assert 20 * np.log10(np.std(resampled - tone(700, to_hz)) / np.std(resampled)) < -35


@pytest.mark.parametrize(("from_hz", "to_hz"), RATES)
def test_the_end_of_a_piece_is_not_held_back(from_hz, to_hz):
    piece = np.zeros(from_hz // 50, np.int16)
    piece[-from_hz // 1000 :] = 8000

    resampled = Resampler(from_hz, to_hz).process(piece)

    assert len(resampled) == to_hz // 50
    assert np.argmax(resampled > 4000) == pytest.approx(len(resampled) - to_hz / 1000, abs=1)


def test_sound_above_the_new_band_is_removed():
    resampled = in_pieces(tone(6000, 24000).astype(np.int16), 24000, 8000)

    assert np.std(resampled) < np.std(tone(6000, 24000)) / 10
