"""Loops of other people's speech, all cut from a few synthesised sentences."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from numpy.random import Generator

from presets.noises.loops import LOOP_S, Samples, loud_span, unit_rms

Speak = Callable[[str, str], Samples]
Sentence = tuple[str, str]

# Small talk with no request, number or answer in it, so that an agent has nothing to act on.
LOW_VOICE = [
    ("en_US-john-medium", "They painted the whole kitchen yellow while we were away."),
    ("en_US-john-medium", "My brother thinks the garden gets more sun in the afternoon."),
    ("en_US-john-medium", "We walked along the river as far as the old bridge."),
    ("en_US-john-medium", "The bakery on the corner has been very busy lately."),
    ("en_US-john-medium", "Her cousin is moving to a village near the coast."),
]
HIGH_VOICE = [
    ("en_US-ljspeech-medium", "Heavy showers will spread across the hills this evening."),
    ("en_US-ljspeech-medium", "The visitors scored twice shortly after the break."),
    ("en_US-ljspeech-medium", "A rare painting has gone on show at the museum."),
]

_CROWD_SPEEDS = (0.86, 0.95, 1.04, 1.13)


def talker(
    rng: Generator, sentences: Sequence[Sentence], speak: Speak, rate_hz: int, *, speed: float = 1
) -> Samples:
    """Whole sentences, played at about `speed` so as to fill a loop exactly. That moves the pitch too."""
    from scipy.signal import resample

    length = LOOP_S * rate_hz
    said: list[Samples] = []
    for voice, text in cycle(sentences):
        spoken = speak(voice, text)
        pause = round(rng.uniform(0.15, 0.4) * rate_hz)
        sentence = np.pad(unit_rms(spoken[loud_span(spoken, rate_hz, 40)]), (0, pause))
        if said and sum(map(len, said)) + len(sentence) / 2 > speed * length:
            break
        said.append(sentence)
    return unit_rms(resample(np.concatenate(said), length))


def crowd(rng: Generator, speak: Speak, rate_hz: int) -> Samples:
    loops = []
    for sentences in (LOW_VOICE, HIGH_VOICE):
        for speed in _CROWD_SPEEDS:
            shuffled = [sentences[index] for index in rng.permutation(len(sentences))]
            loop = talker(rng, shuffled, speak, rate_hz, speed=speed)
            loops.append(np.roll(loop, rng.integers(len(loop))))
    return unit_rms(np.sum(loops, axis=0))
