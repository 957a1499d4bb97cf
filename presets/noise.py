"""Synthetic background noise, as seamless loops."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from presets.catalog import Device, Noise
from presets.devices import through_microphone

_LOOP_S = 8
_GLOBAL_RANDOM = threading.Lock()


def noise_loop(noise: Noise, device: Device | None, *, seed: int, rate_hz: int) -> NDArray[np.float32]:
    """The noise as the microphone gives it, at an RMS of 1."""
    from audiomentations import AddColorNoise, HighPassFilter

    length, margin = _LOOP_S * rate_hz, rate_hz // 2
    silence = np.zeros(length + 3 * margin, np.float32)
    decay = -noise.fall_db_per_octave
    colour = AddColorNoise(0, 0, min_f_decay=decay, max_f_decay=decay, n_fft=rate_hz // 4, p=1)
    # It takes its level from one signal, and can then add the noise to another.
    colour.randomize_parameters(silence + 1, rate_hz)
    with _seeded_global_random(seed):
        samples = np.asarray(colour.apply(silence, rate_hz), np.float32)
    samples = HighPassFilter(noise.low_hz, noise.low_hz, min_rolloff=24, max_rolloff=24, p=1)(
        samples, rate_hz
    )
    if device is not None:
        samples = through_microphone(samples, device, rate_hz)

    # Skip the filters' settling, and fade what follows the loop's end into its start at equal power.
    loop, after = samples[margin:][:length], samples[margin + length :][:margin]
    angle = np.linspace(0, np.pi / 2, margin)
    loop[:margin] = loop[:margin] * np.sin(angle) + after * np.cos(angle)
    return _at_rms(loop, 1)


def mix_loops(loops: Sequence[tuple[NDArray[np.float32], int]], level_dbfs: float) -> NDArray[np.float32]:
    """Loops, each begun at its own offset, in equal parts at one overall level."""
    mixed = np.sum([np.roll(loop, -offset) for loop, offset in loops], axis=0)
    return _at_rms(mixed, 10 ** (level_dbfs / 20))


def _at_rms(samples: NDArray[np.float32], rms: float) -> NDArray[np.float32]:
    return samples * np.float32(rms / np.sqrt(np.mean(samples**2, dtype=np.float64)))


@contextmanager
def _seeded_global_random(seed: int) -> Iterator[None]:
    """audiomentations draws its noise from numpy's global generator."""
    with _GLOBAL_RANDOM:
        state = np.random.get_state()
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            np.random.set_state(state)
