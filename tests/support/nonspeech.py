"""What agents play that is no speech, and tracks to put it in. All is at 8 kHz, with 1 as full scale."""

import numpy as np

from presets.g711 import decode_ulaw, encode_ulaw

RATE_HZ, PER_MS = 8000, 8


def at_level(sound, level_dbfs):
    return sound * 10 ** (level_dbfs / 20) / np.sqrt(np.mean(sound**2))


def silence(length_ms):
    return np.zeros(round(length_ms * PER_MS))


def phone_track(*pieces, bed=0):
    """One after another, over the bed and through G.711."""
    return decode_ulaw(encode_ulaw(((np.concatenate(pieces) + bed).clip(-1, 1) * 32767).astype(np.int16)))


def typing(rng, length):
    track, at, t = np.zeros(length + 400), 0, np.arange(400)
    decay, thud_hz, thud = rng.uniform(30, 90), rng.uniform(300, 2500), rng.choice([0, 2])
    while at < length:
        stroke = rng.normal(size=400) + thud * np.sin(
            2 * np.pi * thud_hz * rng.uniform(0.9, 1.1) * t / RATE_HZ
        )
        track[at : at + 400] = stroke * np.exp(-t / decay) * rng.uniform(0.4, 1)
        at += int(rng.uniform(70, 220) * PER_MS)
    return track[:length]


def bursts(rng, length):
    noise = np.convolve(rng.normal(size=length), np.ones(rng.integers(1, 8)), "same")
    return noise * _cadence(length, rng.uniform(100, 600), rng.uniform(60, 400))


def beeps(rng, length):
    return _sines([rng.uniform(350, 2000)], length) * _cadence(
        length, rng.uniform(100, 500), rng.uniform(80, 500)
    )


def ringing(rng, length):
    return _sines([(440, 480), (400, 450), (425,)][rng.integers(3)], length) * _cadence(length, 1000, 400)


def dtmf(rng, length):
    keys = [
        (rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477])) for _ in range(length // 1440 + 1)
    ]
    return np.concatenate([np.r_[_sines(key, 800), np.zeros(640)] for key in keys])[:length]


def chimes(rng, length):
    return _tune(rng, length, 500, lambda hz, t: _sines([hz, 2.76 * hz], len(t)) * np.exp(-5 * t))


def plucked(rng, length):
    return _tune(rng, length, 150, lambda hz, t: _harmonics(np.full(len(t), hz), 1.5) * np.exp(-7 * t))


def chords(rng, length):
    def chord(hz, t):
        return sum(_harmonics(np.full(len(t), hz * step), 2) for step in (1, 1.26, 1.5)) * np.minimum(
            1, 40 * t
        )

    return _tune(rng, length, 130, chord)


def bowed(rng, length):
    """With vibrato, so that its pitch moves as a voice's does."""
    return _tune(
        rng, length, 200, lambda hz, t: _harmonics(hz * (1 + 0.012 * np.sin(35 * t)), 1) * np.tanh(30 * t)
    )


def band(rng, length):
    return (
        at_level(plucked(rng, length), 0)
        + at_level(chords(rng, length), -5)
        + at_level(typing(rng, length), -8)
    )


SIGNALS = typing, bursts, beeps, ringing, dtmf, chimes
MUSIC = plucked, chords, bowed, band


def _cadence(length, on_ms, off_ms):
    return np.arange(length) / PER_MS % (on_ms + off_ms) < on_ms


def _sines(frequencies_hz, length):
    return sum(np.sin(2 * np.pi * hz * np.arange(length) / RATE_HZ) for hz in frequencies_hz if hz < 3900)


def _harmonics(pitch_hz, fall):
    phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ
    return sum(np.sin(k * phase) / k**fall for k in range(1, int(3900 / pitch_hz.max()) + 1))


def _tune(rng, length, lowest_hz, note):
    beat, notes = round(rng.uniform(150, 300) * PER_MS), []
    while sum(map(len, notes)) < length:
        t = np.arange(beat * rng.integers(1, 3)) / RATE_HZ
        notes.append(note(lowest_hz * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 12]) / 12), t))
    return np.concatenate(notes)[:length]
