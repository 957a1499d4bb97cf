"""Echo control: what the caller's device does to take the agent back out of its microphone."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pywebrtc_audio import AudioProcessor

from presets.acoustics.adaptive import AdaptiveCanceller
from presets.acoustics.catalog import lag_ms

__all__ = ["Canceller", "lag_ms", "make_canceller"]

_FRAMES_PER_S = 50


class Canceller(Protocol):
    def process(
        self, mic_frame: NDArray[np.float32], played_frame: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """The microphone's frame k with less echo, given what the agent played in frame k - 1."""


class _WebRtc:
    """AEC3 alone, which finds the delay for itself."""

    def __init__(self, rate_hz: int) -> None:
        # The library's EchoCanceller refuses 8 kHz.
        self._processor = AudioProcessor(sample_rate=rate_hz, echo_cancellation=True)

    def process(
        self, mic_frame: NDArray[np.float32], played_frame: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        near, far = (np.ascontiguousarray(frame, np.float32) for frame in (mic_frame, played_frame))
        return np.asarray(self._processor.process(near, far), np.float32)


def make_canceller(echo_control: str, rate_hz: int) -> Canceller | None:
    match echo_control:
        case "off":
            return None
        case "converging":
            return AdaptiveCanceller(rate_hz // _FRAMES_PER_S)
        case "webrtc":
            return _WebRtc(rate_hz)
    raise ValueError(f"there is no echo control {echo_control!r}")
