"""Decodes a recording to a scratch file, so that memory does not grow with its length."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from orchestrator.plan.inputs.blobs import BadAudio
from personas.voices.wav import JoinedWavs, is_stale

RATE_HZ = 16_000
MAX_HOURS = 4
TWO_CHANNELS = "record the caller and the agent on a channel each (often called dual-channel recording)"
SUFFIXES = frozenset(
    (".wav", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".mka")
) | {".aif", ".aiff", ".au", ".caf"}
Samples = NDArray[np.float32]

_LEAST_RATE_HZ, _LEAST_MS = 8000, 500
_PAIR_BYTES = 8
# If one leg began late, every time is wrong by the difference in length. A codec's padding needs this much.
_LEGS_APART_S = 0.15
_MIXES_APART_S = 1
# Some programs write floats on the scale of 32-bit integers.
_LARGEST_SAMPLE = 2.0**32
_ALIKE = 1e-3
# FFmpeg also reads playlists, which would have it open other files and hosts.
_ONLY_AUDIO = {"format_whitelist": "wav,w64,flac,mp3,ogg,mov,matroska,aiff,au,caf,aac"}
_OR_LEGS = "or give a file for each, named as in 7-caller.wav and 7-agent.wav"
_SAVE_AGAIN = "save it again as WAV, FLAC, MP3, OGG, M4A or WebM"


class Tracks:
    """The caller's and the agent's channels at RATE_HZ."""

    def __init__(self, scratch: BinaryIO, length: int, caller_channel: int) -> None:
        self.length = length
        self._scratch, self._order = scratch, [caller_channel, 1 - caller_channel]

    @property
    def duration_ms(self) -> float:
        return self.length * 1000 / RATE_HZ

    def read(self, start: int, end: int) -> Samples:
        """Two rows, the caller's first."""
        self._scratch.seek(start * _PAIR_BYTES)
        pairs = np.frombuffer(self._scratch.read((end - start) * _PAIR_BYTES), np.float32)
        return pairs.reshape(-1, 2).T[self._order]


@contextmanager
def open_tracks(path: Path, *, caller_channel: int = 0, agent_leg: Path | None = None) -> Iterator[Tracks]:
    """With `agent_leg`, `path` is the caller's. Raises BadAudio."""
    with TemporaryFile() as scratch:
        length = 0
        for pairs in _joined(path, agent_leg) if agent_leg else _two_channels(path):
            length += len(pairs)
            _require_short_enough(length / RATE_HZ)
            if not np.abs(pairs).max() <= _LARGEST_SAMPLE:
                raise BadAudio("has samples that are infinite, not numbers or far too large", _SAVE_AGAIN)
            scratch.write(pairs.tobytes())
        if length < _LEAST_MS * RATE_HZ / 1000:
            raise BadAudio(f"holds less than {_LEAST_MS} ms of audio", "copy or record it again")
        yield Tracks(scratch, length, 0 if agent_leg else caller_channel)


def has_one_signal(path: Path) -> bool:
    """Whether it is mono, or the same on each channel. One that cannot be read is refused later."""
    try:
        return all(np.ptp(block, axis=1).max() <= _ALIKE for block in _decoded(path, only_if_several=True))
    except BadAudio:
        return True


def are_as_long(one: Path, other: Path) -> bool:
    """As two mixes of one call are. False if either cannot be read."""
    try:
        lengths = [sum(map(len, _decoded(path))) for path in (one, other)]
    except BadAudio:
        return False
    return abs(lengths[0] - lengths[1]) <= _MIXES_APART_S * RATE_HZ


def _two_channels(path: Path) -> Iterator[Samples]:
    for block in _decoded(path):
        _require_two_channels(block.shape[1])
        yield block


def _joined(caller_leg: Path, agent_leg: Path) -> Iterator[Samples]:
    def of_agent() -> Iterator[Samples]:
        try:
            yield from _decoded(agent_leg)
        except BadAudio as error:
            raise BadAudio(f"has another leg, {agent_leg.name!r}, that {error.cause}", error.fix) from None

    lengths = np.zeros(2, int)
    for blocks in zip_longest(_decoded(caller_leg), of_agent(), fillvalue=np.zeros((0, 1), np.float32)):
        pairs = np.zeros((max(map(len, blocks)), 2), np.float32)
        for channel, block in enumerate(blocks):
            pairs[: len(block), channel] = block[:, 0]
            lengths[channel] += len(block)
        yield pairs
    if np.ptp(seconds := lengths / RATE_HZ) > _LEGS_APART_S:
        cause = f"lasts {seconds[0]:.1f} s and its other leg, {agent_leg.name!r}, {seconds[1]:.1f} s"
        fix = "export both from the call's start to its end; if they do start together, pad the shorter's end"
        raise BadAudio(f"{cause}, so they may not start together", fix)


def _decoded(path: Path, *, only_if_several: bool = False) -> Iterator[Samples]:
    """A second at a time, with a column for each channel."""
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise BadAudio("is not a plain file", "name the recordings themselves, as in calls/*.wav")
        file = path.open("rb")
    except OSError as error:
        raise BadAudio(f"cannot be read: {error.strerror}", "correct the path") from None
    try:
        with file, av.open(file, "r", options=_options(file), metadata_errors="ignore") as container:
            stream = container.streams.audio[0]
            if only_if_several and stream.channels == 1:
                return
            if stream.rate < _LEAST_RATE_HZ:
                raise BadAudio(f"has a rate of {stream.rate} Hz", f"use {_LEAST_RATE_HZ} Hz or more")
            resampler = av.AudioResampler("flt", stream.layout, RATE_HZ, frame_size=RATE_HZ)
            for frame in container.decode(stream):
                yield from map(_columns, resampler.resample(frame))
            yield from map(_columns, resampler.resample(None))
    except BadAudio:
        raise
    except JoinedWavs as error:
        raise BadAudio(error.cause, error.fix) from None
    except (av.FFmpegError, ValueError, IndexError, OSError):
        raise BadAudio("is broken, or is not audio in a known format", _SAVE_AGAIN) from None


def _options(file: BinaryIO) -> dict[str, str]:
    if file.read(4) == b"RIFX":  # FFmpeg reads its samples in the wrong order of bytes, as noise.
        raise BadAudio("is a big-endian WAV", "save it again as FLAC, or as a plain WAV")
    return _ONLY_AUDIO | ({"ignore_length": "1"} if is_stale(file) else {})


def _columns(frame: av.AudioFrame) -> Samples:
    return np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)


def _require_two_channels(count: int) -> None:
    if count == 1:
        raise BadAudio("is mono, so the caller cannot be told from the agent", f"{TWO_CHANNELS}, {_OR_LEGS}")
    if count != 2:
        raise BadAudio(f"has {count} channels", "keep only the caller's and the agent's")


def _require_short_enough(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise BadAudio(f"is longer than {MAX_HOURS} hours", "split it into its calls")
