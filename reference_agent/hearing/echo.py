"""Subtracts what it can of the agent's own echo, and gates the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from reference_agent.audio import (
    BAND_COUNT,
    FRAME_MS,
    FRAME_SAMPLES,
    Bands,
    Signal,
    frames,
    in_bands,
    power_ratio,
)

# Subtracts the part of the echo that is a plain filtering of what the agent sent.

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


# The self-echo gate: how much of what the agent hears could be its own voice coming back.

_MAX_DELAY_MS, _DIED_AWAY_MS = 380, 1600
_REVERB_DECAY = power_ratio(-60 * FRAME_MS / 800)
# A distorting loudspeaker or a codec spreads a little of each band over the others.
_SPREAD = power_ratio(-30)
_WORST_COUPLING = power_ratio(-5)
# A room returns some pitches well above the average that is learnt for their band.
_HEADROOM = power_ratio(5)
_MEMORY_MS = 3000
# What a canceller leaves shrinks quickly as it learns, but is never relied on to vanish.
_RESIDUE_MEMORY_MS = 600
_LEAST_RESIDUE = power_ratio(-15)
_FAINTEST_COUPLING = power_ratio(-35)
_TYPICAL_BAND_POWER = power_ratio(-20) / BAND_COUNT
# The worst case counts as two frames of evidence, and fades within a short greeting.
_PRIOR_POWER = 2 * _TYPICAL_BAND_POWER
_PRIOR_FADE = power_ratio(-0.8)
# A band that has hardly been played may return this much more than the rest do.
_UNTRIED_BAND = power_ratio(3)


class _Coupling:
    """How much of each band comes back."""

    def __init__(self, memory_ms: int) -> None:
        self.bound: Bands = np.full(BAND_COUNT, _WORST_COUPLING)
        self._memory = 1 - FRAME_MS / memory_ms
        self._played: Bands = np.zeros(BAND_COUNT)
        self._returned: Bands = np.zeros(BAND_COUNT)
        self._prior = _PRIOR_POWER * BAND_COUNT
        self.overall = _WORST_COUPLING

    def learn(self, played: Bands, returned: Bands, envelope: Bands) -> None:
        self._played = self._played * self._memory + played
        # The cap keeps a caller's first syllable from passing for a much louder echo.
        cap = envelope * np.maximum(self.bound, _FAINTEST_COUPLING)
        self._returned = self._returned * self._memory + np.minimum(returned, cap)
        if played.sum() > _TYPICAL_BAND_POWER:
            self._prior *= _PRIOR_FADE
        assumed = self._prior * _WORST_COUPLING
        self.overall = float((self._returned.sum() + assumed) / (self._played.sum() + self._prior))
        each = (self._returned + _PRIOR_POWER * _UNTRIED_BAND * self.overall) / (self._played + _PRIOR_POWER)
        self.bound = np.minimum(_HEADROOM * each, _WORST_COUPLING)


class EchoGate:
    """Bounds the echo in each band by the loudest thing played there lately, times the path's coupling.

    It needs neither the delay nor a linear path, so it holds through codecs, jitter and a handset's own
    echo control. It assumes a leaky path at first, and learns the real one while the caller is silent.
    """

    def __init__(self) -> None:
        self._recent = np.zeros((frames(_MAX_DELAY_MS) + 1, BAND_COUNT))
        self._cursor = self._silent_frames = 0
        self._envelope: Bands = np.zeros(BAND_COUNT)
        self._echo = _Coupling(_MEMORY_MS)
        self._residue = _Coupling(_RESIDUE_MEMORY_MS)

    @property
    def line_echoes(self) -> bool:
        return self._echo.overall > _FAINTEST_COUPLING

    def forget_residue(self) -> None:
        """For a canceller that starts again, and so leaves more than the last one did."""
        self._residue = _Coupling(_RESIDUE_MEMORY_MS)

    def advance(self, playing: Bands) -> None:
        power = playing.sum()
        self._silent_frames = 0 if power else self._silent_frames + 1
        if self._silent_frames > frames(_DIED_AWAY_MS):
            return
        self._recent[self._cursor] = playing + _SPREAD * power
        self._cursor = (self._cursor + 1) % len(self._recent)
        self._envelope = np.maximum(self._recent.max(axis=0), self._envelope * _REVERB_DECAY)

    def ceiling(self, *, cancelled: bool) -> Bands:
        """The most echo that this frame can hold, as it came or after the canceller."""
        coupling = self._echo.bound
        if cancelled:
            coupling = np.minimum(np.maximum(self._residue.bound, _LEAST_RESIDUE * coupling), coupling)
        ceiling: Bands = self._envelope * coupling
        return ceiling

    def learn(self, heard: Bands, left: Bands, floor: Bands) -> None:
        """Take what the frame holds over the noise, before and after the canceller, as a measure."""
        if self._envelope.sum() < _TYPICAL_BAND_POWER:
            return
        # Only the oldest frame has surely come back. Counting newer ones would take a late echo for none.
        played = self._recent[self._cursor]
        self._echo.learn(played, np.maximum(heard - floor, 0), self._envelope)
        if self.line_echoes:
            self._residue.learn(played, np.maximum(left - floor, 0), self._envelope)
