"""Brings telephone audio to the rate of the classifier and the recogniser."""

import numpy as np
from numpy.typing import NDArray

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
