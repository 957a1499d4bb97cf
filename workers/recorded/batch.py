"""Scores recordings of real calls, and stores them as one run, with the audio that is to be kept."""

import hashlib
import io
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from orchestrator.plan.inputs.blobs import BadAudio
from orchestrator.plan.inputs.call_metadata import CallMetadata
from orchestrator.store.db.database import Database
from orchestrator.store.files.archive import Archive
from orchestrator.store.real_calls import RealCall, attach_audio
from orchestrator.store.schema.columns import storable
from scenarios.record.recording import Recording
from scenarios.script.model import LONGEST_CALL_S, Limits, Rules
from workers.recorded.listening import own_sound
from workers.recorded.measure import Measured, Overlap, measure
from workers.recorded.reading import RATE_HZ, Tracks, open_tracks

# What is kept of a real call's audio: the call, to listen to, and its overlaps, to replay.

_PER_MS = RATE_HZ // 1000
# An agent may take a longer pause for the end of the turn, and would then be blamed for replying.
_LONGEST_PAUSE_MS = 400
_LONGEST_LINE_MS = 10_000
_EARLIEST_CUE_MS, _LATEST_CUE_MS = 100, 30_000


def as_recording(tracks: Tracks, measured: Measured) -> Recording | None:
    """None for a call that is too long to hold in memory, or to show on a page."""
    if tracks.length > LONGEST_CALL_S * RATE_HZ:
        return None
    caller, agent = (_as_integers(track) for track in tracks.read(0, tracks.length))
    lines = tuple(turn.line for turn in measured.turns)
    echo_loss_db = measured.echo.loss_db if measured.echo else None
    return Recording(RATE_HZ, caller, agent, lines, residual_echo_loss_db=echo_loss_db)


def as_scenario(tracks: Tracks, overlap: Overlap, call_name: str) -> dict[str, bytes]:
    """A scenario's file and its recording, by name."""
    sounds = overlap.turn.speech
    ends_ms = (one.end_ms for one, two in pairwise(sounds) if two.start_ms - one.end_ms >= _LONGEST_PAUSE_MS)
    end_ms = min(next(ends_ms, overlap.turn.line.end_ms), overlap.onset_ms + _LONGEST_LINE_MS)
    voice = own_sound(tracks, round(overlap.onset_ms * _PER_MS), round(end_ms * _PER_MS))
    soundfile.write(audio := io.BytesIO(), _as_integers(voice), RATE_HZ, format="FLAC")
    # Calls in different folders may share a name, and an onset too.
    digest = hashlib.sha256(audio.getvalue()).hexdigest()[:6]
    label = re.sub(r"[^A-Za-z0-9_]+", "-", call_name)[-100:].strip("-") or "call"
    stem = f"{label}-{overlap.onset_ms:.0f}-{digest}"
    into_ms = min(max(overlap.offset_ms, _EARLIEST_CUE_MS), _LATEST_CUE_MS)
    scenario = (
        f"name: recorded-overlap-{stem}\n"
        "description: A real caller cuts in, with the voice and at the offset of the recording.\n"
        "check: stop\n"
        "steps:\n"
        f"  - {{do: cut-in, recording: {stem}.flac, at: {{into_ms: {into_ms:.0f}}}}}\n"
    )
    return {f"{stem}.yaml": scenario.encode(), f"{stem}.flac": audio.getvalue()}


def _as_integers(samples: NDArray[np.float32]) -> NDArray[np.int16]:
    return np.asarray((samples.clip(-1, 1) * 32767).round(), np.int16)


# Scores recordings of real calls, and stores them as one run.


@dataclass(frozen=True)
class Scored:
    path: Path
    caller_channel: int
    measured: Measured
    call: RealCall
    agent_leg: Path | None = None

    def open(self) -> AbstractContextManager[Tracks]:
        return open_tracks(self.path, caller_channel=self.caller_channel, agent_leg=self.agent_leg)


def score_file(
    path: Path, metadata: CallMetadata, limits: Limits, *, caller_channel: int, agent_leg: Path | None = None
) -> Scored:
    """Raises BadAudio."""
    rules = Rules(limits, "hotword" if metadata.bargeintype == "hotword" else "speech")
    with open_tracks(path, caller_channel=caller_channel, agent_leg=agent_leg) as tracks:
        measured = measure(tracks, rules)
    echo = (measured.echo.loss_db, measured.echo.delay_ms) if measured.echo else (None, None)
    call = RealCall(storable(str(path)), metadata, measured.duration_ms, measured.scoring, *echo)
    return Scored(path, caller_channel, measured, call, agent_leg)


def keep_audio(db: Database, archive: Archive, run_id: str, call_id: str, scored: Scored) -> None:
    """Decodes the file again, which is cheaper than holding every call's audio until the run has an id."""
    try:
        with scored.open() as tracks:
            recording = as_recording(tracks, scored.measured)
    except BadAudio:  # It has gone since. The verdicts stand.
        return
    if recording:
        attach_audio(db, call_id, archive.save(f"{run_id}/{call_id}-1", recording))


def scenario_files(scored: Scored) -> list[dict[str, bytes]]:
    """For each overlap, its scenario and then its recording. Raises BadAudio."""
    with scored.open() as tracks:
        return [as_scenario(tracks, overlap, scored.path.stem) for overlap in scored.measured.overlaps]
