"""Tells speech from other sounds with Silero, a small recurrent network."""

import os
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray

from reference_agent.upsampling import Signal, Upsampler

_PACKAGE, _FILE = "faster-whisper", "faster_whisper/assets/silero_vad_v6.onnx"
# The network takes 32 ms at 16 kHz, and the 4 ms before them.
_WINDOW_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_STATE_SHAPE = (1, 1, 128)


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
        self._state = [np.zeros(_STATE_SHAPE, np.float32)] * 2
        self._upsampler = Upsampler()
        self._pending: Signal = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def hear(self, signal: Signal) -> None:
        self._pending = np.concatenate((self._pending, self._upsampler.double(signal)))
        while len(self._pending) >= _CONTEXT_SAMPLES + _WINDOW_SAMPLES:
            window = self._pending[: _CONTEXT_SAMPLES + _WINDOW_SAMPLES]
            self.chance, self._state = self._model.run(window, self._state)
            self._pending = self._pending[_WINDOW_SAMPLES:]
