"""Stored recordings: a stereo FLAC (caller left, agent right) with its event log beside it."""

import io
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import soundfile
from pydantic import Field, TypeAdapter

from orchestrator.store.files.storage import Storage, is_disk_full
from scenarios.record.recording import Event, Recording
from scenarios.record.trace import TraceEvent, merged


@dataclass(frozen=True)
class _Log:
    version: Literal[1]
    rate_hz: int
    lateness_ms: float
    events: tuple[Annotated[Event, Field(discriminator="type")], ...]
    residual_echo_loss_db: float | None = None
    trace: tuple[TraceEvent, ...] = ()


_LOG = TypeAdapter(_Log)


class Archive:
    """A key is the path of the audio file below the root. An absent one raises FileNotFoundError."""

    def __init__(self, root: str) -> None:
        self._storage = Storage(root)
        self.was_full = False
        """Whether a save has ever failed for lack of room."""

    def save(self, name: str, recording: Recording) -> str:
        key = f"recordings/{name}.flac"
        audio = io.BytesIO()
        # A call that ended before its first frame has no samples, and FLAC cannot hold none.
        if len(recording.agent):
            tracks = np.stack([recording.caller, recording.agent], axis=1)
            soundfile.write(audio, tracks, recording.rate_hz, format="FLAC")
        log = _Log(
            1,
            recording.rate_hz,
            recording.lateness_ms,
            recording.events,
            recording.residual_echo_loss_db,
            recording.trace,
        )
        try:
            self._storage.write(key, audio.getvalue())
            self._storage.write(_log_key(key), _LOG.dump_json(log))
        except OSError as error:
            if is_disk_full(error):
                self.was_full = True
            raise
        return key

    def load(self, key: str) -> Recording:
        log, audio = _LOG.validate_json(self._storage.read(_log_key(key))), self.audio(key)
        tracks = soundfile.read(io.BytesIO(audio), dtype="int16")[0] if audio else np.zeros((0, 2), np.int16)
        caller, agent = np.ascontiguousarray(tracks.T)
        return Recording(
            log.rate_hz, caller, agent, log.events, log.lateness_ms, log.residual_echo_loss_db, log.trace
        )

    def audio(self, key: str) -> bytes:
        """The FLAC file, which is empty if the call had no samples."""
        return self._storage.read(key)

    def events(self, key: str, posted: tuple[TraceEvent, ...] = ()) -> bytes:
        """The event log as JSON, with `posted` added to its trace."""
        log = _LOG.validate_json(self._storage.read(_log_key(key)))
        return _LOG.dump_json(replace(log, trace=merged(log.trace, posted)))

    def remove_run(self, run_id: str) -> None:
        if not run_id.isalnum():
            raise ValueError(f"{run_id!r} is not a run's id")
        self._storage.remove(f"recordings/{run_id}")


def _log_key(key: str) -> str:
    return f"{key.removesuffix('.flac')}.json"
