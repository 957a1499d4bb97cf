"""What one side's channel holds in each frame: speech, tones and background."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import binary_propagation, maximum_filter1d, minimum_filter1d, uniform_filter1d
from scipy.signal import lfilter

from scenarios.timeline.speech import SILERO_STEP, silero
from workers.recorded.bleed import Unmixed
from workers.recorded.reading import RATE_HZ, Samples
from workers.recorded.spectra import HOP, QUIETEST, Powers, Spectra, bands_of, power_of, ratio, samples_of

# What a channel holds beside its own speaker: noise, and what subtraction left of the other channel.

_LEAST_NOISE_FRAMES = 40
_SHUT_DB, _LEAST_GATED_FRAMES, _STEADY_DB = -60, 12, 3
_NOISE_MARGIN, _LEAK_MARGIN = 1.4, 3.0
_PARTS = (slice(0, 2), slice(2, 6), slice(6, 8), slice(8, None))
_SPREADS = 0.2, 1.5
_LEAK_DECAY, _LEAK_QUANTILE = 0.8, 0.4


@dataclass(frozen=True)
class Background:
    """By band."""

    usual: Powers
    high: Powers
    """The noise at its louder moments."""
    quiet: Powers
    """The frames that it was measured in."""
    leak: Powers
    """By frame too."""

    @property
    def mask(self) -> Powers:
        """The power below which a sound may be hidden."""
        return _NOISE_MARGIN * self.high + _LEAK_MARGIN * self.leak

    def taken_from(self, bands: Powers) -> Powers:
        return np.maximum(bands - self.usual - self.leak, 0)

    def surprise(self, bands: Powers) -> Powers:
        """In standard deviations of the noise, in the part of the spectrum where it is greatest."""
        whitened, scores = bands / (self.usual + _LEAK_MARGIN / 2 * self.leak), []
        for part in _PARTS:
            middle, upper = np.quantile(np.log((self.quiet / self.usual)[part].mean(axis=0)), [0.5, 0.84])
            spread = np.clip(upper - middle, *_SPREADS)
            scores.append((np.log(whitened[part].mean(axis=0) + QUIETEST) - middle) / spread)
        return np.asarray(np.max(scores, axis=0), np.float32)


def ungated(bands: Powers, chance: Powers) -> Powers:
    """Fills the silence of a noise gate with the noise that it lets through, which would pass for speech."""
    total = bands.sum(axis=0)
    is_shut = maximum_filter1d(total < total.max() * ratio(_SHUT_DB), 3)
    is_noise = _is_free(chance) & ~is_shut
    if is_shut.sum() < _LEAST_NOISE_FRAMES or is_noise.sum() < _LEAST_GATED_FRAMES:
        return bands
    # Breaths and clicks swell and fade.
    low, high = np.quantile(total[is_noise], [0.2, 0.7])
    if high > low * ratio(_STEADY_DB):
        return bands
    noise = bands[:, is_noise & (total <= high * ratio(_STEADY_DB))]
    return np.where(is_shut, np.maximum(bands, np.resize(noise.T, bands.T.shape).T), bands)


def background_of(bands: Powers, bled: Powers, chance: Powers) -> Background:
    quiet = _free_of_speech(bands, chance) + QUIETEST / len(bands)
    usual, high = np.quantile(quiet, [0.5, 0.9], axis=1, keepdims=True)
    high = np.minimum(high, 5 * usual)
    return Background(usual, high, quiet, _leak(bands, bled, high))


def _is_free(chance: Powers) -> NDArray[np.bool_]:
    return np.asarray(maximum_filter1d(chance, 21) < 0.3)


def _free_of_speech(bands: Powers, chance: Powers) -> Powers:
    free = _is_free(chance)
    if chance.min() == 1:  # One tone from end to end.
        return np.zeros_like(bands)
    if free.sum() < _LEAST_NOISE_FRAMES:  # A clip may be speech from end to end.
        total = uniform_filter1d(bands.sum(axis=0), 5)
        free = total <= min(np.quantile(total, 0.1), max(total.min(), 0) * ratio(20) + QUIETEST)
    return bands[:, free]


def _leak(bands: Powers, bled: Powers, noise: Powers) -> Powers:
    """What subtraction leaves of the other channel: distortion, and a room's long tail."""
    spread = lfilter([1 - _LEAK_DECAY], [1, -_LEAK_DECAY], maximum_filter1d(bled, 3))
    spread = np.maximum(spread, bled) + 0.02 * spread.mean(axis=0) + QUIETEST / 1000
    loud = spread >= np.quantile(spread, 0.8, axis=1, keepdims=True)
    shares = [
        np.quantile(np.maximum(left[chosen] - floor, 0) / whole[chosen], _LEAK_QUANTILE)
        for left, floor, whole, chosen in zip(bands, noise / 2, spread, loud, strict=True)
    ]
    return np.asarray(np.clip(shares, 0.002, 0.5)[:, None] * spread, np.float32)


# Tells speech from other sounds, by Silero and by pitch. Both are too coarse to place an edge.

_PITCH_LAGS = slice(RATE_HZ // 400, RATE_HZ // 70)


def speech_chances(samples: Samples, frames: int) -> Powers:
    """For each frame, from 0 to 1."""
    chances = silero(np.pad(samples, (0, SILERO_STEP)))
    return np.asarray(chances[np.arange(frames) * HOP // SILERO_STEP], np.float32)


def periodicity(samples: Samples, frames: int) -> Powers:
    """For each frame: near 1 in a vowel, and low in a breath, a click or a knock."""
    window, size = np.hanning(4 * HOP).astype(np.float32), 1024
    pieces = sliding_window_view(np.pad(samples, (2 * HOP, 4 * HOP)), len(window))[::HOP][:frames] * window
    # Taking the magnitude and not the power keeps one resonance from passing for a pitch.
    magnitudes = np.abs(fft.rfft(pieces, size))
    magnitudes[:, : 100 * size // RATE_HZ] = magnitudes[:, 2000 * size // RATE_HZ :] = 0
    match = fft.irfft(magnitudes)
    return np.asarray(match[:, _PITCH_LAGS].max(axis=1) / (match[:, 0] + 1e-9), np.float32)


# Tones: beeps beside speech, and recordings made for a test, in which tones stand in for it.

_STEADY_FRAMES, _ALIKE = 10, 0.95
_LOUD_DB, _TONE_OVER_FLOOR_DB, _FAINTEST_TONE_DBFS = -15, 12, -40
_SPEECH_SHARE, _SPEECH_FRAMES = 0.4, 500
# Over 20 ms a tone keeps its pitch to well under 1 Hz. A voice does that for an instant at most.
_PHASE_FRAMES, _FORETOLD_DB, _LEAST_BEEP_FRAMES = 2, -20, 3
# A hummed "m" is as pure, but lies under 300 Hz.
_LOWEST_BEEP_BIN, _LOW_SHARE = 6, 0.1
_SAME_BEEP, _SPLASH_FRAMES = 0.95, 2


def is_steady(spectra: Spectra) -> NDArray[np.bool_]:
    """For each frame: whether the spectrum is the same 100 ms before or after, as a voice's seldom is."""
    shapes = np.abs(spectra) / np.sqrt(power_of(spectra).sum(axis=0) + 1e-12)
    alike = (shapes[:, _STEADY_FRAMES:] * shapes[:, :-_STEADY_FRAMES]).sum(axis=0) > _ALIKE
    return np.asarray(np.pad(alike, (_STEADY_FRAMES, 0)) | np.pad(alike, (0, _STEADY_FRAMES)), np.bool_)


def is_beep(spectra: Spectra) -> NDArray[np.bool_]:
    """For each frame: whether it is part of a tone, a chord or a chime, whose phases can be foretold."""
    step = _PHASE_FRAMES
    padded = np.pad(spectra[_LOWEST_BEEP_BIN:], ((0, 0), (step, step)))
    before, now, after = padded[:, : -2 * step], padded[:, step:-step], padded[:, 2 * step :]
    # A sinusoid turns as far in one step as in the next, whether it swells or rings away.
    bend = before * after * (now * now).conj()
    error, whole = 2 * (np.abs(bend) - bend.real).sum(axis=0), np.abs(bend).sum(axis=0)
    is_low = power_of(spectra[:_LOWEST_BEEP_BIN]).sum(axis=0) > _LOW_SHARE * power_of(now).sum(axis=0)
    sure = minimum_filter1d((error < whole * ratio(_FORETOLD_DB)) & ~is_low, _LEAST_BEEP_FRAMES)
    found = np.zeros_like(sure)
    shapes = np.abs(now) / np.sqrt(power_of(now).sum(axis=0) + 1e-20)
    for frame in np.flatnonzero(sure[1:] & ~sure[:-1]) + 1:
        found |= binary_propagation(
            np.arange(len(sure)) == frame, mask=shapes[:, frame] @ shapes > _SAME_BEEP
        )
    return np.asarray(maximum_filter1d(found | sure, 2 * _SPLASH_FRAMES + 1), np.bool_)


def holds_speech(power: Powers, chance: Powers) -> bool:
    """Five seconds of it are enough, however much ringing or music there is beside it."""
    spoken = chance[power >= np.quantile(power, 0.99) * ratio(_LOUD_DB)] > 0.5
    return bool(spoken.mean() >= _SPEECH_SHARE or spoken.sum() >= _SPEECH_FRAMES)


def chances_by_level(power: Powers, steady: NDArray[np.bool_]) -> Powers:
    """1 for each frame that stands well above the channel's quietest, or holds a loud tone."""
    floor, top = np.quantile(power, [0.03, 0.99])
    stands_out = power > max(floor * ratio(_TONE_OVER_FLOOR_DB), top * ratio(2 * _LOUD_DB), ratio(-70))
    is_tone = steady & (power > ratio(_FAINTEST_TONE_DBFS))
    return np.ones_like(power) if is_tone.mean() > 0.97 else (stands_out | is_tone).astype(np.float32)


# The few numbers that are kept for each frame of one side's channel.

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
