"""The built-in noises that never stop, each as one dry loop."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from presets.noises.loops import LOOP_S, Samples, add_at, unit_rms
from presets.noises.synthesis import Curve, buzz, hiss, ring, swell
from presets.noises.talkers import HIGH_VOICE, LOW_VOICE, Speak, crowd, talker


class _Parts:
    """Loops at an RMS of 1, so that a scene's weights are its balance."""

    def __init__(self, rng: Generator, rate_hz: int, speak: Speak) -> None:
        self._rng, self._rate_hz, self._speak = rng, rate_hz, speak
        self._length = LOOP_S * rate_hz

    def hiss(self, low_hz: float, fall_db_per_octave: float) -> Samples:
        return hiss(
            self._rng, self._length, self._rate_hz, low_hz=low_hz, fall_db_per_octave=fall_db_per_octave
        )

    def swell(self, fastest_hz: float, depth_db: float) -> Curve:
        return swell(self._rng, self._length, self._rate_hz, fastest_hz=fastest_hz, depth_db=depth_db)

    def motor(self, pitch_hz: int, wander_db: float = 0) -> Samples:
        # A whole mean pitch is a whole number of cycles in the loop.
        wander = self.swell(0.4, wander_db).astype(np.float64)
        return buzz(pitch_hz * wander / wander.mean(), self._rate_hz, harmonics=12)

    def clatter(self, per_s: float) -> Samples:
        rng, loop = self._rng, np.zeros(self._length, np.float32)
        for start in rng.integers(self._length, size=round(per_s * LOOP_S)):
            modes_hz = rng.uniform(900, 2600) * np.array([1, 1.47, 2.09, 2.8])
            clink = ring(modes_hz, rng.uniform(0.01, 0.06), self._rate_hz)
            add_at(loop, start, clink * np.float32(rng.uniform(0.3, 1)))
        return unit_rms(loop)

    def music(self) -> Samples:
        loop = np.zeros(self._length, np.float32)
        for start in range(0, self._length, self._rate_hz // 2):
            root_hz = 220 * 2 ** (self._rng.choice([0, 3, 5, 7, 10]) / 12)
            add_at(loop, start, ring(root_hz * np.array([1, 1.5, 2, 3]), 0.3, self._rate_hz))
        return unit_rms(loop)

    def crowd(self) -> Samples:
        return crowd(self._rng, self._speak, self._rate_hz)

    def talker(self) -> Samples:
        # Slowed, so that it differs from a caller who has the same voice.
        return talker(self._rng, LOW_VOICE, self._speak, self._rate_hz, speed=0.9)

    def presenters(self) -> Samples:
        turns = [sentence for pair in zip(HIGH_VOICE, LOW_VOICE, strict=False) for sentence in pair]
        return talker(self._rng, turns, self._speak, self._rate_hz, speed=1.05)


_SCENES: dict[str, Callable[[_Parts], Curve]] = {
    "white": lambda p: p.hiss(50, 0),
    "pink": lambda p: p.hiss(50, 3),
    "ventilation": lambda p: p.hiss(200, 4),
    "road": lambda p: p.hiss(60, 5),
    "wind": lambda p: (p.hiss(60, 8) * p.swell(8, 3) + 0.3 * p.hiss(400, 6)) * p.swell(1, 3),
    "street": lambda p: (
        p.hiss(60, 5)
        + 0.8 * p.hiss(700, 7) * p.swell(0.5, 6)
        + 0.4 * p.motor(55, 1.5) * p.swell(0.4, 5)
        + 0.3 * p.motor(90, 1.5) * p.swell(0.4, 5)
    ),
    "cafe": lambda p: p.crowd() + 0.35 * p.clatter(2) + 0.3 * p.hiss(100, 4),
    "kitchen": lambda p: (
        p.hiss(150, 4) + 0.3 * p.motor(100) + 0.6 * p.hiss(1200, 2) * p.swell(25, 3) + 0.5 * p.clatter(1.5)
    ),
    "babble": lambda p: p.crowd(),
    "distant-talker": lambda p: p.talker(),
    "television": lambda p: p.presenters() + 0.25 * p.music(),
}


def scene(name: str, rng: Generator, rate_hz: int, speak: Speak) -> Samples:
    return unit_rms(_SCENES[name](_Parts(rng, rate_hz, speak)))
