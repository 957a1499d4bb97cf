"""G.711 mu-law and A-law, as lookup tables over arrays of any shape."""

import numpy as np
from numpy.typing import NDArray

_CODES = np.arange(256)
# Every 16-bit sample, in the order of its bits read as unsigned, so that a sample is its own index.
_SAMPLES = np.arange(1 << 16).astype(np.int16).astype(np.int64)
_ULAW_BIAS = 0x84
_ALAW_TOGGLE = 0x55


def _segment(magnitude: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.searchsorted(256 << np.arange(7), magnitude, side="right").astype(np.int64)


def _ulaw_tables() -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    biased = np.minimum(np.abs(_SAMPLES) + _ULAW_BIAS, 0x7FFF)
    segment = _segment(biased)
    codes = ~((_SAMPLES < 0) << 7 | segment << 4 | (biased >> (segment + 3)) & 0xF)

    bits = ~_CODES
    level = (((bits & 0xF) << 3) + _ULAW_BIAS << (bits >> 4 & 7)) - _ULAW_BIAS
    return codes.astype(np.uint8), np.where(bits & 0x80, -level, level).astype(np.int16)


def _alaw_tables() -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    magnitude = np.minimum(np.abs(_SAMPLES), 0x7FFF)
    segment = _segment(magnitude)
    step = (magnitude >> (np.maximum(segment, 1) + 3)) & 0xF
    codes = ((_SAMPLES >= 0) << 7 | segment << 4 | step) ^ _ALAW_TOGGLE

    bits = _CODES ^ _ALAW_TOGGLE
    segment = bits >> 4 & 7
    level = (((bits & 0xF) << 4) + 8 + 256 * (segment > 0)) << np.maximum(segment - 1, 0)
    return codes.astype(np.uint8), np.where(bits & 0x80, level, -level).astype(np.int16)


_TO_ULAW, _FROM_ULAW = _ulaw_tables()
_TO_ALAW, _FROM_ALAW = _alaw_tables()


def encode_ulaw(samples: NDArray[np.int16]) -> NDArray[np.uint8]:
    return _TO_ULAW.take(samples.view(np.uint16))


def decode_ulaw(codes: NDArray[np.uint8]) -> NDArray[np.int16]:
    return _FROM_ULAW.take(codes)


def encode_alaw(samples: NDArray[np.int16]) -> NDArray[np.uint8]:
    return _TO_ALAW.take(samples.view(np.uint16))


def decode_alaw(codes: NDArray[np.uint8]) -> NDArray[np.int16]:
    return _FROM_ALAW.take(codes)
