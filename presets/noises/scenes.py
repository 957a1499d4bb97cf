"""The built-in noises: short sounds, and scenes that never stop."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from presets.noises.loops import LOOP_S, Samples, add_at, unit_rms
from presets.noises.talkers import HIGH_VOICE, LOW_VOICE, Speak, crowd, talker

# The parts that synthetic sounds are built from. Each gives an RMS of 1.

Curve = NDArray[np.floating]


def times_s(duration_s: float, rate_hz: int) -> Curve:
    return np.arange(round(duration_s * rate_hz)) / rate_hz


def hiss(rng: Generator, length: int, rate_hz: int, *, low_hz: float, fall_db_per_octave: float) -> Samples:
    """Gaussian noise. It is shaped as one period, so it has no seam."""
    hz = np.maximum(np.fft.rfftfreq(length, 1 / rate_hz), 1e-3)
    gains = hz ** (-fall_db_per_octave / (20 * np.log10(2))) / np.sqrt(1 + (low_hz / hz) ** 8)
    return unit_rms(np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gains, length))


def resonated(samples: Curve, rate_hz: int, peaks_hz: Sequence[float], *, width_hz: float) -> Samples:
    hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    gains = sum(1 / (1 + (2 * (hz - peak) / width_hz) ** 2) / rank for rank, peak in enumerate(peaks_hz, 1))
    return unit_rms(np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)))


def buzz(pitch_hz: Curve, rate_hz: int, *, harmonics: int) -> Samples:
    """A sawtooth that follows `pitch_hz`, without the harmonics that would alias."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / rate_hz
    top = min(harmonics, int(0.48 * rate_hz / pitch_hz.max()))
    return unit_rms(np.sum([np.sin(k * phase) / k for k in range(1, top + 1)], axis=0))


def ring(modes_hz: Curve, decay_s: float, rate_hz: int) -> Samples:
    """Something struck."""
    t = times_s(7 * decay_s, rate_hz)
    modes = [np.sin(2 * np.pi * hz * t) for hz in modes_hz if hz < 0.48 * rate_hz]
    return unit_rms(np.sum(modes, axis=0) * np.exp(-t / decay_s))


def swell(rng: Generator, length: int, rate_hz: int, *, fastest_hz: float, depth_db: float) -> Curve:
    """A gain that wanders by `depth_db` (one standard deviation) and ends where it began."""
    spectrum = np.fft.rfft(rng.standard_normal(length))
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    wander = unit_rms(np.fft.irfft(spectrum * ((hz > 0) & (hz <= fastest_hz)), length))
    return unit_rms(10 ** (wander * depth_db / 20))


# Synthetic short sounds. Each draws one take, dry and at any level.

_EDGE_DB = -25


def trimmed(samples: Samples) -> Samples:
    """From the first sample that is not faint beside the whole to the last."""
    loud = np.flatnonzero(np.abs(unit_rms(samples)) > 10 ** (_EDGE_DB / 20))
    return samples[loud[0] : loud[-1] + 1]


def _cough(rng: Generator, rate_hz: int) -> Samples:
    """A burst of breath through the vocal tract, with a voiced end."""
    formants_hz = np.array([550, 1450, 2500]) * rng.uniform(0.9, 1.2)
    pitch_hz, bursts = rng.uniform(170, 300), []
    for index in range(rng.integers(1, 4)):
        t = times_s(rng.uniform(0.3, 0.4), rate_hz)
        breath = rng.standard_normal(len(t)) * np.exp(-t / 0.08)
        voiced = buzz(pitch_hz * (1 - t), rate_hz, harmonics=20) * np.exp(-(((t - 0.19) / 0.04) ** 2))
        burst = resonated(breath + 0.25 * voiced, rate_hz, list(formants_hz), width_hz=500)
        bursts.append(0.75**index * burst * _gate(t, 0.008, 0.06))
    return unit_rms(np.concatenate(bursts))


def _sneeze(rng: Generator, rate_hz: int) -> Samples:
    """A hiss through the teeth, which bursts into a breathy vowel of falling pitch."""
    t = times_s(rng.uniform(0.4, 0.55), rate_hz)
    teeth = resonated(rng.standard_normal(len(t)), rate_hz, [3000, 2200], width_hz=1400) * np.exp(-t / 0.09)
    voiced = buzz(rng.uniform(280, 420) * (1 - 0.8 * t), rate_hz, harmonics=12)
    vowel = resonated(rng.standard_normal(len(t)) + 0.4 * voiced, rate_hz, [450, 1100, 2400], width_hz=500)
    return unit_rms((teeth + 0.6 * vowel * np.exp(-(((t - 0.17) / 0.09) ** 2))) * _gate(t, 0.006, 0.08))


def _baby(rng: Generator, rate_hz: int) -> Samples:
    """One wail: a high, wavering pitch that arches, through a short vocal tract."""
    t = times_s(rng.uniform(0.8, 1.3), rate_hz)
    arch = np.sin(np.pi * (t / t[-1]) ** 0.7)
    waver = 1 + 0.025 * np.sin(2 * np.pi * rng.uniform(6, 9) * t)
    tone = buzz(rng.uniform(470, 560) * (0.85 + 0.2 * arch) * waver, rate_hz, harmonics=10)
    wail = resonated(tone + 0.15 * rng.standard_normal(len(t)), rate_hz, [1150, 3100], width_hz=700)
    return unit_rms(wail * (0.6 + 0.4 * arch) * _gate(t, 0.03, 0.15))


def _bark(rng: Generator, rate_hz: int) -> Samples:
    """A rough tone whose pitch rises and falls."""
    pitch_hz = rng.uniform(300, 520)
    barks: list[Curve] = []
    for _ in range(rng.integers(1, 4)):
        t = times_s(rng.uniform(0.15, 0.22), rate_hz)
        arch = np.sin(np.pi * (t / t[-1]) ** 0.6)
        tone = buzz(pitch_hz * (0.65 + 0.35 * arch), rate_hz, harmonics=14)
        rough = tone + 0.7 * rng.standard_normal(len(t))
        bark = resonated(rough, rate_hz, [1.8 * pitch_hz, 1400, 2400], width_hz=450)
        barks += [bark * _gate(t, 0.012, 0.1), np.zeros(round(rng.uniform(0.12, 0.2) * rate_hz))]
    return unit_rms(np.concatenate(barks))


def _horn(rng: Generator, rate_hz: int) -> Samples:
    """Two buzzing tones, about a third apart."""
    t = times_s(rng.uniform(0.35, 1.1), rate_hz)
    pitch_hz = rng.uniform(390, 440) * (1 - 0.06 * np.exp(-t / 0.02))
    tones = buzz(pitch_hz, rate_hz, harmonics=12) + buzz(1.22 * pitch_hz, rate_hz, harmonics=12)
    return unit_rms((tones + resonated(tones, rate_hz, [2400], width_hz=900)) * _gate(t, 0.015, 0.04))


def _door(rng: Generator, rate_hz: int) -> Samples:
    """The panel's thud, and then the latch."""
    thud = ring(rng.uniform(70, 450, 8), rng.uniform(0.06, 0.09), rate_hz)
    t = np.arange(len(thud)) / rate_hz
    slam = thud + 4 * hiss(rng, len(t), rate_hz, low_hz=100, fall_db_per_octave=3) * np.exp(-t / 0.04)
    latch = ring(rng.uniform(1500, 3600, 5), 0.008, rate_hz)
    slam[round(rng.uniform(0.03, 0.07) * rate_hz) :][: len(latch)] += latch
    return unit_rms(slam * _gate(t, 0.002, 0.05))


def _gate(t: Curve, attack_s: float, release_s: float) -> Curve:
    return np.asarray(np.minimum(t / attack_s, 1) * np.minimum((t[-1] - t) / release_s, 1))


EVENTS: dict[str, Callable[[Generator, int], Samples]] = {
    "cough": _cough,
    "sneeze": _sneeze,
    "bark": _bark,
    "baby": _baby,
    "horn": _horn,
    "door": _door,
}


# The built-in noises that never stop, each as one dry loop.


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
