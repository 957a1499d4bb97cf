"""The self-echo gate: how much of what the agent hears could be its own voice coming back."""

import numpy as np

from reference_agent.audio import BAND_COUNT, FRAME_MS, Bands, frames, power_ratio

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
