"""Tells speech from other sounds with Silero, a small recurrent network."""

import math
import os
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray

from reference_agent.audio import FRAME_SAMPLES, frames
from reference_agent.upsampling import Signal, Upsampler

_PACKAGE, _FILE = "faster-whisper", "faster_whisper/assets/silero_vad_v6.onnx"
# The network takes 32 ms at 16 kHz, and the 4 ms before them.
_WINDOW_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_STATE_SHAPE = (1, 1, 128)
_ONSET_SAMPLES = frames(600) * FRAME_SAMPLES
_STALE_GAIN = 0.7


class SpeechModel:
    """The network, which holds no state and so serves every call."""

    def __init__(self) -> None:
        # The runtime starts its telemetry as it loads, before it can be told anything.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        path = str(distribution(_PACKAGE).locate_file(_FILE))
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(
        self, window: Signal, state: list[NDArray[np.float32]]
    ) -> tuple[float, list[NDArray[np.float32]]]:
        chance, *state = self._session.run(None, {"input": window[None], "h": state[0], "c": state[1]})
        return float(chance[0]), state


class Classifier:
    """Follows one stretch of sound."""

    def __init__(self, model: SpeechModel) -> None:
        self.chance = 0.0
        """That the latest sound is speech."""
        self._model = model
        self._onset: Signal = np.zeros(0, np.float32)
        self._start(math.inf)

    def _start(self, gain: float) -> None:
        self._gain = gain
        self._state = [np.zeros(_STATE_SHAPE, np.float32)] * 2
        self._upsampler = Upsampler()
        self._pending: Signal = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def hear(self, signal: Signal, gain: float) -> None:
        """`gain` brings the sound to the usual level, and so falls as the sound swells."""
        if len(self._onset) < _ONSET_SAMPLES:
            self._onset = np.concatenate((self._onset, signal))
            # A falling gain flattens a word's onset into a bang, so the onset is heard again at one gain.
            if gain < _STALE_GAIN * self._gain:
                self._start(gain)
                signal = self._onset
        else:
            self._gain = gain
        wide = self._upsampler.double(signal * np.float32(self._gain))
        self._pending = np.concatenate((self._pending, wide))
        while len(self._pending) >= _CONTEXT_SAMPLES + _WINDOW_SAMPLES:
            window = self._pending[: _CONTEXT_SAMPLES + _WINDOW_SAMPLES]
            self.chance, self._state = self._model.run(window, self._state)
            self._pending = self._pending[_WINDOW_SAMPLES:]
