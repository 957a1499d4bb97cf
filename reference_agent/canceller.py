"""Subtracts the part of the echo that is a plain filtering of what the agent sent."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from reference_agent.audio import FRAME_SAMPLES, Bands, frames, in_bands
from reference_agent.upsampling import Signal

_TAPS = frames(560)
_BINS = FRAME_SAMPLES + 1
_FIRST_DOUBT = 0.02
_FRESH_STARTS = frames(400), frames(800), frames(1400)
_LEAST_DOUBT_SHARE = 1e-3
# A room may ring on this much from one tap to the next.
_RINGING = 0.6
_DRIFT = 2e-4
_NEAR_SMOOTHING = 0.5
_FIT_SMOOTHING = 0.15
_TINY = 1e-9


class EchoCanceller:
    """A Kalman filter for each frequency, over the last frames sent.

    It trusts a frame less the more of it is unexplained, so the caller's speech does not lead it astray.
    """

    def __init__(self) -> None:
        self._first_frames: list[tuple[Signal, Signal]] = []
        self._silent_frames = _TAPS
        self._start(np.ones(_TAPS))

    def _start(self, doubt_shares: NDArray[np.floating]) -> None:
        self._previous: Signal = np.zeros(FRAME_SAMPLES, np.float32)
        self._sent = np.zeros((_TAPS, _BINS), np.complex64)
        self._sent_power = np.zeros((_TAPS, _BINS), np.float32)
        self._path = np.zeros((_TAPS, _BINS), np.complex64)
        self._doubt = np.outer(_FIRST_DOUBT * doubt_shares, np.ones(_BINS)).astype(np.float32)
        self._near = np.zeros(_BINS, np.float32)
        self._count = 0
        self._removed = self._predicted = 0.0

    @property
    def fits(self) -> bool:
        """Whether it takes away the power that it predicts. It does not once the path or the delay moves."""
        return self._removed > 0.5 * self._predicted > 0

    @property
    def echo_bands(self) -> Bands:
        """The echo's power in each band by the path that it has learnt, whatever the phases."""
        power = ((self._path.real**2 + self._path.imag**2 + self._doubt) * self._sent_power).sum(axis=0)
        return in_bands(power)

    @property
    def focused(self) -> bool:
        """Whether it has had time to find where the echo lies."""
        return self._count > _FRESH_STARTS[0]

    @property
    def settled(self) -> bool:
        return self._count > _FRESH_STARTS[1]

    def cancel(self, heard: Signal, sent: Signal | None) -> Signal:
        self._silent_frames = self._silent_frames + 1 if sent is None else 0
        if self._silent_frames > _TAPS + 1:
            self._removed = self._predicted = 0.0
            return heard
        pair = heard, np.zeros_like(heard) if sent is None else sent
        if self._count in _FRESH_STARTS and self._path.any():
            self._focus()
        if self._count < _FRESH_STARTS[-1] and (self._count or sent is not None):
            self._first_frames.append(pair)
        return self._filter(*pair) if self._first_frames else heard

    def _focus(self) -> None:
        """An echo fills few of the taps. Learning again with the rest all but ruled out is far quicker."""
        strength = (np.abs(self._path).astype(np.float64) ** 2).sum(axis=1) ** 2
        for tap in range(1, _TAPS):
            strength[tap] = max(strength[tap], _RINGING * strength[tap - 1])
        self._start(strength / strength.max() + _LEAST_DOUBT_SHARE)
        for pair in self._first_frames:
            self._filter(*pair)

    def _filter(self, heard: Signal, sent: Signal) -> Signal:
        self._remember(sent)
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
