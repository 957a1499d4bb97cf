"""Takes each channel's sound out of the other: the agent's echo, and crosstalk either way.

An echo may be as loud as a quiet caller, so no threshold can part them. It has to be subtracted.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter, uniform_filter1d
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from workers.recorded.reading import RATE_HZ, Samples
from workers.recorded.spectra import HOP, Powers, Spectra, bands_of, power_of, ratio, samples_of, spectra_of

LONGEST_DELAY_MS = 1000
# Crosstalk can seem to lead its source, if the recorder delays the channels unequally.
_LONGEST_LEAD_MS = 2
# Frames of 64 ms hold more of a room's ringing than those in which speech is timed, and leave 4 dB less.
_LONG_HOP, _TAPS_BEFORE, _TAPS_AFTER = 512, 1, 6
_LONG_WINDOW = np.sin(np.pi * np.arange(2 * _LONG_HOP) / (2 * _LONG_HOP)).astype(np.float32)
_RING_FRAMES = 8
_NOISE_QUANTILE, _NOISE_MARGIN = 0.15, 3
_NEAR_MS, _LATE_SHARE = 60, 0.25
_PASSES = 3
_CLEAR_PEAK, _CLEAR_FALL_DB = 7, 0.5
_TOO_LOUD, _MOST_ADDED = 4, 0.1
_SAME_SOURCE_DB = -8
_SILENCE = 1e-12


@dataclass(frozen=True)
class Unmixed:
    own: Spectra
    """What is left of the channel."""
    bled: Powers
    """What was taken out, by band."""
    source_power: float
    gain: float = 0
    delay_ms: float = 0
    is_clear: bool = False
    """Whether the other channel was found in this one beyond doubt."""

    @property
    def bled_share(self) -> float:
        return float(self.bled.sum() / (self.bled.sum() + bands_of(self.own).sum()))


def unmix(pair: Samples, *, tones: bool = False) -> list[Unmixed]:
    # On matrices this small, threads only wait for one another.
    with threadpool_limits(1):
        found = [_subtract(pair[0], pair[1], tones), _subtract(pair[1], pair[0], tones)]
        if found[0].gain * found[1].gain > ratio(_SAME_SOURCE_DB):
            # Only one side spoke, so each channel predicts the other. The louder is the source.
            source = int(found[1].gain > found[0].gain)
            found[source] = _untouched(spectra_of(pair[source]))
        elif all(side.is_clear and side.delay_ms < _NEAR_MS for side in found):
            # A channel that is mostly prompt echo predicts its source too, and would take its speech away.
            purer = int(found[1].bled_share < found[0].bled_share)
            other = samples_of(found[1 - purer].own)[: pair.shape[1]]
            found[purer] = _subtract(pair[purer], other, tones)
    return found


def _untouched(spectra: Spectra) -> Unmixed:
    return Unmixed(spectra, np.zeros_like(bands_of(spectra)), 0)


def _subtract(channel: Samples, other: Samples, tones: bool) -> Unmixed:
    heard = spectra_of(channel)
    if min(channel.var(), other.var()) < _SILENCE:
        return _untouched(heard)
    tried = [_subtract_at(heard, other, delay) for delay in _delays(channel, other)]
    if tones and not tried:  # A tone shows no delay, and two tones of one pitch predict each other.
        tried = [each for each in [_subtract_at(heard, other, 0)] if each.gain < ratio(_SAME_SOURCE_DB)]
    return max(tried, key=lambda unmixed: unmixed.gain, default=_untouched(heard))


def _subtract_at(heard: Spectra, other: Samples, delay: int) -> Unmixed:
    delayed = np.pad(other, (max(delay, 0), max(-delay, 0)))[max(-delay, 0) :][: len(other)]
    source = spectra_of(delayed)
    alone = _alone(heard, source)
    bled = _in_long_frames(heard, _without_noise(source), alone)
    before, after = (bands_of(each) + _SILENCE for each in (heard, heard - bled))
    if np.average(10 * np.log10(before / after).mean(axis=0), weights=alone) < _CLEAR_FALL_DB:
        return _untouched(heard)
    # An echo is never much louder than the channel that holds it. A filter that says so has fitted chance.
    bands, is_louder = bands_of(bled), after.sum(axis=0) > _TOO_LOUD * before.sum(axis=0)
    if bands[:, is_louder].sum() > _MOST_ADDED * bands.sum():
        return _untouched(heard)
    source_power = float(bands_of(source).sum()) + _SILENCE
    gain = float(bands.sum()) / source_power
    return Unmixed(heard - bled, bands, source_power, gain, max(delay, 0) * 1000 / RATE_HZ, is_clear=True)


def _delays(channel: Samples, other: Samples) -> list[int]:
    """Where the whitened cross-correlation has a clear peak, in samples."""
    longest, lead = (ms * RATE_HZ // 1000 for ms in (LONGEST_DELAY_MS, _LONGEST_LEAD_MS))
    size = fft.next_fast_len(len(channel) + longest, real=True)
    # The two files' ends would match each other.
    taper = np.minimum(1, np.minimum(ramp := np.arange(len(channel)), ramp[::-1]) / 800).astype(np.float32)
    # The channel's own speech is turned down, or its bleed into the other would pass for this one's.
    power = np.add.reduceat(channel**2, np.arange(0, len(channel), HOP))
    loudness = uniform_filter1d(maximum_filter1d(power, 9), 5).clip(0) + power.mean() * ratio(-40)
    evened = channel * np.sqrt(power.mean() / loudness).repeat(HOP)[: len(channel)]
    cross = fft.rfft(evened * taper, size) * fft.rfft(other * taper, size).conj()
    cross /= np.abs(cross) + _SILENCE
    cross[: 200 * size // RATE_HZ] = cross[3400 * size // RATE_HZ :] = 0
    match = np.abs(np.roll(fft.irfft(cross, size), lead)[: lead + min(longest, len(channel) // 2)])
    near = _NEAR_MS * RATE_HZ // 1000
    far = lead + near

    def is_clear(peak: int) -> bool:
        # In a short clip, most delays pair speech with silence, so chance is judged beside the peak too.
        chance = max(np.median(match), np.median(match[max(0, peak - near) : peak + near])) * np.sqrt(2)
        return bool(match[peak] > max(_CLEAR_PEAK * chance, match.max() * _LATE_SHARE))

    # A peak near zero may be crosstalk the other way, so the best late one is tried too.
    peaks = {int(match.argmax()), far + int(match[far:].argmax())}
    return [peak - lead for peak in sorted(peaks) if is_clear(peak)]


def _alone(heard: Spectra, source: Spectra) -> Powers:
    """From 0 to 1 for each frame: how nearly the source has it to itself."""
    here, there = (uniform_filter1d(bands_of(each).sum(axis=0), 5).clip(0) for each in (heard, source))
    lead = there / (here + here.mean() * ratio(-50) + _SILENCE)
    loud = np.quantile(there, 0.99) * ratio(-12) + _SILENCE
    best = np.quantile(lead[there >= min(loud, there.max())], 0.95) + _SILENCE
    # While it is quiet, the source may hold nothing but bleed from this channel.
    speaks = np.minimum(maximum_filter1d(there, _RING_FRAMES) / loud, 1)
    return np.asarray((np.minimum(lead / best * ratio(10), 1) * speaks) ** 2 + _SILENCE, np.float32)


def _without_noise(source: Spectra) -> Spectra:
    """The source's line noise never crossed over, so subtracting it would add it."""
    power = uniform_filter1d(power_of(source), 3).clip(0) + _SILENCE
    noise = _NOISE_MARGIN * np.quantile(power, _NOISE_QUANTILE, axis=1, keepdims=True)
    return np.asarray(source * (power / (power + noise)), np.complex64)


def _in_long_frames(heard: Spectra, source: Spectra, alone: Powers) -> Spectra:
    def lengthened(spectra: Spectra) -> Spectra:
        padded = np.pad(samples_of(spectra), (_LONG_HOP, 2 * _LONG_HOP))
        frames = sliding_window_view(padded, 2 * _LONG_HOP)[::_LONG_HOP] * _LONG_WINDOW
        return np.ascontiguousarray(fft.rfft(frames, norm="forward").T, np.complex64)

    pair = lengthened(heard), lengthened(source)
    centres = np.arange(pair[0].shape[1]) * _LONG_HOP / HOP
    weights = np.interp(centres, np.arange(len(alone)), uniform_filter1d(alone, 3).clip(_SILENCE))
    frames = fft.irfft(_predicted(*pair, weights.astype(np.float32)).T, norm="forward") * _LONG_WINDOW
    samples = (frames[:-1, _LONG_HOP:] + frames[1:, :_LONG_HOP]).ravel()
    return spectra_of(samples[: (heard.shape[1] - 1) * HOP])


def _predicted(heard: Spectra, source: Spectra, alone: Powers) -> Spectra:
    """Least squares in each bin, weighted towards the moments when the channel has no sound of its own."""
    taps = _TAPS_BEFORE + 1 + _TAPS_AFTER
    past = sliding_window_view(np.pad(source, ((0, 0), (_TAPS_AFTER, _TAPS_BEFORE))), taps, axis=1).copy()
    adjoint = past.conj().transpose(0, 2, 1)
    least = power_of(heard).mean() * ratio(-40) + _SILENCE
    bled = np.zeros_like(heard)
    for _ in range(_PASSES):
        left = np.maximum(uniform_filter(power_of(heard - bled), (3, 3)), 0)
        weighted = adjoint * (alone / (left + least)).astype(np.float32)[:, None, :]
        covariance = (weighted @ past).astype(np.complex128)
        load = 1e-4 * np.trace(covariance, axis1=1, axis2=2).real / taps + 1
        filters = np.linalg.solve(
            covariance + load[:, None, None] * np.eye(taps), weighted @ heard[..., None]
        )
        bled = (past @ filters.astype(np.complex64))[..., 0]
    return bled
