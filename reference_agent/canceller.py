"""Subtracts the part of the echo that is a plain filtering of what the agent sent."""

import numpy as np
from scipy.fft import irfft, rfft

from reference_agent.audio import FRAME_SAMPLES, frames
from reference_agent.upsampling import Signal

_TAPS = frames(560)
_BINS = FRAME_SAMPLES + 1
_FIRST_DOUBT = 0.02
_DRIFT = 2e-4
_NEAR_SMOOTHING = 0.5
_FIT_SMOOTHING = 0.15
_TINY = 1e-9


class EchoCanceller:
    """A Kalman filter for each frequency, over the last frames sent.

    It trusts a frame less the more of it is unexplained, so the caller's speech does not lead it astray.
    """

    def __init__(self) -> None:
        self._previous: Signal = np.zeros(FRAME_SAMPLES, np.float32)
        self._sent = np.zeros((_TAPS, _BINS), np.complex64)
        self._sent_power = np.zeros((_TAPS, _BINS), np.float32)
        self._path = np.zeros((_TAPS, _BINS), np.complex64)
        self._doubt = np.full((_TAPS, _BINS), _FIRST_DOUBT, np.float32)
        self._near = np.zeros(_BINS, np.float32)
        self._silent_frames = _TAPS
        self._count = 0
        self._removed = self._predicted = 0.0

    @property
    def fits(self) -> bool:
        """Whether it takes away the power that it predicts. It does not once the path or the delay moves."""
        return self._removed > 0.5 * self._predicted > 0

    def cancel(self, heard: Signal, sent: Signal | None) -> Signal:
        self._silent_frames = self._silent_frames + 1 if sent is None else 0
        if self._silent_frames > _TAPS + 1:
            self._removed = self._predicted = 0.0
            return heard
        self._remember(np.zeros_like(heard) if sent is None else sent)
        echo = irfft((self._path * self._sent).sum(axis=0))[FRAME_SAMPLES:]
        rest: Signal = heard - echo
        self._adapt(rest)
        self._removed += _FIT_SMOOTHING * (float(heard @ heard - rest @ rest) - self._removed)
        self._predicted += _FIT_SMOOTHING * (float(echo @ echo) - self._predicted)
        return rest

    def _remember(self, sent: Signal) -> None:
        spectrum = rfft(np.concatenate((self._previous, sent)))
        self._previous = sent
        self._sent[1:], self._sent_power[1:] = self._sent[:-1], self._sent_power[:-1]
        self._sent[0], self._sent_power[0] = spectrum, np.abs(spectrum) ** 2

    def _adapt(self, rest: Signal) -> None:
        error = rfft(np.concatenate((np.zeros_like(rest), rest)))
        self._near += _NEAR_SMOOTHING * (np.abs(error) ** 2 - self._near)
        expected = self._doubt * self._sent_power
        weight = 1 / (expected.sum(axis=0) + 2 * self._near + _TINY)
        self._path += self._sent.conj() * (error * weight) * self._doubt
        self._doubt *= 1 - expected * (0.5 * weight)
        # The spectra allow twice as long a response as is real. Cutting it is dear, so taps take turns.
        self._count += 1
        turn = slice(self._count % 4, None, 4)
        self._path[turn] = rfft(irfft(self._path[turn])[:, :FRAME_SAMPLES], 2 * FRAME_SAMPLES)
        self._doubt[turn] += 4 * _DRIFT * np.abs(self._path[turn]) ** 2
