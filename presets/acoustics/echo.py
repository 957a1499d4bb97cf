"""Closed-loop echo: many paths run together, a frame at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Change:
    """The path that takes over during the call."""

    at_samples: int
    response: NDArray[np.float32]
    delay_samples: int


@dataclass(frozen=True, eq=False)
class Echo:
    """The way from what the agent played back into the microphone."""

    response: NDArray[np.float32]
    """Starts with the direct sound, and includes the loss."""
    delay_samples: int
    drive: float = 0
    """How hard the loudspeaker saturates. 0 is linear."""
    change: Change | None = None
    bridge: bool = False
    """Joins the line after the device, so it meets no gain, clipping or echo control."""


class _Loudspeaker:
    """Saturates, then gives each frame its energy back, so that distortion leaves the loss alone."""

    def __init__(self, drive: float, frame: int) -> None:
        self._drive = np.float32(drive)
        self._gain = 1 / drive
        self._easing = np.linspace(1, 0, frame // 8, dtype=np.float32)

    def play(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        bent = np.tanh(self._drive * samples)
        energy = float(bent @ bent)
        gain = (float(samples @ samples) / energy) ** 0.5 if energy > 1e-12 else 1 / float(self._drive)
        gains = np.full(len(bent), gain, np.float32)
        gains[: len(self._easing)] += (self._gain - gain) * self._easing
        self._gain = gain
        return np.asarray(bent * gains, np.float32)


class _Partitions:
    """A delayed response, as the spectra of frame-sized pieces."""

    def __init__(self, path: Echo | Change, frame: int) -> None:
        # What is played reaches us a frame late, which is that much of the delay already.
        self._wait_frames, lead = divmod(path.delay_samples - frame, frame)
        if self._wait_frames < 0:
            raise ValueError(f"an echo delay of {path.delay_samples} samples is under one frame of {frame}")
        end = lead + len(path.response)
        taps = np.zeros(end + -end % frame, np.float32)
        taps[lead:end] = path.response
        self._spectra = np.fft.rfft(taps.reshape(-1, frame), 2 * frame)
        self.depth = self._wait_frames + len(self._spectra)

    def apply(self, newest_first: NDArray[np.complex64]) -> NDArray[np.complex64]:
        due = newest_first[self._wait_frames : self.depth]
        return np.add.reduce(due * self._spectra, axis=0)  # type: ignore[no-any-return]


class _Path:
    """One call's echo, with the spectra of what was lately played into it."""

    def __init__(self, echo: Echo, frame: int) -> None:
        self.loudspeaker = _Loudspeaker(echo.drive, frame) if echo.drive else None
        self._frame = frame
        self._now = _Partitions(echo, frame)
        self._next = _Partitions(echo.change, frame) if echo.change else self._now
        self._frames_to_change = round(echo.change.at_samples / frame) if echo.change else -1
        self._depth = max(self._now.depth, self._next.depth)
        # A ring written twice over, so that newest to oldest is always one slice.
        self._history = np.zeros((2 * self._depth, frame + 1), np.complex64)
        self._newest = 0

    def step(self, spectrum: NDArray[np.complex64]) -> None:
        """Replace the spectrum of the newest frames with that of the echo now due."""
        at = self._newest = (self._newest - 1) % self._depth
        self._history[at :: self._depth] = spectrum
        played = self._history[at:]
        spectrum[:] = self._now.apply(played)
        if self._frames_to_change == 0:
            self._now = self._next
            spectrum[:] = self._crossfade(spectrum, self._now.apply(played))
        self._frames_to_change -= 1

    def _crossfade(self, old: NDArray[np.complex64], new: NDArray[np.complex64]) -> NDArray[np.complex128]:
        turn = np.pad(np.linspace(0, np.pi / 2, self._frame), (self._frame, 0))
        return np.fft.rfft(np.fft.irfft(old) * np.cos(turn) + np.fft.irfft(new) * np.sin(turn))


class EchoBank:
    """Overlap-save convolution. Transforms are batched; each path keeps its own length and state."""

    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._paths: list[_Path] = []
        self._last_two_frames = np.zeros((0, 2 * frame), np.float32)

    def add(self, echo: Echo) -> None:
        self._paths.append(_Path(echo, self._frame))
        silence = np.zeros((1, 2 * self._frame), np.float32)
        self._last_two_frames = np.concatenate([self._last_two_frames, silence])

    def remove(self, index: int) -> None:
        del self._paths[index]
        self._last_two_frames = np.delete(self._last_two_frames, index, axis=0)

    def process(self, played: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each row's echo in frame k, from what its agent played in frame k - 1."""
        frame, window = self._frame, self._last_two_frames
        window[:, :frame] = window[:, frame:]
        window[:, frame:] = played
        for row, path in enumerate(self._paths):
            if path.loudspeaker is not None:
                window[row, frame:] = path.loudspeaker.play(window[row, frame:])
        spectra = np.fft.rfft(window)
        for path, spectrum in zip(self._paths, spectra, strict=True):
            path.step(spectrum)
        return np.asarray(np.fft.irfft(spectra)[:, frame:], np.float32)
