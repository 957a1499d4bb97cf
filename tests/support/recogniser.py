"""Open-vocabulary recognition, for tests of what the voices say."""

import re
from functools import cache

import numpy as np
import platformdirs

from workers import whisper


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
