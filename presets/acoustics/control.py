"""Echo control: what the caller's device does to take the agent back out of its microphone."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pywebrtc_audio import AudioProcessor

# A linear echo canceller that starts from nothing: partitioned frequency-domain NLMS, with two filters.
#
# One filter learns all the time. The other is the one heard, and copies the first only when that has proved
# better, so a caller who talks over the agent can upset the learning but not the output.

_PARTITIONS = 32
_STEP = 0.8
_EVEN_SHARE = 0.4  # Of the step. The rest goes where the filter is already large, as echo paths are sparse.
_CAUTION = 0.5  # How much an error that is loud against the agent, such as the caller, slows the learning.
_SILENCE = 1e-7  # Mean square: -70 dBFS.
_MEMORY = 0.85
_BETTER = 0.8
_WORSE = 2.0


class AdaptiveCanceller:
    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._window = np.zeros(2 * frame, np.float32)
        self._error = np.zeros(2 * frame, np.float32)
        self._played = np.zeros((_PARTITIONS, frame + 1), np.complex64)
        self._played_power = np.zeros((_PARTITIONS, frame + 1), np.float32)
        self._filters = np.zeros((2, _PARTITIONS, frame + 1), np.complex64)
        self._energies = np.zeros(3)
        self._frames = 0

    def process(
        self, mic_frame: NDArray[np.float32], played_frame: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        self._remember(played_frame)
        echoes = np.fft.irfft((self._filters * self._played).sum(axis=1))[:, self._frame :]
        learnt, heard = np.asarray(mic_frame - echoes, np.float32)
        if self._played_power.mean() > _SILENCE * self._frame:
            self._learn(learnt)
            self._choose(learnt, heard, mic_frame)
        return heard  # type: ignore[no-any-return]

    def _remember(self, played_frame: NDArray[np.float32]) -> None:
        self._window[: self._frame] = self._window[self._frame :]
        self._window[self._frame :] = played_frame
        self._played[1:] = self._played[:-1]
        self._played[0] = np.fft.rfft(self._window)
        self._played_power[1:] = self._played_power[:-1]
        self._played_power[0] = np.abs(self._played[0]) ** 2

    def _learn(self, error: NDArray[np.float32]) -> None:
        learner = self._filters[0]
        self._error[self._frame :] = error
        spectrum = np.fft.rfft(self._error)
        parts = learner.view(np.float32)
        sizes = np.einsum("ij,ij->i", parts, parts) + 1e-12
        shares = _EVEN_SHARE / _PARTITIONS + (1 - _EVEN_SHARE) * sizes / sizes.sum()
        power = shares @ self._played_power
        power += 0.01 * power.mean() + _CAUTION * np.abs(spectrum) ** 2 + _SILENCE * self._frame
        learner += self._played.conj() * (_STEP * spectrum / power) * shares[:, None]
        # Wrap-around is cut from the largest partition and a few others in turn: all would cost too much.
        self._frames += 1
        chosen = [int(sizes.argmax()), *range(self._frames % 8, _PARTITIONS, 8)]
        learner[chosen] = np.fft.rfft(np.fft.irfft(learner[chosen])[:, : self._frame], 2 * self._frame)

    def _choose(self, *signals: NDArray[np.float32]) -> None:
        self._energies = _MEMORY * self._energies + [float(signal @ signal) for signal in signals]
        learnt, heard, untouched = self._energies
        if learnt < _BETTER * min(heard, untouched):
            self._filters[1] = self._filters[0]
            self._energies[1] = learnt
        elif heard > 1.3 * untouched:  # The path has changed, and the old filter now adds echo.
            self._filters[1] = 0
            self._energies[1] = untouched
        elif learnt > _WORSE * heard:
            self._filters[0] = self._filters[1]
            self._energies[0] = heard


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
