"""Kokoro's voices: one model for several languages, and a small file for each voice."""

from __future__ import annotations

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from personas.voices.base import VoiceError
from personas.voices.hub import REVISIONS, fetch
from personas.voices.piper import phonemise, session_of

FOLDER_VARIABLE = "TALKOVER_VOICES_DIR"
_REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
_RATE_HZ = 24_000
# A voice has a style for each length of sentence that the model takes.
_MOST_PHONEMES, _STYLE_SIZE = 510, 256
# The model was taught these as single sounds.
_JOINED = {"t\u0283": "\u02a7", "d\u0292": "\u02a4"}


class KokoroVoice:
    """A voice such as `ef_dora`, fetched and loaded when it first speaks. It has one take of each text."""

    def __init__(self, name: str, locale: str) -> None:
        self.name, self._locale = name, locale

    def speak(self, text: str, *, rate: float = 1.0, seed: int = 0, rate_hz: int) -> NDArray[np.float32]:
        import soxr

        styles = _styles(self.name, os.environ.get(FOLDER_VARIABLE))
        session, ids_of = _model()
        sentences = []
        for phonemes in phonemise(text, self._locale):
            for apart, joined in _JOINED.items():
                phonemes = phonemes.replace(apart, joined)
            ids = [ids_of[phoneme] for phoneme in phonemes if phoneme in ids_of]
            if len(ids) >= _MOST_PHONEMES:
                raise VoiceError(f"a sentence is too long for the voice {self.name}", "split it in two")
            inputs = {
                "input_ids": np.array([[0, *ids, 0]], np.int64),
                "style": styles[len(ids)][None],
                "speed": np.array([rate], np.float32),
            }
            sentences.append(np.ravel(session.run(None, inputs)[0]))
        if not sentences:
            raise VoiceError(f"the voice {self.name} finds nothing to say in {text!r}", "write it as words")
        return np.asarray(soxr.resample(np.concatenate(sentences), _RATE_HZ, rate_hz), dtype=np.float32)


@cache
def _styles(name: str, folder: str | None) -> NDArray[np.float32]:
    file = Path(folder, f"{name}.bin") if folder else None
    if file is None or not file.is_file():
        fix = f"check the name, or put {name}.bin in a folder and set {FOLDER_VARIABLE} to it"
        file = _fetched(f"voices/{name}.bin", fix)
    styles = np.fromfile(file, np.float32)
    if len(styles) < _MOST_PHONEMES * _STYLE_SIZE or len(styles) % _STYLE_SIZE:
        raise VoiceError(f"{file} is not a Kokoro voice", "download it again")
    return styles.reshape(-1, _STYLE_SIZE)


@cache
def _model() -> tuple[Any, dict[str, int]]:
    fix = "run once on a machine with a network, and copy its Hugging Face cache to this one"
    tokenizer, model = (_fetched(file, fix) for file in ("tokenizer.json", "onnx/model.onnx"))
    return session_of(str(model)), json.loads(tokenizer.read_bytes())["model"]["vocab"]


def _fetched(file: str, fix: str) -> Path:
    try:
        return fetch(_REPOSITORY, file)
    except Exception as error:  # The hub's client lets those of its HTTP library through.
        url = f"https://huggingface.co/{_REPOSITORY}/blob/{REVISIONS[_REPOSITORY]}/{file}"
        raise VoiceError(f"{url} could not be downloaded ({type(error).__name__})", fix) from error
