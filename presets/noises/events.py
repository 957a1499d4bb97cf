"""Synthetic short sounds. Each draws one take, dry and at any level."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from presets.noises.loops import Samples, unit_rms
from presets.noises.synthesis import Curve, buzz, hiss, resonated, ring, times_s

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
