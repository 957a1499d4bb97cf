"""Finds the sound that is neither the line's steady noise nor the agent's own echo."""

import math
from dataclasses import dataclass

import numpy as np

from reference_agent.audio import (
    BAND_COUNT,
    FRAME_MS,
    FRAME_SAMPLES,
    FULL_SCALE,
    Bands,
    Samples,
    Signal,
    band_powers,
    frames,
    power_ratio,
)
from reference_agent.hearing.echo import EchoCanceller, EchoGate
from reference_agent.settings import Fault

SETTLE_MS = 300
"""How long the agent listens to a new line before it trusts its noise floor."""

_FLOOR_WINDOW_MS = 5000
_LEVEL_SMOOTHING = 0.25
_FLOOR_SMOOTHING = 0.03
_QUIET_OVER_LOWEST = power_ratio(2)
_NOISE_PEAK = power_ratio(6)
_QUIETEST_VOICE = power_ratio(-52)
_QUIETEST_BAND = _QUIETEST_VOICE / BAND_COUNT
_MIN_LOUD_BANDS = 2
_FAINT_OVER_FLOOR = power_ratio(2)
_FADE_DB_PER_FRAME = 3
# The most that comes back, over what the canceller predicts: once it has been taken away, and before.
_LEFT_OF_ECHO, _MOST_OF_ECHO = power_ratio(4), power_ratio(13)
# On a slower network the echo may lie beyond the canceller's reach, and its prediction means nothing.
_MOST_LAG_MS = 120
_PROMPT_GAP_MS = 300
_LATE_GATE_MS = 800
_HIGH_GATE = power_ratio(-30)


@dataclass(frozen=True)
class Energy:
    signal: Signal
    """The frame, after the echo canceller."""
    heard: Bands
    floor: Bands
    own: Bands
    """What is left of each band once the most echo that it can hold is taken away."""
    loud: bool
    echo: bool

    def could_be_fading(self, frames_since_loud: int) -> bool:
        """Words fade out under the level that proves speech. Missing that would lengthen every pause."""
        masked_db = 10 * math.log10(max(self.floor.sum() / _QUIETEST_VOICE, 1))
        if frames_since_loud <= masked_db / _FADE_DB_PER_FRAME:
            return True
        over_floor = self.own / (self.floor + _QUIETEST_BAND)
        return bool(np.minimum(over_floor, _NOISE_PEAK).mean() > _FAINT_OVER_FLOOR)


def _stands_out(heard: Bands, floor: Bands) -> bool:
    if heard.sum() <= _QUIETEST_VOICE:
        return False
    unexplained = heard - _NOISE_PEAK * floor
    excess = unexplained[unexplained > 0]
    return len(excess) >= _MIN_LOUD_BANDS and bool(excess.sum() > _QUIETEST_VOICE)


class _NoiseFloor:
    """The mean spectrum of the line's quietest moments. Speech leaves gaps and steady noise does not."""

    def __init__(self) -> None:
        self._floor: Bands = np.zeros(BAND_COUNT)
        self._level = 0.0
        self._recent_levels = np.full(frames(_FLOOR_WINDOW_MS), np.inf)
        self._count = 0

    def update(self, heard: Bands) -> Bands:
        self._level += _LEVEL_SMOOTHING * (heard.sum() - self._level)
        self._count += 1
        if self._count < frames(SETTLE_MS):
            self._floor += (heard - self._floor) / self._count
            return heard
        self._recent_levels[self._count % len(self._recent_levels)] = self._level
        if self._level <= _QUIET_OVER_LOWEST * self._recent_levels.min():
            # A hiss such as "s" barely moves the level, so the cap keeps it out of the upper bands.
            noise = np.minimum(heard, _NOISE_PEAK * self._floor + _QUIETEST_BAND)
            self._floor += _FLOOR_SMOOTHING * (noise - self._floor)
        return self._floor


class EnergyMeter:
    def __init__(self, faults: frozenset[Fault]) -> None:
        self._faults = faults
        self._noise = _NoiseFloor()
        self._gate = EchoGate()
        self._canceller = EchoCanceller()
        self._previous: Samples = np.zeros(FRAME_SAMPLES, np.int16)
        self._previous_rest = self._previous
        self._learnt_lag_ms = 0
        self._silent_frames = self._prompt_frames = frames(_PROMPT_GAP_MS + _LATE_GATE_MS)

    @property
    def gates_echo(self) -> bool:
        late = Fault.LATE_ECHO_GATE in self._faults and self._prompt_frames < frames(_LATE_GATE_MS)
        return not late and Fault.NO_ECHO_GATE not in self._faults

    def measure(
        self, frame: Samples, playing: Bands, sent: Samples | None, *, lag_ms: int, mid_speech: bool
    ) -> Energy:
        self._follow_prompt(sounding=bool(playing.any()))
        self._gate.advance(playing)
        self._follow_lag(lag_ms)
        raw = _signal(frame)
        cancels = self._gate.line_echoes and Fault.NO_ECHO_GATE not in self._faults
        signal = self._canceller.cancel(raw, _signal(sent) if sent is not None and cancels else None)
        rest = frame if signal is raw else _samples(signal)
        heard = band_powers(self._previous, frame)
        left = heard if signal is raw else band_powers(self._previous_rest, rest)
        self._previous, self._previous_rest = frame, rest
        floor = self._noise.update(heard)
        cancelled = self._canceller.fits
        ceiling = self._gate.ceiling(cancelled=cancelled)
        if self._canceller.focused and signal is not raw and lag_ms < _MOST_LAG_MS:
            share = _LEFT_OF_ECHO if cancelled and self._canceller.settled else _MOST_OF_ECHO
            ceiling = np.minimum(ceiling, share * self._canceller.echo_bands)
        own = np.maximum((left if cancelled else heard) - ceiling, 0)
        if not cancelled and left.sum() > heard.sum():
            signal = raw
        if not self.gates_echo:
            signal, own = raw, heard
        if not mid_speech:
            self._gate.learn(heard, left, floor)
        gated = Fault.HIGH_LEVEL_GATE in self._faults and heard.sum() < _HIGH_GATE
        loud = _stands_out(own, floor) and not gated
        return Energy(signal, heard, floor, own, loud, echo=not loud and _stands_out(heard, floor))

    def _follow_lag(self, lag_ms: int) -> None:
        """A prompt that is sent late, as on a busy machine, has its echo where the canceller expects none."""
        # Within a prompt, a mark may only have come back on the other side of a frame.
        if abs(lag_ms - self._learnt_lag_ms) > (FRAME_MS if self._prompt_frames else 0):
            self._canceller, self._learnt_lag_ms = EchoCanceller(), lag_ms
            self._gate.forget_residue()

    def _follow_prompt(self, *, sounding: bool) -> None:
        self._prompt_frames += 1
        if sounding and self._silent_frames >= frames(_PROMPT_GAP_MS):
            self._prompt_frames = 0
        self._silent_frames = 0 if sounding else self._silent_frames + 1


def _signal(samples: Samples) -> Signal:
    return samples.astype(np.float32) / np.float32(FULL_SCALE)


def _samples(signal: Signal) -> Samples:
    return (signal * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
