"""What is too slow to make during a call: the spoken lines and the models that hear."""

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reference_agent.audio import FULL_SCALE, RATE_HZ, Clip, Samples
from reference_agent.hearing.detector import SpeechModel
from reference_agent.hearing.recogniser import DecoderPool
from reference_agent.receptionist.dialogue import LINES
from reference_agent.receptionist.door import ENGLISH, SPANISH
from reference_agent.receptionist.wording import SPANISH_ANSWERS, SPANISH_GREETING

_VOICE, _SPANISH_VOICE = "en_US-ljspeech-medium", "ef_dora"
_SPANISH_LINES = (*SPANISH.lines, SPANISH_GREETING, *SPANISH_ANSWERS)
_LEVEL_DBFS = -20
_TRIM_BELOW_PEAK_DB = 40
_DECODERS = 16


@dataclass(frozen=True)
class Resources:
    """Shared by all the calls of one thread."""

    clips: Mapping[str, Clip]
    decoders: DecoderPool
    speech_model: SpeechModel


def load(cache_dir: Path, *, spanish: bool = False) -> Resources:
    """Synthesise any line that `cache_dir` lacks, which raises `VoiceError` if the voice cannot be had."""
    lines = (*LINES, *ENGLISH.lines, *(_SPANISH_LINES if spanish else ()))
    paths = {text: cache_dir / f"{_cache_key(text)}.npy" for text in lines}
    if missing := {text: path for text, path in paths.items() if not path.exists()}:
        cache_dir.mkdir(parents=True, exist_ok=True)
        _render(missing)
    clips = {text: Clip.of(np.load(path)) for text, path in paths.items()}
    return Resources(clips, DecoderPool(_DECODERS), SpeechModel())


def _cache_key(text: str) -> str:
    recipe = (_voice_of(text), RATE_HZ, _LEVEL_DBFS, _TRIM_BELOW_PEAK_DB, text)
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]


def synthesise(text: str) -> Clip:
    """For a text that is not known beforehand. It takes many frames."""
    return Clip.of(_speak(text, _VOICE))


def _voice_of(line: str) -> str:
    return _SPANISH_VOICE if line in _SPANISH_LINES else _VOICE


def _speak(text: str, name: str) -> Samples:
    # A warm start is spared these imports.
    from personas.voices.kokoro import KokoroVoice
    from personas.voices.piper import PiperVoice

    voice = KokoroVoice(name, "es") if name == _SPANISH_VOICE else PiperVoice(name)
    return _trim_and_level(voice.speak(text, rate=1.0, seed=0, rate_hz=RATE_HZ))


def _render(paths: Mapping[str, Path]) -> None:
    for text, path in paths.items():
        # Another agent may be starting on the same cache, and must never read half a file.
        draft = path.with_suffix(f".{uuid.uuid4().hex}.npy")
        np.save(draft, _speak(text, _voice_of(text)))
        draft.replace(path)


def _trim_and_level(speech: NDArray[np.float32]) -> Samples:
    audible = np.flatnonzero(np.abs(speech) > np.abs(speech).max() * 10 ** (-_TRIM_BELOW_PEAK_DB / 20))
    speech = speech[audible[0] : audible[-1] + 1]
    gain = FULL_SCALE * 10 ** (_LEVEL_DBFS / 20) / float(np.sqrt(np.mean(speech**2)))
    return np.array(np.rint(speech * gain).clip(-FULL_SCALE, FULL_SCALE - 1), np.int16)
