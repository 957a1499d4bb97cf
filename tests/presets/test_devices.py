import numpy as np
import pytest

from presets.catalog import DEVICES
from presets.devices import through_microphone


@pytest.mark.parametrize("name", DEVICES)
def test_a_microphone_has_its_band_and_adds_no_delay(name):
    device = DEVICES[name]
    response = through_microphone(np.ones(1, np.float32), device, 16000)
    gain_db = 20 * np.log10(np.abs(np.fft.rfft(response, 16000)))

    assert gain_db[int(device.low_hz)] == pytest.approx(-3, abs=0.5)
    assert gain_db[int(device.peak_hz)] == pytest.approx(device.peak_db, abs=0.5)
    assert gain_db[6000] < -20
    assert np.abs(response).argmax() < 8
