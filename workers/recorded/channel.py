"""The few numbers that are kept for each frame of one side's channel."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from workers.recorded.background import background_of, ungated
from workers.recorded.bleed import Unmixed
from workers.recorded.classifier import periodicity, speech_chances
from workers.recorded.reading import Samples
from workers.recorded.spectra import QUIETEST, Powers, Spectra, bands_of, ratio, samples_of
from workers.recorded.tones import chances_by_level, is_beep, is_steady

_CLASSIFIER_DBFS = -22
_WORD_FRAMES = 12
_SURE_MARGIN = 2.0
# Loud frames under this level are not heard on a phone.
_FAINTEST_DBFS = -70
_FAINT_DB, _OVER_FLOOR_DB, _SYLLABLE_FRAMES = -12, 10, 31


@dataclass(frozen=True)
class Channel:
    power: Powers
    """Of its own sound, less the noise, any beep and what is left of the other channel."""
    sure: Powers
    """The part of `power` that they could not have made even at their loudest."""
    clearance: Powers
    """By what factor it stands clear of them, over all bands."""
    surprise: Powers
    """In standard deviations of the noise. A consonant too weak to stand clear still raises it."""
    chance: Powers
    """That it is speech."""
    faint_chance: Powers
    """That it is speech far under the speaker's usual level."""
    periodicity: Powers
    floor: Powers
    """The power below which a sound may be hidden."""


def channel_of(side: Unmixed, *, by_level: bool, may_duck: bool) -> Channel:
    """`by_level` takes any sound for speech, tones too."""
    beeps = np.zeros(side.own.shape[1], np.bool_) if by_level else is_beep(side.own)
    own, bands = side.own * ~beeps, bands_of(side.own)
    total = bands.sum(axis=0) * ~beeps
    samples = _at_classifier_level(own, total)
    chance = chances_by_level(total, is_steady(own)) if by_level else speech_chances(samples, len(total))
    faint_chance = (
        _faint_chances(own, bands.sum(axis=0), _level(total)) if may_duck and not by_level else 0 * chance
    )
    taken = np.maximum.reduce([chance, faint_chance, beeps])
    bands = ungated(bands, taken)
    background = background_of(bands, side.bled, taken)
    bands, mask = np.where(beeps, background.usual, bands), background.mask
    return Channel(
        power=background.taken_from(bands).sum(axis=0),
        sure=np.maximum(bands - _SURE_MARGIN * mask, 0).sum(axis=0),
        clearance=np.maximum(bands / mask - 1, 0).mean(axis=0),
        surprise=background.surprise(bands),
        chance=chance,
        faint_chance=faint_chance,
        periodicity=periodicity(samples, len(total)),
        floor=mask.sum(axis=0),
    )


def _level(total: Powers) -> float:
    """The power of the loud frames. The second measure serves a side that says only a word or two."""
    return float(
        max(np.quantile(total, 0.98), np.sort(total)[-_WORD_FRAMES] * ratio(-6), ratio(_FAINTEST_DBFS))
    )


def _at_classifier_level(spectra: Spectra, total: Powers) -> Samples:
    gain = np.sqrt(ratio(_CLASSIFIER_DBFS) / _level(total))
    return np.asarray((samples_of(spectra) * gain).clip(-1, 1), np.float32)


def _faint_chances(spectra: Spectra, total: Powers, level: float) -> Powers:
    """The classifier misses a faint voice after a loud one, so it hears the faint parts again alone."""
    near = maximum_filter1d(total, _SYLLABLE_FRAMES)
    floor = float(np.quantile(uniform_filter1d(total, 5), 0.05)) + QUIETEST
    is_faint = near < level * ratio(_FAINT_DB)
    is_heard = is_faint & (near > max(floor * ratio(_OVER_FLOOR_DB), ratio(_FAINTEST_DBFS)))
    if not is_heard.any():
        return np.zeros_like(total)
    samples = _at_classifier_level(spectra * is_faint, total * is_faint)
    return np.asarray(speech_chances(samples, len(total)) * is_heard, np.float32)
