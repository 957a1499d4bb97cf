"""Recordings on disk: a stereo FLAC (caller left, agent right) with its event log beside it."""

import io
from dataclasses import dataclass
from typing import Annotated, Literal

import fsspec
import numpy as np
import soundfile
from pydantic import Field, TypeAdapter

from scenarios.recording import Event, Recording


@dataclass(frozen=True)
class _Log:
    version: Literal[1]
    rate_hz: int
    lateness_ms: float
    events: tuple[Annotated[Event, Field(discriminator="type")], ...]


_LOG = TypeAdapter(_Log)


class Archive:
    """A key is the path of the audio file below the root."""

    def __init__(self, root: str) -> None:
        self._files, self._root = fsspec.url_to_fs(root)

    def save(self, name: str, recording: Recording) -> str:
        key = f"recordings/{name}.flac"
        audio = io.BytesIO()
        # A call that ended before its first frame has no samples, and FLAC cannot hold none.
        if len(recording.agent):
            tracks = np.stack([recording.caller, recording.agent], axis=1)
            soundfile.write(audio, tracks, recording.rate_hz, format="FLAC")
        log = _Log(1, recording.rate_hz, recording.lateness_ms, recording.events)
        self._files.makedirs(f"{self._root}/{key}".rpartition("/")[0], exist_ok=True)
        self._files.pipe_file(f"{self._root}/{key}", audio.getvalue())
        self._files.pipe_file(self._log_path(key), _LOG.dump_json(log))
        return key

    def load(self, key: str) -> Recording:
        log = _LOG.validate_json(self._files.cat_file(self._log_path(key)))
        audio = self._files.cat_file(f"{self._root}/{key}")
        tracks = soundfile.read(io.BytesIO(audio), dtype="int16")[0] if audio else np.zeros((0, 2), np.int16)
        caller, agent = np.ascontiguousarray(tracks.T)
        return Recording(log.rate_hz, caller, agent, log.events, log.lateness_ms)

    def _log_path(self, key: str) -> str:
        return f"{self._root}/{key.removesuffix('.flac')}.json"
