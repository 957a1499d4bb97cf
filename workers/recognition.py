"""The words in a stretch of the agent's audio, for checks whose trace does not give them."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator.settings import Settings
from presets.path import FULL_SCALE
from scenarios.recording import Samples
from workers import whisper

_RECIPE = 1  # Part of every cache key. Raise it when a change of code changes the words.


def recognise(samples: Samples, rate_hz: int, *, cache_dir: Path | None = None) -> str:
    """Raises RecognitionError if the model is needed and cannot be had."""
    if not samples.any():
        return ""  # Whisper makes words up for silence.
    folder = cache_dir or Settings().cache_dir
    key = f"{_RECIPE} {whisper.MODEL} {rate_hz} ".encode() + samples.tobytes()
    file = folder / "words" / hashlib.sha256(key).hexdigest()
    with suppress(OSError):
        return file.read_text("utf-8")
    text = whisper.transcribe(whisper.load(folder), (samples / FULL_SCALE).astype(np.float32), rate_hz)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        file.parent.mkdir(exist_ok=True)
        partial = file.with_name(f"{uuid.uuid4().hex}.partial")
        partial.write_text(text, "utf-8")
        partial.replace(file)
    return text
