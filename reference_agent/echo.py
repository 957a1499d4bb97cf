"""The self-echo gate: how much of what the agent hears could be its own voice coming back."""

import numpy as np

from reference_agent.audio import BAND_COUNT, FRAME_MS, Bands, frames, power_ratio

_MAX_DELAY_MS = 380
_REVERB_DECAY = power_ratio(-60 * FRAME_MS / 800)
# A distorting loudspeaker or a codec spreads a little of each band over the others.
_SPREAD = power_ratio(-30)
_WORST_COUPLING = power_ratio(-5)
# A room returns some pitches well above the average that is learnt for their band.
_HEADROOM = power_ratio(5)
_MEMORY = 1 - FRAME_MS / 3000
# The worst case counts as this many frames of evidence, which real ones soon outweigh.
_PRIOR_FRAMES = 2
_TYPICAL_BAND_POWER = power_ratio(-20) / BAND_COUNT


class EchoGate:
    """Bounds the echo in each band by the loudest thing played there lately, times the path's coupling.

    It needs neither the delay nor a linear path, so it holds through codecs, jitter and a handset's own
    echo control. It assumes a leaky path at first, and learns the real one while the caller is silent.
    """

    def __init__(self) -> None:
        self._recent = np.zeros((frames(_MAX_DELAY_MS) + 1, BAND_COUNT))
        self._cursor = 0
        self._envelope: Bands = np.zeros(BAND_COUNT)
        self._played = np.full(BAND_COUNT, _PRIOR_FRAMES * _TYPICAL_BAND_POWER)
        self._returned = self._played * _WORST_COUPLING
        self._coupling: Bands = np.full(BAND_COUNT, _WORST_COUPLING)

    def ceiling(self, playing: Bands) -> Bands:
        """Advance by one frame of playback, and give the most echo that this frame can hold."""
        self._recent[self._cursor] = playing + _SPREAD * playing.sum()
        self._cursor = (self._cursor + 1) % len(self._recent)
        self._envelope = np.maximum(self._recent.max(axis=0), self._envelope * _REVERB_DECAY)
        ceiling: Bands = self._envelope * self._coupling
        return ceiling

    def learn(self, above_noise: Bands) -> None:
        """Take the frame as a measure of the echo."""
        if self._envelope.sum() < _TYPICAL_BAND_POWER:
            return
        # Only the oldest frame has surely come back. Counting newer ones would take a late echo for none.
        self._played = self._played * _MEMORY + self._recent[self._cursor]
        # The cap keeps a caller's first syllable from passing for a much louder echo.
        self._returned = self._returned * _MEMORY + np.minimum(above_noise, self._envelope * self._coupling)
        self._coupling = np.minimum(_HEADROOM * self._returned / self._played, _WORST_COUPLING)
