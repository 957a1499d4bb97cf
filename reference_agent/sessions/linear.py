"""16-bit PCM at a multiple of the agent's own rate."""

import numpy as np
from numpy.typing import NDArray

from reference_agent.audio import FULL_SCALE, RATE_HZ, Samples
from reference_agent.sessions.base import BadMessage

_RATES_HZ = (8000, 16000, 24000, 48000)
_HALF_WIDTH = 24
"""Of the filter, in samples at 8 kHz: it delays the sound by 3 ms."""
_PASSED_SHARE = 0.93
"""Of the band. The filter must have closed by 4 kHz, or the hiss of an "s" folds back as another sound."""


class Linear:
    """One direction of a call."""

    def __init__(self, rate_hz: object) -> None:
        if str(rate_hz) not in map(str, _RATES_HZ):
            raise BadMessage(f"the sample rate should be one of {', '.join(map(str, _RATES_HZ))}")
        self._factor = int(str(rate_hz)) // RATE_HZ
        offsets = np.arange(-_HALF_WIDTH * self._factor, _HALF_WIDTH * self._factor + 1)
        self._taps = (
            _PASSED_SHARE * np.sinc(_PASSED_SHARE * offsets / self._factor) * np.hamming(len(offsets))
        )
        self._past = np.zeros(len(offsets) - 1)
        self._skip = 0

    def decode(self, data: bytes) -> Samples:
        if len(data) % 2:
            raise BadMessage("audio should be whole 16-bit samples")
        samples = np.frombuffer(data, "<i2")
        if self._factor == 1 or not data:
            return samples
        kept = self._filter(samples / self._factor)[self._skip :: self._factor]
        self._skip = (self._skip - len(samples)) % self._factor
        return kept

    def encode(self, samples: Samples) -> bytes:
        if self._factor > 1:
            spaced = np.zeros(len(samples) * self._factor)
            spaced[:: self._factor] = samples
            samples = self._filter(spaced)
        return samples.astype("<i2").tobytes()

    def _filter(self, signal: NDArray[np.float64]) -> Samples:
        known = np.concatenate((self._past, signal))
        self._past = known[len(signal) :]
        return (
            np.convolve(known, self._taps, "valid").round().clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
        )
