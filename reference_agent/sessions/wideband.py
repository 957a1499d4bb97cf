"""Between the agent's 8 kHz and a whole multiple of it."""

import numpy as np

from reference_agent.audio import Samples

AGENT_HZ = 8000
_REACH = 8
"""Of the filter each way, in the agent's samples. It delays the sound by as much: 1 ms."""


class Wideband:
    """One direction of one call."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz, self._factor = rate_hz, rate_hz // AGENT_HZ
        reach = _REACH * self._factor if self._factor > 1 else 0
        taps = np.sinc(np.arange(-reach, reach + 1) / self._factor) * np.kaiser(2 * reach + 1, 6)
        self._taps, self._kept, self._phase = taps / taps.sum(), np.zeros(2 * reach), 0

    def narrow(self, samples: Samples) -> Samples:
        phase, self._phase = self._phase, (self._phase - len(samples)) % self._factor
        return self._filter(samples, 1)[phase :: self._factor]

    def widen(self, samples: Samples) -> Samples:
        spaced = np.zeros(len(samples) * self._factor, np.int16)
        spaced[:: self._factor] = samples
        return self._filter(spaced, self._factor)

    def _filter(self, samples: Samples, gain: int) -> Samples:
        if not len(samples):
            return samples
        joined = np.concatenate((self._kept, samples))
        self._kept = joined[len(samples) :]
        return (np.convolve(joined, self._taps, "valid") * gain).round().clip(-32768, 32767).astype(np.int16)
