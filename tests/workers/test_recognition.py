import numpy as np
import pytest
from sqlalchemy import update

from orchestrator.settings import Settings
from orchestrator.store.schema.tables import recognised_words
from personas.lines import speak_line
from personas.model import Persona
from scenarios.language.english import ENGLISH
from scenarios.language.matching import match
from scenarios.language.words import RecognitionError
from tests.support.stored import ready_run
from workers import whisper
from workers.recognition import recognise, recogniser

TEXT = "I can offer you Tuesday at ten fifteen"
NOISE = np.random.default_rng(0).integers(-999, 999, 8000).astype(np.int16)


def test_speech_is_recognised_once_for_a_run_and_kept_with_it(lite_db):
    samples = (speak_line(Persona(name="test"), TEXT, take=0, rate_hz=8000) * 32767).astype(np.int16)
    first, second = (recogniser(Settings().cache_dir, lite_db, ready_run(lite_db, 1)) for _ in range(2))

    assert match(TEXT, first(samples, 8000), ENGLISH).found >= 0.9

    with lite_db.write() as connection:
        assert connection.execute(update(recognised_words).values(text="kept")).rowcount == 1
    assert first(samples, 8000) == "kept"
    assert match(TEXT, second(samples, 8000), ENGLISH).found >= 0.9


def test_silence_has_no_words_and_needs_no_model(tmp_path):
    assert recognise(np.zeros(8000, np.int16), 8000, kept={}, cache_dir=tmp_path) == ""
    assert not list(tmp_path.iterdir())


def test_a_model_that_cannot_be_stored_is_a_clear_error(tmp_path):
    (tmp_path / "models").write_text("a file in the folder's place")
    with pytest.raises(RecognitionError, match=r"whisper-base could not be downloaded and stored.*Fix: "):
        recognise(NOISE, 8000, kept={}, cache_dir=tmp_path)


def test_a_damaged_model_is_a_clear_error(tmp_path):
    (tmp_path / "models" / "openai-whisper-base").mkdir(parents=True)
    with pytest.raises(RecognitionError, match="Fix: delete that folder"):
        recognise(NOISE, 8000, kept={}, cache_dir=tmp_path)


def test_a_model_that_cannot_be_downloaded_is_tried_again_only_after_a_while(tmp_path, monkeypatch):
    def offline(*name):
        tries.append(name)
        raise ConnectionError

    tries, counts = [], []
    monkeypatch.setattr(whisper, "fetch", offline)
    for now_s in (1000, 1060, 2000):
        monkeypatch.setattr("workers.recognition.monotonic", lambda now_s=now_s: now_s)
        with pytest.raises(RecognitionError, match="could not be downloaded"):
            recognise(NOISE, 8000, kept={}, cache_dir=tmp_path)
        counts.append(len(tries))

    assert counts == [1, 1, 2]
