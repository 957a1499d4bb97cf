"""Running an echo path and its canceller as a call does, a frame at a time."""

from functools import cache

import numpy as np
import soxr

from presets.acoustics.render import render_echo
from presets.echo import EchoBank
from presets.model import Conditions
from tests.support.spoken import speak

_TEXT = (
    "Thank you for calling the clinic. We are open from nine until five on weekdays, and on Saturday "
    "mornings. If you would like to book an appointment, please tell me which day suits you best."
)
_MADE = {}


def remembered(key, make):
    if key not in _MADE:
        _MADE[key] = make()
    return _MADE[key]


@cache
def _spoken(voice):
    return speak(f"en_US-{voice}-medium", _TEXT, 16000)


def speech(voice, rate_hz, seconds=10):
    """At -20 dBFS, repeated or cut to length."""
    samples = np.resize(soxr.resample(_spoken(voice), 16000, rate_hz), seconds * rate_hz)
    return samples * np.float32(0.1) / samples.std()


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def lag_of(later, earlier):
    size = 2 * len(later)
    return int(np.abs(np.fft.irfft(np.fft.rfft(later, size) * np.fft.rfft(earlier, size).conj())).argmax())


def echo_path(rate_hz, *, seed=0, lag_samples=0, clips=None, **fields):
    conditions = Conditions(**{"name": "test", "echo_loss_db": 10, "echo_delay_ms": 100, **fields})
    return render_echo(conditions, seed, rate_hz, remembered, clips, lag_samples=lag_samples)


def frames_played(agent, rate_hz):
    """What the path is given at each tick: the frame before."""
    frame = rate_hz // 50
    return np.pad(agent, (frame, 0))[: len(agent)].reshape(-1, frame)


def echo_of(agent, path, rate_hz):
    bank = EchoBank(rate_hz // 50)
    bank.add(path)
    return np.concatenate([bank.process(played[None])[0] for played in frames_played(agent, rate_hz)])
