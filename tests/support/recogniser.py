"""Open-vocabulary recognition, for tests of what the voices say."""

import re
from functools import cache

import numpy as np
import platformdirs

from orchestrator.settings import Settings
from orchestrator.store.files.storage import Storage
from workers import recognition, whisper


class OnDisk:
    """Test audio is nobody's, and recognising it again on every run would take minutes."""

    def __init__(self, folder):
        self._files = Storage(str(folder))

    def get(self, digest):
        return self._files.read(digest).decode() if self._files.has(digest) else None

    def __setitem__(self, digest, text):
        self._files.write(digest, text.encode())


def recognise(samples, rate_hz):
    """As the score job does."""
    folder = Settings().cache_dir
    return recognition.recognise(samples, rate_hz, kept=OnDisk(folder / "test-words"), cache_dir=folder)


def transcribe(samples, rate_hz):
    """Speech as words. Digits are forbidden, so a number is written as it was said."""
    model, figures = _load()
    return whisper.transcribe(model, np.asarray(samples, np.float32), rate_hz, figures)


def word_error_rate(said, heard):
    import jiwer

    # Only the spelling tells these two apart.
    texts = (text.lower().replace("sometime", "some time") for text in (said, heard))
    return jiwer.wer(*(" ".join(re.findall(r"[a-z0-9']+", text)) for text in texts))


@cache
def _load():
    # In int8, what it hears depends on the processor's instructions.
    model = whisper.load(platformdirs.user_cache_path("talkover"), "float32")
    vocabulary = model.hf_tokenizer.get_vocab(with_added_tokens=False)
    return model, [at for token, at in vocabulary.items() if re.search("[0-9$%£]", token)]
