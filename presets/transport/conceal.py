"""Concealment for codecs that have none of their own, in the manner of G.711 Appendix I."""

import numpy as np
from numpy.typing import NDArray

from presets.model import FRAME_MS
from presets.transport.samples import Frame, to_frame

_SHORTEST_PERIOD_MS, _LONGEST_PERIOD_MS = 5, 15
_MATCH_MS = 20
_FADE_FROM_MS, _SILENT_AT_MS = 10, 60
_BLEND_MS = 5


class Concealer:
    """Repeats the last pitch period, fading, and blends back when packets return. It adds no delay."""

    def __init__(self, rate_hz: int) -> None:
        self._per_ms = rate_hz // 1000
        self._past: Frame = np.zeros((_LONGEST_PERIOD_MS + _MATCH_MS) * self._per_ms, np.int16)
        self._period = np.zeros(1)
        self._missing = 0
        """Samples made up since the last good frame."""

    def heard(self, frame: Frame) -> Frame:
        if self._missing:
            blend = _BLEND_MS * self._per_ms
            weight = np.arange(1, blend + 1) / (blend + 1)
            start = weight * frame[:blend] + (1 - weight) * self._continue(blend)
            frame = np.concatenate([to_frame(start), frame[blend:]])
            self._missing = 0
        return self._remember(frame)

    def missed(self) -> Frame:
        if not self._missing:
            self._period = self._last_period()
        return self._remember(to_frame(self._continue(FRAME_MS * self._per_ms)))

    def _remember(self, frame: Frame) -> Frame:
        self._past = np.concatenate([self._past[len(frame) :], frame])
        return frame

    def _continue(self, length: int) -> NDArray[np.float64]:
        at = self._missing + np.arange(length)
        self._missing += length
        gain = np.interp(at / self._per_ms, [_FADE_FROM_MS, _SILENT_AT_MS], [1, 0])
        return np.asarray(self._period[at % len(self._period)] * gain)

    def _last_period(self) -> NDArray[np.float64]:
        past = self._past.astype(np.float64)
        recent, earlier = past[-_MATCH_MS * self._per_ms :], past[: -_SHORTEST_PERIOD_MS * self._per_ms]
        energy = np.correlate(earlier**2, np.ones(len(recent)))
        likeness = np.correlate(earlier, recent) / np.sqrt(energy + 1)
        length = _LONGEST_PERIOD_MS * self._per_ms - int(likeness.argmax())
        period = past[-length:].copy()
        # Tilt the first quarter to carry on from the last sample, so that no repeat starts with a click.
        step = past[-1] - past[-length - 1]
        period[: length // 4] += np.linspace(step, 0, length // 4)
        return period
