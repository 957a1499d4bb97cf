"""The words in a stretch of the agent's audio, for checks whose trace does not give them."""

import hashlib
import uuid
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from orchestrator.settings import Settings
from presets.path import FULL_SCALE
from scenarios.recording import Samples
from scenarios.timeline.words import Recognise
from scenarios.words import RecognitionError
from workers import whisper

_RECIPE = 1  # Part of every cache key. Raise it when a change of code changes the words.
_TRY_AGAIN_S = 600
_failures: dict[Path, tuple[float, str]] = {}


@cache
def recogniser(cache_dir: Path) -> Recognise:
    """Always the same object, since what is learnt with it is cached on its identity."""
    return partial(recognise, cache_dir=cache_dir)


def recognise(samples: Samples, rate_hz: int, *, cache_dir: Path | None = None) -> str:
    """Raises RecognitionError if the model is needed and cannot be had."""
    if not samples.any():
        return ""  # Whisper makes words up for silence.
    folder = cache_dir or Settings().cache_dir
    key = f"{_RECIPE} {whisper.MODEL} {rate_hz} ".encode() + samples.tobytes()
    file = folder / "words" / hashlib.sha256(key).hexdigest()
    with suppress(OSError):
        return file.read_text("utf-8")
    text = whisper.transcribe(_model(folder), (samples / FULL_SCALE).astype(np.float32), rate_hz)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        file.parent.mkdir(exist_ok=True)
        unfinished = file.with_name(f"{uuid.uuid4().hex}.partial")
        unfinished.write_text(text, "utf-8")
        unfinished.replace(file)
    return text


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
