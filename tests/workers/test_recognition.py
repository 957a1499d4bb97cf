import numpy as np
import pytest

from orchestrator.settings import Settings
from personas.lines import speak_line
from personas.model import Persona
from scenarios.matching import match
from scenarios.words import RecognitionError
from workers import whisper
from workers.recognition import recognise

TEXT = "I can offer you Tuesday at ten fifteen"
NOISE = np.random.default_rng(0).integers(-999, 999, 8000).astype(np.int16)


def test_speech_is_recognised_once_and_then_read_from_disk(tmp_path):
    samples = (speak_line(Persona(name="test"), TEXT, take=0, rate_hz=8000) * 32767).astype(np.int16)
    whisper.load(Settings().cache_dir)
    (tmp_path / "models").symlink_to(Settings().cache_dir / "models")

    assert match(TEXT, recognise(samples, 8000, cache_dir=tmp_path)).found >= 0.9

    (stored,) = (tmp_path / "words").iterdir()
    stored.write_text("from the cache")
    assert recognise(samples, 8000, cache_dir=tmp_path) == "from the cache"


def test_silence_has_no_words_and_needs_no_model(tmp_path):
    assert recognise(np.zeros(8000, np.int16), 8000, cache_dir=tmp_path) == ""
    assert not list(tmp_path.iterdir())


def test_a_model_that_cannot_be_stored_is_a_clear_error(tmp_path):
    (tmp_path / "models").write_text("a file in the folder's place")
    with pytest.raises(RecognitionError, match=r"whisper-base could not be downloaded and stored.*Fix: "):
        recognise(NOISE, 8000, cache_dir=tmp_path)


def test_a_damaged_model_is_a_clear_error(tmp_path):
    (tmp_path / "models" / "openai-whisper-base").mkdir(parents=True)
    with pytest.raises(RecognitionError, match="Fix: delete that folder"):
        recognise(NOISE, 8000, cache_dir=tmp_path)


def test_a_model_that_cannot_be_downloaded_is_tried_again_only_after_a_while(tmp_path, monkeypatch):
    def offline(*name):
        tries.append(name)
        raise ConnectionError

    tries, counts = [], []
    monkeypatch.setattr(whisper, "fetch", offline)
    for now_s in (1000, 1060, 2000):
        monkeypatch.setattr("workers.recognition.monotonic", lambda now_s=now_s: now_s)
        with pytest.raises(RecognitionError, match="could not be downloaded"):
            recognise(NOISE, 8000, cache_dir=tmp_path)
        counts.append(len(tries))

    assert counts == [1, 1, 2]
