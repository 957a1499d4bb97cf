"""The acoustic path of every live call in a process, a frame at a time.

voice + noise + echo -> gain -> clipping -> echo control -> a bridge's echo -> codecs, loss and delay -> wire
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from presets.acoustics.control import Canceller, make_canceller
from presets.catalog import CODECS
from presets.echo import EchoBank
from presets.model import FRAME_MS
from presets.path import FULL_SCALE, Stems, Transport
from presets.transport.link import TABLES, Link, make_link, table_codec

# Measures how much of an echo gets past clipping and echo control.

# Echo that is this small a share of what comes out cannot be told from the noise beside it.
_LEAST_SHARE = 0.1
_MOST_LOSS_DB = 90.0


class CancellerMeter:
    """Compares the echo going in with what comes out, less the noise, while the caller is silent."""

    def __init__(self) -> None:
        self._echo = self._noise = self._left = 0.0
        self._quiet_frames = 2

    def add(
        self,
        voice: NDArray[np.float32],
        noise: NDArray[np.float32],
        echo: NDArray[np.float32],
        *,
        left: NDArray[np.float32],
    ) -> None:
        # A canceller's own delay carries the voice into the next frame.
        self._quiet_frames = 0 if voice.any() else self._quiet_frames + 1
        if self._quiet_frames > 1 and (energy := float(echo @ echo)):
            self._echo += energy
            self._noise += float(noise @ noise)
            self._left += float(left @ left)

    def share_left(self) -> float:
        if not self._echo:
            return 1.0
        excess, least = self._left - self._noise, _LEAST_SHARE * self._left
        # Noise that hides the echo is no sign that the echo grew.
        return (excess if excess > least else min(least, self._echo)) / self._echo


def loss_db(played_energy: float, echo_energy: float) -> float | None:
    if not played_energy:
        return None
    return min(10 * math.log10(played_energy / echo_energy), _MOST_LOSS_DB) if echo_energy else _MOST_LOSS_DB


@dataclass(frozen=True)
class _Row:
    noise: Iterator[memoryview]
    has_echo: bool
    bridged: bool
    gain: float
    ceiling: float
    canceller: Canceller | None
    meter: CancellerMeter
    table: str | None
    link: Link | None


def _round_and_round(loop: memoryview, frame: int) -> Iterator[memoryview]:
    while True:
        for start in range(0, len(loop), frame):
            yield loop[start : start + frame]


def _where(chosen: list[bool]) -> slice | NDArray[np.intp]:
    """Picking all rows with a slice copies nothing."""
    return slice(None) if all(chosen) else np.flatnonzero(chosen)


class PathBank:
    """One row for each call. A row's output never depends on the other rows."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._frame = rate_hz * FRAME_MS // 1000
        self._rows: list[_Row] = []
        self._echoes = EchoBank(self._frame)
        self._energies = np.zeros((0, 2))  # Of what was played and of its echo, for each row with echo.
        self._regroup()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, stems: Stems) -> None:
        if stems.rate_hz != self.rate_hz:
            raise ValueError(f"stems at {stems.rate_hz} Hz cannot join a bank at {self.rate_hz} Hz")
        loop = np.zeros(self._frame, np.float32) if stems.noise is None else stems.noise
        table = table_codec(stems.transport, self.rate_hz)
        row = _Row(
            noise=_round_and_round(np.ascontiguousarray(loop, np.float32).data, self._frame),
            has_echo=stems.echo is not None,
            bridged=stems.echo is not None and stems.echo.bridge,
            gain=10 ** (stems.gain_db / 20),
            ceiling=10 ** (stems.clip_dbfs / 20),
            canceller=make_canceller(stems.echo_control, self.rate_hz),
            meter=CancellerMeter(),
            table=table,
            link=None if table else make_link(stems.transport, self.rate_hz),
        )
        if stems.echo is not None:
            self._echoes.add(stems.echo)
            self._energies = np.concatenate([self._energies, np.zeros((1, 2))])
        self._rows.append(row)
        self._regroup()

    def remove(self, index: int) -> float | None:
        """Later rows move up by one. Gives the row's echo loss as measured after echo control."""
        row, residual_db = self._rows[index], None
        if row.has_echo:
            place = sum(earlier.has_echo for earlier in self._rows[:index])
            played, echo = self._energies[place]
            residual_db = loss_db(played, echo * (1 if row.bridged else row.gain**2) * row.meter.share_left())
            self._echoes.remove(place)
            self._energies = np.delete(self._energies, place, axis=0)
        del self._rows[index]
        self._regroup()
        return residual_db

    def process(self, voice: NDArray[np.float32], played: NDArray[np.float32]) -> NDArray[np.int16]:
        """Frame k on the wire, from the caller's frame k and what the agent played in frame k - 1."""
        if not self._rows:
            return np.zeros((0, self._frame), np.int16)
        noise = np.frombuffer(b"".join(map(next, self._noises)), np.float32).reshape(-1, self._frame)
        echo = self._echo(played)
        bridged = echo * self._bridged if self._has_bridge else None
        mix = voice + noise
        mix += echo if bridged is None else echo - bridged
        mix *= self._gains
        # np.clip takes several times as long over so few samples.
        np.maximum(np.minimum(mix, self._ceilings, out=mix), self._floors, out=mix)
        for index, canceller, meter in self._metered:
            if canceller:
                mix[index] = canceller.process(mix[index], played[index])
            meter.add(voice[index], noise[index], echo[index], left=mix[index] / self._gains[index])
        if bridged is not None:
            mix += bridged
        mix *= FULL_SCALE
        np.maximum(np.minimum(mix, FULL_SCALE - 1, out=mix), -FULL_SCALE, out=mix)
        wire: NDArray[np.int16] = np.rint(mix, out=mix).astype(np.int16)
        for table, rows in self._tabled:
            wire[rows] = table.take(wire[rows].view(np.uint16))
        for index, link in self._links:
            wire[index] = link.process(wire[index])
        return wire

    def _echo(self, played: NDArray[np.float32]) -> NDArray[np.float32]:
        echo = np.zeros(played.shape, np.float32)
        if len(self._energies):
            echoing = played[self._echo_rows]
            echo[self._echo_rows] = returned = self._echoes.process(echoing)
            for column, frames in enumerate((echoing, returned)):
                self._energies[:, column] += np.einsum("ij,ij->i", frames, frames)
        return echo

    def _regroup(self) -> None:
        rows = list(enumerate(self._rows))
        self._noises = [row.noise for row in self._rows]
        self._echo_rows = _where([row.has_echo for row in self._rows])
        columns = np.array([(row.gain, row.ceiling, row.bridged) for row in self._rows], np.float32)
        # Whole rows of each value, as broadcasting a column is slow.
        self._gains, self._ceilings, self._bridged = (
            columns.reshape(-1, 3).T[:, :, None].repeat(self._frame, 2)
        )
        self._floors, self._has_bridge = -self._ceilings, any(row.bridged for row in self._rows)
        self._metered = [
            (index, row.canceller, row.meter)
            for index, row in rows
            if row.canceller or (row.has_echo and not row.bridged and row.ceiling < 1)
        ]
        self._tabled = [
            (TABLES[codec], _where([row.table == codec for row in self._rows]))
            for codec in {row.table for row in self._rows if row.table}
        ]
        self._links = [(index, row.link) for index, row in rows if row.link]


def warm_up(rate_hz: int) -> None:
    """Runs each codec and echo control once. The first use of one takes many frames."""
    frames = np.zeros(4 * rate_hz * FRAME_MS // 1000, np.float32)
    for codec in CODECS:
        through_path(Stems(rate_hz, {}, transport=Transport(codec, loss_pct=50)), frames, frames)
    for echo_control in "converging", "webrtc":
        through_path(Stems(rate_hz, {}, echo_control=echo_control), frames, frames)


def through_path(stems: Stems, voice: NDArray[np.float32], played: NDArray[np.float32]) -> NDArray[np.int16]:
    """Whole tracks of one call through its path, with no clock. The shorter is padded with silence."""
    frame = stems.rate_hz * FRAME_MS // 1000
    length = -(-max(len(voice), len(played)) // frame) * frame
    tracks = np.zeros((2, length + frame), np.float32)
    tracks[0, : len(voice)] = voice
    tracks[1, frame : frame + len(played)] = played  # The bank is given each played frame a tick late.
    bank = PathBank(stems.rate_hz)
    bank.add(stems)
    frames = tracks[:, :length].reshape(2, -1, 1, frame).swapaxes(0, 1)
    return np.concatenate([bank.process(*pair)[0] for pair in frames])
