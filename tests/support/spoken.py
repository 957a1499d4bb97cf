"""Real synthesised speech for the tests of the detector, with 1 as full scale."""

from functools import cache

import numpy as np

from personas.voices.piper import PiperVoice
from tests.support.nonspeech import RATE_HZ, at_level

SENTENCE = "We are open all morning, and you are very welcome."


@cache
def spoken(text=SENTENCE, voice="en_US-ljspeech-medium"):
    """At -20 dBFS, from its first audible sample to its last."""
    said = at_level(PiperVoice(voice).speak(text, rate_hz=RATE_HZ), -20)
    audible = np.flatnonzero(np.abs(said) > 0.01)
    return at_level(said[audible[0] : audible[-1] + 1], -20)


def cut_in_a_vowel(said, after_ms):
    """Up to the loudest sample of the 400 ms that follow this time."""
    start = after_ms * RATE_HZ // 1000
    return said[: start + np.abs(said[start : start + 3200]).argmax() + 1]
