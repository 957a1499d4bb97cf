"""The faults that spoil speech on its way out, kept apart from sound playback."""

import numpy as np

from reference_agent.audio import FULL_SCALE, Bands, Clip, Samples, frames
from reference_agent.playback import Output, Playback
from reference_agent.settings import CallSettings, Fault

SYNTHESIS_SPEED = 4
"""How much faster than real time a synthesiser is taken to run."""

_RETURNS_AFTER_MS, _RETURNING_MS = 900, 1200
_CHUNK_MS, _GAP_MS = 800, 240
_OVERDRIVE = 16
_ALIASED_STEP = 4


class FaultyPlayback(Playback):
    """With no fault planted, it does just what `Playback` does."""

    def __init__(self, settings: CallSettings) -> None:
        super().__init__(settings)
        self._faults = settings.faults
        self._whole: Clip | None = None
        self._held_frames = 0
        if Fault.LATE_CHUNKS in self._faults:
            self._ahead_frames = self._chunk_frames = frames(_CHUNK_MS)

    def play(self, clip: Clip) -> None:
        self._whole = _spoilt(clip, self._faults)
        super().play(self._whole)
        if Fault.SYNTHESISES_ALL_FIRST in self._faults:
            self._held_frames = len(clip.samples) // SYNTHESIS_SPEED

    def stop(self) -> None:
        if Fault.NO_FLUSH in self._faults:
            self._clip = None
            return
        cut = frames(self.heard_ms)
        super().stop()
        if Fault.CANCELLED_AUDIO_RETURNS in self._faults and self._whole:
            rest = slice(cut, cut + frames(_RETURNING_MS))
            super().play(Clip(self._whole.samples[rest], self._whole.bands[rest]))
            self._held_frames = frames(_RETURNS_AFTER_MS)

    def advance(self) -> Bands:
        self._held_frames = max(self._held_frames - 1, 0)
        if Fault.LATE_CHUNKS in self._faults and self._clip and len(self._queued) == 1:
            self._held_frames = frames(_GAP_MS)
        return super().advance()

    def _fill(self) -> list[Output]:
        return [] if self._held_frames else super()._fill()


def _spoilt(clip: Clip, faults: frozenset[Fault]) -> Clip:
    original = clip.samples.ravel()
    samples: Samples = original
    if Fault.WRONG_OUTPUT_RATE in faults:
        # Speech made at two thirds of the line's rate, and sent as it is.
        positions = np.arange(0, len(samples), 1.5)
        samples = np.interp(positions, np.arange(len(samples)), samples).astype(np.int16)
    if Fault.STEREO_OUTPUT in faults:
        samples = samples.repeat(2)
    if Fault.BAD_RESAMPLING in faults:
        samples = samples[::_ALIASED_STEP].repeat(_ALIASED_STEP)
    if Fault.CLIPS_OUTPUT in faults:
        samples = (samples * float(_OVERDRIVE)).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    if Fault.PADDED_CHUNKS in faults:
        rows = Clip.of(samples).samples
        seams = np.arange(frames(_CHUNK_MS), len(rows), frames(_CHUNK_MS)).repeat(frames(_GAP_MS))
        samples = np.insert(rows, seams, 0, axis=0).ravel()
    return clip if samples is original else Clip.of(samples)
