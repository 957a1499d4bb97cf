"""The acoustic path of every live call in a process, a frame at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from presets import g711
from presets.echo import EchoBank
from presets.model import FRAME_MS
from presets.path import FULL_SCALE, Stems

_ROUND_TRIPS: dict[str, Callable[[NDArray[np.int16]], NDArray[np.int16]]] = {
    "g711-ulaw": lambda samples: g711.decode_ulaw(g711.encode_ulaw(samples)),
    "g711-alaw": lambda samples: g711.decode_alaw(g711.encode_alaw(samples)),
}


@dataclass(frozen=True)
class _Row:
    noise: Iterator[NDArray[np.float32]]
    has_echo: bool
    codec: str


class PathBank:
    """One row for each call. A row's output never depends on the other rows."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._frame = rate_hz * FRAME_MS // 1000
        self._rows: list[_Row] = []
        self._echoes = EchoBank(self._frame)
        self._regroup()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, stems: Stems) -> None:
        if stems.rate_hz != self.rate_hz:
            raise ValueError(f"stems at {stems.rate_hz} Hz cannot join a bank at {self.rate_hz} Hz")
        loop = np.zeros(self._frame, np.float32) if stems.noise is None else stems.noise
        frames = loop.reshape(-1, self._frame)
        if stems.echo is not None:
            self._echoes.add(stems.echo)
        noise = (frames[k % len(frames)] for k in count())
        self._rows.append(_Row(noise, stems.echo is not None, stems.codec))
        self._regroup()

    def remove(self, index: int) -> None:
        """Later rows move up by one."""
        if self._rows[index].has_echo:
            self._echoes.remove(sum(row.has_echo for row in self._rows[:index]))
        del self._rows[index]
        self._regroup()

    def process(self, voice: NDArray[np.float32], played: NDArray[np.float32]) -> NDArray[np.int16]:
        """Frame k on the wire, from the caller's frame k and what the agent played in frame k - 1."""
        if not self._rows:
            return np.zeros((0, self._frame), np.int16)
        mix = np.concatenate([next(row.noise) for row in self._rows]).reshape(len(self), self._frame)
        mix += voice
        if self._echo_rows.size:
            mix[self._echo_rows] += self._echoes.process(played[self._echo_rows])
        mix *= FULL_SCALE
        wire: NDArray[np.int16] = np.rint(mix, out=mix).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
        for round_trip, rows in self._codec_rows:
            wire[rows] = round_trip(wire[rows])
        return wire

    def _regroup(self) -> None:
        self._echo_rows = np.flatnonzero([row.has_echo for row in self._rows])
        self._codec_rows = [
            (_ROUND_TRIPS[codec], np.flatnonzero([row.codec == codec for row in self._rows]))
            for codec in {row.codec for row in self._rows} - {"none"}
        ]
