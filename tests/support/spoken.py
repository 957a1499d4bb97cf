"""Real synthesised speech, with 1 as full scale."""

from functools import cache, partial
from pathlib import Path
from zlib import crc32

import numpy as np

from orchestrator.settings import Settings
from personas.voices import hub, piper
from tests.support.nonspeech import RATE_HZ, at_level
from workers.render.cache import ArrayCache

SENTENCE = "We are open all morning, and you are very welcome."
_RECIPE = crc32(Path(piper.__file__).read_bytes() + Path(hub.__file__).read_bytes())
_KEPT = ArrayCache(Settings().cache_dir / "test-speech")


def speak(voice, text, rate_hz=RATE_HZ, *, rate=1.0, seed=0):
    """As `PiperVoice.speak`, but the test processes share what they have made."""
    make = partial(piper.PiperVoice(voice).speak, text, rate=rate, seed=seed, rate_hz=rate_hz)
    return _KEPT.get((_RECIPE, voice, text, rate_hz, rate, seed), make).copy()


@cache
def spoken(text=SENTENCE, voice="en_US-ljspeech-medium"):
    """At -20 dBFS, from its first audible sample to its last."""
    said = at_level(speak(voice, text), -20)
    audible = np.flatnonzero(np.abs(said) > 0.01)
    return at_level(said[audible[0] : audible[-1] + 1], -20)


def cut_in_a_vowel(said, after_ms):
    """Up to the loudest sample of the 400 ms that follow this time."""
    start = after_ms * RATE_HZ // 1000
    return said[: start + np.abs(said[start : start + 3200]).argmax() + 1]
