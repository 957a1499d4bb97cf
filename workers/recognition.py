"""The words in a stretch of the agent's audio, for checks whose trace does not give them."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

import numpy as np

from orchestrator.store.db.database import Database
from orchestrator.store.evidence.timelines import keep_recognised, recognised
from presets.path import FULL_SCALE
from scenarios.language.registry import language_of
from scenarios.language.words import RecognitionError
from scenarios.record.recording import Samples
from scenarios.timeline.words import Recognise
from workers import whisper
from workers.priority import promptly

_RECIPE = 1  # Part of every cache key. Raise it when a change of code changes the words.
_TRY_AGAIN_S = 600
_failures: dict[Path, tuple[float, str]] = {}


class KeptWords(Protocol):
    """What has been recognised, by a digest of its audio."""

    def get(self, digest: str, /) -> str | None: ...

    def __setitem__(self, digest: str, text: str, /) -> None: ...


@dataclass(frozen=True)
class _WithTheRun:
    """So that the words go when their run does, and no machine has a copy of its own."""

    db: Database
    run_id: str

    def get(self, digest: str) -> str | None:
        return recognised(self.db, self.run_id, digest)

    def __setitem__(self, digest: str, text: str) -> None:
        promptly(keep_recognised, self.db, self.run_id, digest, text)


@lru_cache(maxsize=64)
def recogniser(cache_dir: Path, db: Database, run_id: str, language: str = "en") -> Recognise:
    """The same object throughout a run, since what is learnt with it is cached on its identity."""
    return partial(recognise, cache_dir=cache_dir, kept=_WithTheRun(db, run_id), language=language)


def recognise(
    samples: Samples, rate_hz: int, *, kept: KeptWords, cache_dir: Path, language: str = "en"
) -> str:
    """Raises RecognitionError if the model is needed and cannot be had."""
    if not samples.any():
        return ""  # Whisper makes words up for silence.
    code = language_of(language).code
    digest = hashlib.sha256(
        f"{_RECIPE} {whisper.MODEL} {code} {rate_hz} ".encode() + samples.tobytes()
    ).hexdigest()
    if (text := kept.get(digest)) is None:
        text = whisper.transcribe(
            _model(cache_dir), (samples / FULL_SCALE).astype(np.float32), rate_hz, language=code
        )
        kept[digest] = text
    return text


def recognise_quickly(
    samples: Samples, rate_hz: int, language: str, *, careful: bool, cache_dir: Path
) -> str:
    """For a caller who waits to answer. No verdict reads these words. Raises RecognitionError."""
    if not samples.any():
        return ""
    sound = (samples / FULL_SCALE).astype(np.float32)
    return whisper.transcribe_quickly(_model(cache_dir), sound, rate_hz, language, careful=careful)


def _model(folder: Path) -> Any:
    """With no network each try takes many seconds to fail, so a failure stands for a while."""
    until_s, reason = _failures.get(folder, (0.0, ""))
    if monotonic() < until_s:
        raise RecognitionError(reason)
    try:
        return whisper.load(folder)
    except RecognitionError as error:
        _failures[folder] = monotonic() + _TRY_AGAIN_S, str(error)
        raise
