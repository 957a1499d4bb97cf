"""Short-time spectra: a frame every 10 ms, centred on its time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from workers.recorded.reading import RATE_HZ, Samples

FRAME_MS = 10
HOP = RATE_HZ * FRAME_MS // 1000
QUIETEST = 1e-9
Spectra = NDArray[np.complex64]
Powers = NDArray[np.float32]

_WINDOW = (np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)) ** 2).astype(np.float32)
_SCALE = np.float32(np.sqrt(1 / HOP / (_WINDOW**2).sum()))
# Hum and rumble lie below the first band.
_BAND_STARTS = np.array([100, 300, 500, 750, 1100, 1600, 2200, 3000, 4000, 5500]) * 2 * HOP // RATE_HZ


def spectra_of(samples: Samples) -> Spectra:
    """Bins by frames, scaled so that a frame's powers add up to its mean square."""
    padded = np.pad(samples, (HOP, HOP + -len(samples) % HOP))
    frames = sliding_window_view(padded, 2 * HOP)[::HOP] * (_WINDOW * _SCALE)
    return np.ascontiguousarray(fft.rfft(frames).T, np.complex64)


def samples_of(spectra: Spectra) -> Samples:
    frames = fft.irfft(spectra.T) / _SCALE
    return np.asarray(frames[:-1, HOP:] + frames[1:, :HOP], np.float32).ravel()


def power_of(spectra: Spectra) -> Powers:
    return np.asarray(spectra.real**2 + spectra.imag**2, np.float32)


def bands_of(spectra: Spectra) -> Powers:
    return np.add.reduceat(power_of(spectra), _BAND_STARTS)


def ratio(level_db: float) -> float:
    return float(10 ** (level_db / 10))


def runs_of(mask: NDArray[np.bool_], *, bridge: int) -> list[tuple[int, int]]:
    """Gaps of up to `bridge` frames do not end a run."""
    found = np.flatnonzero(mask)
    if not len(found):
        return []
    breaks = np.flatnonzero(np.diff(found) > bridge + 1)
    starts, ends = found[np.r_[0, breaks + 1]], found[np.r_[breaks, -1]] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
