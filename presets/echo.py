"""Closed-loop echo: how a path is set to a stated loss, and how many are run together."""

import numpy as np
from numpy.typing import NDArray

from presets.path import Echo

_TAIL_MS = 300  # Every 20 ms more costs every frame of the call.


def echo_response(room_response: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """A room's response, cut short and scaled so that speech comes out as loud as it went in."""
    response = room_response[: _TAIL_MS * rate_hz // 1000]
    hz = np.fft.rfftfreq(rate_hz, 1 / rate_hz)
    # Roughly the long-term spectrum of speech: a hump from 150 to 600 Hz that falls 9 dB an octave.
    speech = hz**6 / (hz**6 + 150.0**6) / (1 + (hz / 600) ** 3)
    power = np.average(np.abs(np.fft.rfft(response, rate_hz)) ** 2, weights=speech)
    return np.asarray(response / np.sqrt(power), np.float32)


class _Filter:
    """One echo path as frame-sized partitions, with the spectra of what was lately played into it."""

    def __init__(self, echo: Echo, frame: int) -> None:
        # What is played reaches us a frame late, which is that much of the delay already.
        self._wait_frames, lead = divmod(echo.delay_samples - frame, frame)
        if self._wait_frames < 0:
            raise ValueError(f"an echo delay of {echo.delay_samples} samples is under one frame of {frame}")
        end = lead + len(echo.response)
        taps = np.zeros(end + -end % frame, np.float32)
        taps[lead:end] = echo.response
        self._partitions = np.fft.rfft(taps.reshape(-1, frame), 2 * frame)
        self._depth = self._wait_frames + len(self._partitions)
        # A ring written twice over, so that newest to oldest is always one slice.
        self._history = np.zeros((2 * self._depth, frame + 1), np.complex64)
        self._newest = 0

    def step(self, spectrum: NDArray[np.complex64]) -> None:
        """Replace the spectrum of the newest frames with that of the echo now due."""
        at = self._newest = (self._newest - 1) % self._depth
        self._history[at :: self._depth] = spectrum
        due = self._history[at + self._wait_frames : at + self._depth]
        np.add.reduce(due * self._partitions, axis=0, out=spectrum)


class EchoBank:
    """Overlap-save convolution. Transforms are batched; each path keeps its own length and state."""

    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._filters: list[_Filter] = []
        self._last_two_frames = np.zeros((0, 2 * frame), np.float32)

    def add(self, echo: Echo) -> None:
        self._filters.append(_Filter(echo, self._frame))
        silence = np.zeros((1, 2 * self._frame), np.float32)
        self._last_two_frames = np.concatenate([self._last_two_frames, silence])

    def remove(self, index: int) -> None:
        del self._filters[index]
        self._last_two_frames = np.delete(self._last_two_frames, index, axis=0)

    def process(self, played: NDArray[np.float32]) -> NDArray[np.float32]:
        frame, window = self._frame, self._last_two_frames
        window[:, :frame] = window[:, frame:]
        window[:, frame:] = played
        spectra = np.fft.rfft(window)
        for path, spectrum in zip(self._filters, spectra, strict=True):
            path.step(spectrum)
        return np.asarray(np.fft.irfft(spectra)[:, frame:], np.float32)
