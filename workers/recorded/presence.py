"""How far a speaker's sounds reach, across a faint "f" under noise or a stop consonant's silence.

A small network judges this, since the evidence is spread thinly over many bands and frames.
benchmarks/presence trains it, and must be run again when the cues change.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d

from workers.recorded.background import Background, background_of, ungated
from workers.recorded.bleed import Unmixed
from workers.recorded.classifier import network, periodicity, speech_chances
from workers.recorded.spectra import Powers, bands_of, ratio, samples_of
from workers.recorded.tones import chances_by_level, is_steady

_WEIGHTS = Path(__file__).with_suffix(".onnx")
_CLASSIFIER_DBFS = -22
_WORD_FRAMES, _NEAR_FRAMES = 12, 100
# Below this a band tells nothing, so digital silence looks like any quiet line.
_FAINTEST_DB = -55


@dataclass(frozen=True)
class Cues:
    bands: Powers
    level: float
    """The power of the speaker's loud frames."""
    background: Background
    chance: Powers
    periodicity: Powers

    def rows(self) -> Powers:
        """The network's input, a column for each frame. It does not depend on the channel's gain."""
        least, back = self.level * ratio(_FAINTEST_DB), self.background
        bands, usual, own = self.bands + least, back.usual + least, back.taken_from(self.bands) + least
        total = own.sum(axis=0, keepdims=True)
        ratios = [
            bands / usual,
            own / self.level * ratio(30),
            1 + back.leak / usual,
            np.broadcast_to((back.high + least) / usual, bands.shape),
            bands / (back.peak + least),
            total / self.level * ratio(20),
            total / maximum_filter1d(total, 2 * _NEAR_FRAMES + 1) * ratio(20),
        ]
        return np.vstack([np.log10(np.vstack(ratios)), self.chance, self.periodicity], dtype=np.float32)


def cues_of(side: Unmixed, *, by_level: bool = False) -> Cues:
    bands = bands_of(side.own)
    total = bands.sum(axis=0)
    # The second measure serves a side that says only a word or two.
    level = max(np.quantile(total, 0.98), np.sort(total)[-_WORD_FRAMES] * ratio(-6), ratio(-70))
    gain = np.sqrt(ratio(_CLASSIFIER_DBFS) / level)
    samples = (samples_of(side.own) * gain).clip(-1, 1).astype(np.float32)
    chance = chances_by_level(total, is_steady(side.own)) if by_level else speech_chances(samples, len(total))
    bands = ungated(bands, chance)
    background = background_of(bands, side.bled, chance)
    return Cues(bands, float(level), background, chance, periodicity(samples, len(total)))


def presence_of(cues: Cues) -> Powers:
    """For each frame, from 0 to 1."""
    return np.asarray(network(str(_WEIGHTS)).run(None, {"cues": cues.rows()[None]})[0][0, 0], np.float32)
