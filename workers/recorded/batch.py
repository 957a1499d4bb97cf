"""Scores recordings of real calls, and stores them as one run."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.blobs import BadAudio
from orchestrator.call_metadata import CallMetadata
from orchestrator.store.archive import Archive
from orchestrator.store.columns import storable
from orchestrator.store.database import Database
from orchestrator.store.real_calls import RealCall, attach_audio
from scenarios.model import Limits, Rules
from workers.recorded.keeping import as_recording, as_scenario
from workers.recorded.measure import Measured, measure
from workers.recorded.reading import open_tracks


@dataclass(frozen=True)
class Scored:
    path: Path
    caller_channel: int
    measured: Measured
    call: RealCall


def score_file(path: Path, metadata: CallMetadata, limits: Limits, *, caller_channel: int) -> Scored:
    """Raises BadAudio."""
    rules = Rules(limits, "hotword" if metadata.bargeintype == "hotword" else "speech")
    with open_tracks(path, caller_channel=caller_channel) as tracks:
        measured = measure(tracks, rules)
    echo = (measured.echo.loss_db, measured.echo.delay_ms) if measured.echo else (None, None)
    call = RealCall(storable(str(path)), metadata, measured.duration_ms, measured.scoring, *echo)
    return Scored(path, caller_channel, measured, call)


def keep_audio(db: Database, archive: Archive, run_id: str, call_id: str, scored: Scored) -> None:
    """Decodes the file again, which is cheaper than holding every call's audio until the run has an id."""
    try:
        with open_tracks(scored.path, caller_channel=scored.caller_channel) as tracks:
            recording = as_recording(tracks, scored.measured)
    except BadAudio:  # It has gone since. The verdicts stand.
        return
    if recording:
        attach_audio(db, call_id, archive.save(f"{run_id}/{call_id}-1", recording))


def scenario_files(scored: Scored) -> list[dict[str, bytes]]:
    """For each overlap, its scenario and then its recording. Raises BadAudio."""
    with open_tracks(scored.path, caller_channel=scored.caller_channel) as tracks:
        return [as_scenario(tracks, overlap, scored.path.stem) for overlap in scored.measured.overlaps]
