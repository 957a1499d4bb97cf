"""Closed-loop echo: many paths run together, a frame at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A shelf's products fit the processor's cache, and its paths differ in depth by under a step of frames.
_SHELF_ROWS, _DEPTH_STEP = 16, 8
# Fetching the spectra from memory costs more than multiplying them, so one fetch serves several frames.
_MOST_FRAMES_AT_ONCE = 4

_Spectra = NDArray[np.complex64]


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
        self.wait, lead = divmod(path.delay_samples - frame, frame)
        if self.wait < 0:
            raise ValueError(f"an echo delay of {path.delay_samples} samples is under one frame of {frame}")
        end = lead + len(path.response)
        taps = np.zeros(end + -end % frame, np.float32)
        taps[lead:end] = path.response
        self._spectra = np.fft.rfft(taps.reshape(-1, frame), 2 * frame)
        self.depth = self.wait + len(self._spectra)

    def write(self, by_age: _Spectra) -> None:
        by_age[:] = 0
        by_age[self.wait : self.depth] = self._spectra


class _Path:
    """One call's echo."""

    def __init__(self, echo: Echo, frame: int) -> None:
        self.row = 0
        self.loudspeaker = _Loudspeaker(echo.drive, frame) if echo.drive else None
        self.first = _Partitions(echo, frame)
        self.second = _Partitions(echo.change, frame) if echo.change else self.first
        self.frames_to_change = round(echo.change.at_samples / frame) if echo.change else -1
        self.wait = min(self.first.wait, self.second.wait)
        self.depth = max(self.first.depth, self.second.depth)


class _Shelf:
    """Paths of about one depth, convolved together. The zeros that pad them change no sum."""

    def __init__(self, depth: int, frame: int) -> None:
        self.depth = depth
        self.paths: list[_Path] = []
        self._frame = frame
        # What was played is a ring, in which a frame's age is how far it lies after the newest.
        self._played, self._responses = np.empty((2, _SHELF_ROWS, depth, frame + 1), np.complex64)
        self._newest = 0
        self._ready: list[_Spectra] = []
        """A delayed echo is known before it is due. The next frame's comes last."""

    def add(self, path: _Path) -> None:
        self._played[len(self.paths)] = 0
        path.first.write(self._responses[len(self.paths)])
        self.paths.append(path)
        self._ready.clear()

    def remove(self, path: _Path) -> None:
        """The last path takes its place."""
        place, last = self.paths.index(path), len(self.paths) - 1
        self._played[place], self._responses[place] = self._played[last], self._responses[last]
        self.paths[place] = self.paths[last]
        self.paths.pop()
        self._ready.clear()

    def regroup(self) -> None:
        self._rows = np.array([path.row for path in self.paths])
        self._ages = min(path.wait for path in self.paths), max(path.depth for path in self.paths)
        self._changing = [
            (place, path) for place, path in enumerate(self.paths) if path.frames_to_change >= 0
        ]

    def step(self, spectra: _Spectra) -> None:
        """In its own rows, replaces the spectrum of the newest frames with that of the echo now due."""
        places = slice(len(self.paths))
        self._newest = (self._newest - 1) % self.depth
        self._played[places, self._newest] = spectra.take(self._rows, axis=0)
        if not self._ready:
            count = min(self._ages[0] + 1, _MOST_FRAMES_AT_ONCE)
            self._ready = [self._convolve(places, ahead) for ahead in reversed(range(count))]
        spectra[self._rows] = self._ready.pop()
        for place, path in self._changing:
            if path.frames_to_change == 0:
                path.second.write(self._responses[place])
                self._ready.clear()
                (new,) = self._convolve(slice(place, place + 1))
                spectra[path.row] = self._crossfade(spectra[path.row], new)
            path.frames_to_change -= 1

    def _convolve(self, places: slice, frames_ahead: int = 0) -> _Spectra:
        youngest, end = self._ages
        responses = self._responses[places, youngest:end]
        start = (self._newest - frames_ahead + youngest) % self.depth
        unwrapped = min(end - youngest, self.depth - start)
        products = np.empty_like(responses)
        played = self._played[places, start : start + unwrapped]
        np.multiply(played, responses[:, :unwrapped], out=products[:, :unwrapped])
        if wrapped := end - youngest - unwrapped:
            np.multiply(self._played[places, :wrapped], responses[:, unwrapped:], out=products[:, unwrapped:])
        return np.add.reduce(products, axis=1)  # type: ignore[no-any-return]

    def _crossfade(self, old: _Spectra, new: _Spectra) -> NDArray[np.complex128]:
        turn = np.pad(np.linspace(0, np.pi / 2, self._frame), (self._frame, 0))
        return np.fft.rfft(np.fft.irfft(old) * np.cos(turn) + np.fft.irfft(new) * np.sin(turn))


class EchoBank:
    """Overlap-save convolution of many paths, each of its own length."""

    def __init__(self, frame: int) -> None:
        self._frame = frame
        self._paths: list[_Path] = []
        self._shelves: list[_Shelf] = []
        self._last_two_frames = np.zeros((0, 2 * frame), np.float32)
        self._regroup()

    def add(self, echo: Echo) -> None:
        path = _Path(echo, self._frame)
        depth = path.depth + -path.depth % _DEPTH_STEP
        fitting = (
            shelf for shelf in self._shelves if shelf.depth == depth and len(shelf.paths) < _SHELF_ROWS
        )
        if not (shelf := next(fitting, None)):
            self._shelves.append(shelf := _Shelf(depth, self._frame))
        shelf.add(path)
        self._paths.append(path)
        silence = np.zeros((1, 2 * self._frame), np.float32)
        self._last_two_frames = np.concatenate([self._last_two_frames, silence])
        self._regroup()

    def remove(self, index: int) -> None:
        path = self._paths.pop(index)
        next(shelf for shelf in self._shelves if path in shelf.paths).remove(path)
        self._last_two_frames = np.delete(self._last_two_frames, index, axis=0)
        self._regroup()

    def process(self, played: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each row's echo in frame k, from what its agent played in frame k - 1."""
        frame, window = self._frame, self._last_two_frames
        window[:, :frame] = window[:, frame:]
        window[:, frame:] = played
        for row, loudspeaker in self._loudspeakers:
            window[row, frame:] = loudspeaker.play(window[row, frame:])
        # Unless it is asked to scale, NumPy transforms in double precision, which is slower.
        spectra = np.asarray(np.fft.rfft(window, norm="ortho"), np.complex64)
        for shelf in self._shelves:
            shelf.step(spectra)
        return np.ascontiguousarray(np.fft.irfft(spectra, norm="ortho")[:, frame:], np.float32)

    def _regroup(self) -> None:
        for row, path in enumerate(self._paths):
            path.row = row
        self._loudspeakers = [(path.row, path.loudspeaker) for path in self._paths if path.loudspeaker]
        self._shelves = [shelf for shelf in self._shelves if shelf.paths]
        for shelf in self._shelves:
            shelf.regroup()
