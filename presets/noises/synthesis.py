"""The parts that synthetic sounds are built from. Each gives an RMS of 1."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from presets.noises.loops import Samples, unit_rms

Curve = NDArray[np.floating]


def times_s(duration_s: float, rate_hz: int) -> Curve:
    return np.arange(round(duration_s * rate_hz)) / rate_hz


def hiss(rng: Generator, length: int, rate_hz: int, *, low_hz: float, fall_db_per_octave: float) -> Samples:
    """Gaussian noise. It is shaped as one period, so it has no seam."""
    hz = np.maximum(np.fft.rfftfreq(length, 1 / rate_hz), 1e-3)
    gains = hz ** (-fall_db_per_octave / (20 * np.log10(2))) / np.sqrt(1 + (low_hz / hz) ** 8)
    return unit_rms(np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gains, length))


def resonated(samples: Curve, rate_hz: int, peaks_hz: Sequence[float], *, width_hz: float) -> Samples:
    hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    gains = sum(1 / (1 + (2 * (hz - peak) / width_hz) ** 2) / rank for rank, peak in enumerate(peaks_hz, 1))
    return unit_rms(np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)))


def buzz(pitch_hz: Curve, rate_hz: int, *, harmonics: int) -> Samples:
    """A sawtooth that follows `pitch_hz`, without the harmonics that would alias."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / rate_hz
    top = min(harmonics, int(0.48 * rate_hz / pitch_hz.max()))
    return unit_rms(np.sum([np.sin(k * phase) / k for k in range(1, top + 1)], axis=0))


def ring(modes_hz: Curve, decay_s: float, rate_hz: int) -> Samples:
    """Something struck."""
    t = times_s(7 * decay_s, rate_hz)
    modes = [np.sin(2 * np.pi * hz * t) for hz in modes_hz if hz < 0.48 * rate_hz]
    return unit_rms(np.sum(modes, axis=0) * np.exp(-t / decay_s))


def swell(rng: Generator, length: int, rate_hz: int, *, fastest_hz: float, depth_db: float) -> Curve:
    """A gain that wanders by `depth_db` (one standard deviation) and ends where it began."""
    spectrum = np.fft.rfft(rng.standard_normal(length))
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    wander = unit_rms(np.fft.irfft(spectrum * ((hz > 0) & (hz <= fastest_hz)), length))
    return unit_rms(10 ** (wander * depth_db / 20))
