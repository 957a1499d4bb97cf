"""How an echo path is made to have the loss and the distortion on its label."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from presets.acoustics.catalog import MAX_DISTORTION_PCT

_TAIL_MS = 300  # Every 20 ms more costs every frame of the call.
_RING_MS = 20
_COLOUR_DB = 1.0
_SMOOTHING_HZ = 30
_TONE_DBFS = -20


def at_unit_loss(response: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """The response cut short, softened and scaled, so that any voice comes out as loud as it went in.

    A small loudspeaker takes several dB more from a low voice than from a high one, and the agent's voice
    is not known beforehand. So broad colouration is held within a limit; reflections are kept.
    """
    from scipy.ndimage import gaussian_filter1d

    length = min(len(response) + _RING_MS * rate_hz // 1000, _TAIL_MS * rate_hz // 1000)
    hz = np.fft.rfftfreq(rate_hz, 1 / rate_hz)
    # Roughly the long-term spectrum of speech: a hump from 150 to 600 Hz that falls 9 dB an octave.
    speech = hz**6 / (hz**6 + 150.0**6) / (1 + (hz / 600) ** 3)

    def relative_power(taps: NDArray[np.floating]) -> tuple[NDArray[np.float64], float]:
        power = np.abs(np.fft.rfft(taps, rate_hz)) ** 2
        mean = float(np.average(power, weights=speech))
        return power / mean, mean

    taps = response[:length].astype(np.float64)
    broad = gaussian_filter1d(relative_power(taps)[0], _SMOOTHING_HZ, mode="mirror")
    colour_db = 10 * np.log10(broad + 1e-4)
    wanted_db = _COLOUR_DB * np.tanh(colour_db / 6)
    taps = np.fft.irfft(np.fft.rfft(taps, rate_hz) * _minimum_phase(wanted_db - colour_db))[:length]
    return np.asarray(taps / np.sqrt(relative_power(taps)[1]), np.float32)


def drive_for(distortion_pct: float) -> float:
    """The `drive` at which tanh(drive * x) gives a tone at -20 dBFS that much harmonic distortion."""
    if not 0 <= distortion_pct <= MAX_DISTORTION_PCT:
        raise ValueError(f"a distortion of {distortion_pct:g}% is outside 0 to {MAX_DISTORTION_PCT}")
    return float(np.interp(distortion_pct, *_distortion_by_drive(), left=0))


@cache
def _distortion_by_drive() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    drives = np.geomspace(0.05, 100, 128)
    tone = np.sqrt(2) * 10 ** (_TONE_DBFS / 20) * np.sin(2 * np.pi * np.arange(256) / 256)
    harmonics = np.abs(np.fft.rfft(np.tanh(np.outer(drives, tone))))
    return 100 * np.linalg.norm(harmonics[:, 2:], axis=1) / harmonics[:, 1], drives


def _minimum_phase(gain_db: NDArray[np.float64]) -> NDArray[np.complex128]:
    """The filter with these gains that adds no delay, by folding the cepstrum."""
    cepstrum = np.fft.irfft(gain_db * np.log(10) / 20)
    half = len(cepstrum) // 2
    cepstrum[1:half] *= 2
    cepstrum[half + 1 :] = 0
    return np.asarray(np.exp(np.fft.rfft(cepstrum)), np.complex128)
