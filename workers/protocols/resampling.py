"""Changes the rate of audio at the wire, without moving it in time."""

from math import gcd

import numpy as np
import soxr

from scenarios.record.recording import Samples

_CONTEXT_MS = 8


class Resampler:
    """Gives all of each piece at once, however a stream is cut into pieces.

    A streaming filter delays the sound and holds back its end, and both would enter the measures. Here the
    filter reads the real past, and in place of the future a smooth continuation of the piece.
    """

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self.from_hz, self._to_hz = from_hz, to_hz
        common = gcd(from_hz, to_hz)
        self._period_in, self._period_out = from_hz // common, to_hz // common
        self._context = from_hz * _CONTEXT_MS // 1000
        self._past = np.zeros(0, np.float32)
        """Starts where a sample of each rate coincide."""

    def process(self, samples: Samples) -> Samples:
        if self.from_hz == self._to_hz or not len(samples):
            return samples
        known = np.concatenate((self._past, samples), dtype=np.float32)
        continued = np.pad(known, (0, self._context), "reflect", reflect_type="odd")
        resampled = soxr.resample(continued, self.from_hz, self._to_hz, "MQ")
        new = resampled[self._length_out(len(self._past)) : self._length_out(len(known))]
        self._past = known[max(0, len(known) - self._context) // self._period_in * self._period_in :].copy()
        result: Samples = new.round().clip(-32768, 32767).astype(np.int16)
        return result

    def _length_out(self, length_in: int) -> int:
        return length_in * self._period_out // self._period_in
