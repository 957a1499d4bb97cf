import numpy as np
import pytest

from presets.transport.codecs import Concealer


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize("period_ms", [3, 7.125, 14])
def test_a_steady_voice_carries_on_in_phase_and_fades_out_by_60_ms(period_ms, rate_hz):
    time_ms = np.arange(rate_hz * 140 // 1000) * 1000 / rate_hz
    voice = np.rint(sum(4000 * np.sin(2 * np.pi * k * time_ms / period_ms + k) for k in (1, 2, 5)))
    concealer = Concealer(rate_hz)
    heard = [concealer.heard(frame) for frame in voice.astype(np.int16).reshape(7, -1)[:3]]
    heard += [concealer.missed() for _ in range(4)]
    assert np.concatenate(heard) == pytest.approx(voice * np.clip((120 - time_ms) / 50, 0, 1), abs=2)


def test_sound_returns_over_5_ms_and_is_then_untouched():
    concealer, steady = Concealer(8000), np.full(160, 8200, np.int16)
    assert not concealer.missed().any()
    assert concealer.heard(steady).tolist() == [*range(200, 8200, 200), *[8200] * 120]
    assert np.array_equal(concealer.heard(steady), steady)


def test_a_repeat_that_does_not_fit_joins_without_a_click():
    concealer, ramp = Concealer(8000), np.arange(480, dtype=np.int16) * 50
    heard = [concealer.heard(frame) for frame in ramp.reshape(3, -1)] + [concealer.missed()]
    # A bare repeat would fall by a whole period of the ramp: 2000 at the least.
    assert np.abs(np.diff(np.concatenate(heard))).max() < 400
