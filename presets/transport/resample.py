"""Streaming changes between 8 and 16 kHz, each with a fixed delay."""

import numpy as np

from presets.transport.catalog import RESAMPLER_LAG_MS
from presets.transport.samples import Frame, to_frame

_NARROW_HZ, _WIDE_HZ = 8000, 16000
_CUTOFF_HZ = 4000
_REACH = round(RESAMPLER_LAG_MS * _WIDE_HZ / 1000)
# Flat over the telephone band, and shut by 4.6 kHz, the mirror of that band's upper edge.
_TAPS = np.sinc(np.arange(-_REACH, _REACH + 1) * 2 * _CUTOFF_HZ / _WIDE_HZ) * np.kaiser(2 * _REACH + 1, 6.5)
_TAPS /= _TAPS.sum()


class Resampler:
    """Gives a whole frame for every frame, which a general-purpose stream resampler does not."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        if {from_hz, to_hz} != {_NARROW_HZ, _WIDE_HZ}:
            raise ValueError(f"cannot resample {from_hz} Hz to {to_hz} Hz, only between 8000 and 16000 Hz")
        self._up = to_hz > from_hz
        self._past = np.zeros(2 * _REACH)

    def process(self, frame: Frame) -> Frame:
        if self._up:
            wide = np.zeros(2 * len(frame))
            wide[::2] = 2.0 * frame
        else:
            wide = frame.astype(np.float64)
        joined = np.concatenate([self._past, wide])
        self._past = joined[-2 * _REACH :]
        filtered = np.convolve(joined, _TAPS, "valid")
        return to_frame(filtered if self._up else filtered[::2])
