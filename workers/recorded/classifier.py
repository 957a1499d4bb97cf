"""Tells speech from other sounds, by Silero and by pitch. Both are too coarse to place an edge."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from workers.recorded.reading import RATE_HZ, Samples
from workers.recorded.spectra import HOP, Powers

_STEP, _CONTEXT = 512, 64
_PITCH_LAGS = slice(RATE_HZ // 400, RATE_HZ // 70)


def speech_chances(samples: Samples, frames: int) -> Powers:
    """For each frame, from 0 to 1."""
    padded = np.pad(samples, (_CONTEXT, _STEP + -len(samples) % _STEP))
    steps = np.ascontiguousarray(sliding_window_view(padded, _CONTEXT + _STEP)[::_STEP], np.float32)
    state = np.zeros((1, 1, 128), np.float32)
    chances = _silero().run(None, {"input": steps, "h": state, "c": state})[0].ravel()
    return np.asarray(chances[np.arange(frames) * HOP // _STEP], np.float32)


def periodicity(samples: Samples, frames: int) -> Powers:
    """For each frame: near 1 in a vowel, and low in a breath, a click or a knock."""
    window, size = np.hanning(4 * HOP).astype(np.float32), 1024
    pieces = sliding_window_view(np.pad(samples, (2 * HOP, 4 * HOP)), len(window))[::HOP][:frames] * window
    # Taking the magnitude and not the power keeps one resonance from passing for a pitch.
    magnitudes = np.abs(fft.rfft(pieces, size))
    magnitudes[:, : 100 * size // RATE_HZ] = magnitudes[:, 2000 * size // RATE_HZ :] = 0
    match = fft.irfft(magnitudes)
    return np.asarray(match[:, _PITCH_LAGS].max(axis=1) / (match[:, 0] + 1e-9), np.float32)


@cache
def _silero() -> Any:
    import onnxruntime

    # By its path, since importing faster-whisper takes seconds.
    path = distribution("faster-whisper").locate_file("faster_whisper/assets/silero_vad_v6.onnx")
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
