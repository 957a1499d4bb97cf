"""Decides whether the caller is speaking: energy over the noise floor, the echo gate, a commit window."""

import math
from dataclasses import dataclass

import numpy as np

from reference_agent.audio import BAND_COUNT, FRAME_SAMPLES, Bands, Samples, band_powers, frames, power_ratio
from reference_agent.echo import EchoGate
from reference_agent.faults import Fault
from reference_agent.settings import CallSettings

SETTLE_MS = 300
"""How long the detector listens to a new line before it trusts its noise floor."""

_FLOOR_WINDOW_MS = 5000
_LEVEL_SMOOTHING = 0.25
_FLOOR_SMOOTHING = 0.03
_QUIET_OVER_LOWEST = power_ratio(2)
_NOISE_PEAK = power_ratio(6)
_QUIETEST_VOICE = power_ratio(-52)
_QUIETEST_BAND = _QUIETEST_VOICE / BAND_COUNT
_MIN_VOICED_BANDS = 2
_MAX_GAP_MS = 200
_MIN_VOICED_SHARE = 0.4
_TRAIL_MS = 400
_FAINT_OVER_FLOOR = power_ratio(2)
_FADE_DB_PER_FRAME = 3
_SLOW_COMMIT_MS = 1280


@dataclass(frozen=True)
class Hearing:
    voiced: bool
    """This frame holds sound that is neither the steady noise nor the agent's echo."""
    committed: bool
    """That sound has lasted through the commit window, so it counts as speech."""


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


class SpeechDetector:
    def __init__(self, settings: CallSettings) -> None:
        self._noise = _NoiseFloor()
        self._gate = None if Fault.NO_ECHO_GATE in settings.faults else EchoGate()
        self._commit_frames = frames(settings.commit_ms)
        slow = Fault.SLOW_DETECTOR in settings.faults
        self._barge_in_frames = frames(_SLOW_COMMIT_MS) if slow else self._commit_frames
        self._previous: Samples = np.zeros(FRAME_SAMPLES, np.int16)
        self._run_frames = 0
        self._voiced_frames = 0
        self._gap_frames = frames(_TRAIL_MS)

    def hear(self, frame: Samples, *, playing: Bands, over_prompt: bool) -> Hearing:
        """Judge one frame from the caller, given the spectrum of what the agent played meanwhile."""
        heard = band_powers(self._previous, frame)
        self._previous = frame
        floor = self._noise.update(heard)
        above_echo = heard - self._gate.ceiling(playing) if self._gate else heard
        unexplained = above_echo - _NOISE_PEAK * floor
        excess = unexplained[unexplained > 0]
        voiced = len(excess) >= _MIN_VOICED_BANDS and bool(excess.sum() > _QUIETEST_VOICE)
        self._extend_run(voiced)
        if self._gate and not self._lasted(self._commit_frames):
            self._gate.learn(np.maximum(heard - floor, 0))
        window = self._barge_in_frames if over_prompt else self._commit_frames
        trailing = 0 < self._gap_frames <= frames(_TRAIL_MS) and (
            self._gap_frames <= _masked_frames(floor) or _faint_sound(above_echo, floor)
        )
        return Hearing(voiced or trailing, committed=voiced and self._lasted(window))

    def restart(self) -> None:
        """Forget the sound so far, so that only what follows can count as speech."""
        self._run_frames = self._voiced_frames = 0

    def _extend_run(self, voiced: bool) -> None:
        self._gap_frames = 0 if voiced else self._gap_frames + 1
        if self._gap_frames > frames(_MAX_GAP_MS):
            self.restart()
        elif voiced or self._run_frames:
            self._run_frames += 1
            self._voiced_frames += voiced

    def _lasted(self, window_frames: int) -> bool:
        return self._run_frames >= window_frames and self._voiced_frames >= _MIN_VOICED_SHARE * window_frames


def _faint_sound(heard: Bands, floor: Bands) -> bool:
    """Words fade out under the level that proves speech. Missing that would lengthen every pause."""
    over_floor = heard / (floor + _QUIETEST_BAND)
    return bool(over_floor.clip(0, _NOISE_PEAK).mean() > _FAINT_OVER_FLOOR)


def _masked_frames(floor: Bands) -> float:
    """How much longer a fading word would have been heard on a quiet line."""
    return 10 * math.log10(max(floor.sum() / _QUIETEST_VOICE, 1)) / _FADE_DB_PER_FRAME
