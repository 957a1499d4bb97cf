"""The agent's audio format, and the rate and the coarse spectrum that its hearing works on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The agent's audio format, and the coarse spectrum that its hearing works on.

RATE_HZ = 8000
FRAME_MS = 20
FRAME_SAMPLES = RATE_HZ * FRAME_MS // 1000
FULL_SCALE = 32768

Samples = NDArray[np.int16]
Bands = NDArray[np.float64]
"""Power in each band, where a full-scale square wave sums to 1."""

_EDGES_HZ = np.array(
    [90, 190, 315, 465, 615, 765, 940, 1140, 1340, 1565, 1815, 2090, 2390, 2690, 3015, 3340, 3700]
)
BAND_COUNT = len(_EDGES_HZ) - 1

_WINDOW = np.hanning(2 * FRAME_SAMPLES)
_BIN_HZ = np.fft.rfftfreq(len(_WINDOW), 1 / RATE_HZ)[:, None]
_IN_BAND = (_EDGES_HZ[:-1] <= _BIN_HZ) & (_EDGES_HZ[1:] > _BIN_HZ)
_BINS_TO_BANDS = _IN_BAND * (2 / (len(_WINDOW) * np.sum(_WINDOW**2) * FULL_SCALE**2))
_PLAIN_BINS_TO_BANDS = _IN_BAND * (2 / len(_WINDOW) ** 2)


def frames(duration_ms: float) -> int:
    return round(duration_ms / FRAME_MS)


def power_ratio(db: float) -> float:
    return float(10 ** (db / 10))


def band_powers(previous: Samples, frame: Samples) -> Bands:
    """The spectrum of a frame and the one before it. Takes single frames, or one frame a row."""
    spectrum = np.fft.rfft(np.concatenate((previous, frame), axis=-1) * _WINDOW)
    powers: Bands = np.abs(spectrum) ** 2 @ _BINS_TO_BANDS
    return powers


def in_bands(bin_powers: NDArray[np.floating]) -> Bands:
    """The same from the squared spectrum of two frames, taken with no window and a full scale of 1."""
    powers: Bands = bin_powers @ _PLAIN_BINS_TO_BANDS
    return powers


@dataclass(frozen=True)
class Clip:
    """A line ready to play, one frame a row, with the spectra that the echo gate will need."""

    samples: Samples
    bands: Bands

    @classmethod
    def of(cls, samples: Samples) -> "Clip":
        rows = np.pad(samples, (FRAME_SAMPLES, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
        return cls(rows[1:], band_powers(rows[:-1], rows[1:]))


# Brings telephone audio to the rate of the classifier and the recogniser.

Signal = NDArray[np.float32]
"""Samples, where full scale is 1."""

_INTERPOLATOR = np.array([0.5, 1, 0.5], np.float32)


class Upsampler:
    """Both models expect 16 kHz. They hear better for the faint mirror image that a crude filter leaves."""

    def __init__(self) -> None:
        self._kept: Signal = np.zeros(len(_INTERPOLATOR) - 1, np.float32)

    def double(self, signal: Signal) -> Signal:
        kept = len(self._kept)
        spaced = np.concatenate((self._kept, np.zeros(2 * len(signal), np.float32)))
        spaced[kept::2] = signal
        self._kept = spaced[-kept:]
        return np.convolve(spaced, _INTERPOLATOR, "valid").astype(np.float32)
