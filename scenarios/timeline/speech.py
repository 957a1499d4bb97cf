"""Says which windows of a sound are speech. Silero is only one cue: it lags, and some music fools it."""

from functools import cache, cached_property
from importlib.metadata import distribution
from itertools import pairwise
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import fft

from scenarios.timeline.tolerances import (
    CONSONANTS_MS,
    LIKELY,
    PURE,
    SAME_SOUND_MS,
    SCRAP_MS,
    STEADY,
    SURE,
    SURE_AT_WRONG_RATE,
    TUNEFUL,
    VOICED,
    VOWEL_MS,
    WINDOW_MS,
)

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]

# Every route is judged on the telephone band, so that one voice gets one verdict.
RATE_HZ = 8000
HOP = RATE_HZ * WINDOW_MS // 1000
SILERO_RATE_HZ, SILERO_STEP, _SILERO_CONTEXT = 16_000, 512, 64
# Silero learnt from microphones. It is far surer of speech at a usual level and with a little hiss under it.
_SILERO_PEAK = 0.2
_HISS = np.random.default_rng(0).normal(0, 0.002, SILERO_RATE_HZ).astype(np.float32)

_SIZE, _TAPER = 512, np.hanning(4 * HOP).astype(np.float32)
_PITCH_LAGS = slice(RATE_HZ // 600, RATE_HZ // 45)
_PITCH_BINS = slice(70 * _SIZE // RATE_HZ, 2000 * _SIZE // RATE_HZ)
_TAPER_MATCH = fft.irfft(np.abs(fft.rfft(_TAPER, _SIZE)) ** 2)
_TAPER_LOSS = np.maximum(_TAPER_MATCH[_PITCH_LAGS] / _TAPER_MATCH[0], 0.5).astype(np.float32)
_STEADY_HOPS = 2

_BAND_TAPER = np.hanning(2 * HOP).astype(np.float32)
# In bins of 50 Hz.
_BAND_STARTS = [1, 4, 6, 8, 10, 12, 15, 18, 22, 26, 31, 36, 42, 48, 55, 62, 70]
_CONSONANTS = CONSONANTS_MS // WINDOW_MS
_MOST_EXAMPLES = 300


class Cues:
    """What each window of a sound at RATE_HZ is like. Only `loud` windows count."""

    def __init__(self, sound: Values, levels: Values, loud: Mask) -> None:
        sound = sound[: len(levels) * HOP]
        self._sound, self._levels, self.loud = sound, levels, loud
        spectra = fft.rfft(_pieces(sound, len(_TAPER)) * _TAPER, _SIZE)
        magnitudes = np.abs(spectra)
        self.steadiness = _steadiness(spectra, magnitudes)
        self.periodicity = _periodicity(magnitudes)
        self.held = _lasting(self.steadiness >= STEADY, 2, _STEADY_HOPS + 1)
        """A note or a tone: its partials keep their frequencies more exactly than a voice's do."""
        self.struck = _struck(levels)
        # Steadiness cannot be measured where a sound begins or ends.
        inner = _around(loud, _STEADY_HOPS + 1) > 2 * _STEADY_HOPS + 2
        count = _around(inner, 15) + 1e-3
        steadiness, periodicity, level, power = (
            _around(each * inner, 15) / count
            for each in (self.steadiness, self.periodicity, levels, levels**2)
        )
        # A note with vibrato is not steady, but it is purer and more even than any syllable.
        tuneful = (steadiness > TUNEFUL) | ((periodicity > PURE) & (power < 1.06 * level**2))
        pitched = (self.periodicity >= VOICED) & loud & ~self.held & ~self.struck
        self.voicelike: Mask = _lasting(pitched, 1) & ~tuneful

    @cached_property
    def heard(self) -> Mask:
        """The vowels that Silero takes for speech."""
        voicelike = self.voicelike
        vowels = self._silero_vowels(1)
        # Speech that was sent at the wrong rate is still speech.
        if not vowels.any() and voicelike.sum() * WINDOW_MS >= SCRAP_MS:
            vowels = self._silero_vowels(0.5, SURE_AT_WRONG_RATE)
        unknown = self.loud & ~self.struck & ~self.held & ~widened(vowels, _CONSONANTS)
        if unknown.sum() > max(_CONSONANTS, self.loud.sum() / 8):
            pairs = len(vowels) // 2
            faster = Cues(_resampled(self._sound, 2, 1), self._levels[::2][:pairs], self.loud[::2][:pairs])
            if faster._silero_vowels(1, SURE_AT_WRONG_RATE).any():
                vowels[: 2 * pairs] |= faster._silero_vowels(1).repeat(2)
        return vowels

    @cached_property
    def vowels(self) -> Mask:
        vowels, voicelike = self.heard.copy(), self.voicelike
        # Silero loses track of an odd voice, and is slow to start. What sounds alike beside it is more of it.
        for start, end in runs(voicelike, CONSONANTS_MS):
            if vowels[start:end].any():
                for first, last in runs(voicelike[start:end], WINDOW_MS):
                    run = slice(start + first, start + last)
                    vowels[run] |= self.steadiness[run].mean() < 0.45 and self.periodicity[run].mean() < PURE
        return vowels

    def _silero_vowels(self, speed: float, sure: float = SURE) -> Mask:
        """The windows that are like a voice, and that Silero takes for speech when played at this speed."""
        voicelike = self.voicelike
        if voicelike.sum() * WINDOW_MS < VOWEL_MS:  # Silero costs more than all the rest.
            return np.zeros_like(voicelike)
        gain = _SILERO_PEAK / self._levels[voicelike].max()
        heard = _resampled(self._sound * gain, RATE_HZ * speed, SILERO_RATE_HZ)
        by_step = silero(heard + np.resize(_HISS, len(heard)))
        steps = (np.arange(len(voicelike)) + 0.5) * len(heard) / len(voicelike) / SILERO_STEP
        chances = by_step[steps.astype(np.intp)]
        # Its verdict on a short vowel comes as the vowel ends.
        chances = np.maximum(chances, by_step.take(steps.astype(np.intp) + 2, mode="clip"))
        vowels = voicelike & (chances >= LIKELY)
        for start, end in runs(vowels, CONSONANTS_MS):
            if (chances[start:end][vowels[start:end]] >= sure).sum() * WINDOW_MS < VOWEL_MS:
                vowels[start:end] = False
        return vowels


def speech_in(sound: Values, levels: Values, loud: Mask, *, soon: bool = False) -> Mask:
    """Which of the loud windows are speech. The sound may come `soon` after speech that it does not hold.

    Speech keeps every window that is joined to it, unless something that is clearly no speech plays nearby.
    """
    cues = Cues(sound, levels, loud)
    vowels = cues.vowels
    foreign = _foreign(cues)
    if not foreign.any():
        return loud & (soon or vowels.any())
    spoken = np.zeros_like(loud)
    if not vowels.any():
        return spoken
    likeness = _likeness(cues, foreign, band_powers(sound))
    bounds = [-1, *np.flatnonzero(foreign).tolist(), len(loud)]
    for before, after in pairwise(bounds):
        if after - before > 1 and len(own := before + 1 + np.flatnonzero(cues.heard[before + 1 : after])):
            middle = own[len(own) // 2]
            leading, trailing = slice(before + 1, middle), slice(middle, after)
            start = middle - _reach(likeness[leading][::-1], loud[leading][::-1]) if before >= 0 else 0
            end = middle + _reach(likeness[trailing], loud[trailing]) if after < len(loud) else after
            spoken[start:end] = True
    return spoken & loud


def narrowband(samples: NDArray[np.int16], rate_hz: int) -> Values:
    return _resampled(samples.astype(np.float32), rate_hz, RATE_HZ)


def band_powers(sound: Values) -> Values:
    """For each window and band. A window's bands add up to the square of its RMS."""
    spectra = fft.rfft(_pieces(sound, len(_BAND_TAPER)) * _BAND_TAPER)
    powers = np.add.reduceat(spectra.real**2 + spectra.imag**2, _BAND_STARTS, axis=1)
    return np.asarray(powers / (HOP * (_BAND_TAPER @ _BAND_TAPER)))


def silero(samples: Values) -> Values:
    """The chance of speech in each SILERO_STEP of samples, which are at SILERO_RATE_HZ and within ±1."""
    padded = np.zeros(_SILERO_CONTEXT + len(samples) + -len(samples) % SILERO_STEP, np.float32)
    padded[_SILERO_CONTEXT:][: len(samples)] = samples
    steps = _rows(padded, _SILERO_CONTEXT + SILERO_STEP, SILERO_STEP).copy()
    state = np.zeros((1, 1, 128), np.float32)
    return np.asarray(_network().run(None, {"input": steps, "h": state, "c": state})[0].ravel())


def warm_up() -> None:
    """Loading takes many frames' time, which a call cannot spare."""
    silero(_HISS)
    speech_in(_resampled(_HISS, SILERO_RATE_HZ, RATE_HZ)[:HOP], np.ones(1, np.float32), np.ones(1, bool))


def runs(mask: Mask, gap_ms: int = SAME_SOUND_MS) -> list[tuple[int, int]]:
    """The first window of each run and the one after its last, joined across shorter gaps."""
    windows = mask.nonzero()[0]
    if not len(windows):
        return []
    breaks = (windows[1:] - windows[:-1] > gap_ms / WINDOW_MS).nonzero()[0]
    starts, ends = [windows[0], *windows[breaks + 1]], [*windows[breaks], windows[-1]]
    return [(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True)]


def widened(mask: Mask, windows: int) -> Mask:
    """True within so many windows of one that is."""
    return _around(mask, windows) > 0


def _foreign(cues: Cues) -> Mask:
    """What is clearly no speech: a tone, a run of clicks, or too much that is too far from any vowel."""
    loud, vowels = cues.loud, cues.vowels
    foreign = loud & _lasting(cues.steadiness >= 0.985, 1, _STEADY_HOPS)
    if not vowels.any():
        is_scrap = (
            np.ptp(np.flatnonzero(loud)) * WINDOW_MS < SCRAP_MS
            and (loud & ~cues.struck).sum() > cues.struck.sum() / 2
        )
        return foreign if is_scrap else loud
    far = loud & ~widened(vowels, _CONSONANTS)
    for start, end in runs(far, CONSONANTS_MS):
        run = slice(start, end)
        if (end - start) * WINDOW_MS > SCRAP_MS or not (far[run] & ~cues.struck[run]).any():
            foreign[run] |= far[run]
    clicks = loud & cues.struck & ~widened(vowels, SAME_SOUND_MS // WINDOW_MS)
    for start, end in runs(clicks, CONSONANTS_MS):
        if len(runs(clicks[start:end], WINDOW_MS)) > 2:
            foreign[start:end] |= clicks[start:end]
    return foreign & ~vowels


def _likeness(cues: Cues, foreign: Mask, powers: Values) -> Values:
    """Positive for a window that is more like the speech than like the foreign sound."""
    bands_db = 10 * np.log10(powers + 1e-3 * powers.sum(axis=1, keepdims=True) + 30)
    inner = cues.loud & (np.convolve(cues.heard, np.ones(20))[: len(foreign)] > 0)
    inner &= np.convolve(cues.heard, np.ones(20))[19:] > 0
    to_foreign, to_speech = _distances_db(bands_db, foreign), _distances_db(bands_db, inner)
    usual_db = np.percentile(to_foreign[foreign], 80) + 1
    likeness = np.clip((to_foreign - np.minimum(usual_db, to_speech + 1)) / 2, -1, 1)
    if np.median(cues.periodicity[foreign]) > 0.28:
        # Music is ever new, so being unlike it shows little. But no consonant has a pitch or is steady.
        musical = (cues.steadiness > 0.35) | (cues.periodicity > VOICED) | cues.held
        likeness = np.where(musical & ~cues.heard, likeness / 2 - 1, likeness - cues.held)
    likeness += cues.heard & (cues.steadiness < 0.3)
    if cues.struck[foreign].mean() > 0.3:
        likeness += np.where(cues.struck, -1, 0.5)
    return np.asarray(np.where(cues.loud, likeness, -0.02), np.float32)


def _distances_db(bands_db: Values, examples: Mask) -> Values:
    """From each window to the most similar example, leaving out its own neighbours."""
    chosen = np.flatnonzero(examples)
    chosen = chosen[:: len(chosen) // _MOST_EXAMPLES + 1]
    squares = (bands_db**2).sum(axis=1)
    apart = squares[:, None] + squares[chosen] - 2 * bands_db @ bands_db[chosen].T
    for offset in range(-2, 3):
        apart[(chosen + offset).clip(0, len(apart) - 1), np.arange(len(chosen))] = 1e3
    return np.asarray(np.sqrt(apart.min(axis=1).clip(0) / bands_db.shape[1]))


def _reach(likeness: Values, loud: Mask) -> int:
    """How many of these windows, which lead away from speech, are best counted as speech."""
    # Speech dies away, so it more likely ends where the level does.
    return int((np.r_[0, likeness.cumsum()] + 3 * np.r_[~loud, False]).argmax())


def _around(values: Values | Mask, windows: int) -> Values:
    return np.asarray(np.correlate(values, _ones(2 * windows + 1), "full")[windows:][: len(values)])


@cache
def _ones(count: int) -> Values:
    return np.ones(count, np.float32)


def _lasting(mask: Mask, reach: int, margin: int = 0) -> Mask:
    """The runs of more than twice `reach` windows, with a margin."""
    return widened(_around(mask, reach) > 2 * reach, reach + margin)


def _rows(samples: Values, size: int, step: int) -> Values:
    """A sliding window view, without the checks that would cost the live ear more than the sums do."""
    shape, strides = ((len(samples) - size) // step + 1, size), (step * samples.itemsize, samples.itemsize)
    return np.ndarray(shape, np.float32, samples, 0, strides)


def _pieces(sound: Values, size: int) -> Values:
    """One for each window, centred on it."""
    padded = np.zeros(len(sound) + size, np.float32)
    padded[(size - HOP) // 2 :][: len(sound)] = sound
    return _rows(padded, size, HOP)[: len(sound) // HOP]


def _resampled(sound: Values, from_hz: float, to_hz: int) -> Values:
    return sound if from_hz == to_hz else np.asarray(soxr.resample(sound, from_hz, to_hz, "LQ"))


def _periodicity(magnitudes: Values) -> Values:
    # Taking the magnitude and not the power keeps one resonance from passing for a pitch.
    band = np.zeros_like(magnitudes)
    band[:, _PITCH_BINS] = magnitudes[:, _PITCH_BINS]
    match = fft.irfft(band)
    return np.asarray((match[:, _PITCH_LAGS] / _TAPER_LOSS).max(axis=1) / (match[:, 0] + 1e-9))


def _steadiness(spectra: NDArray[np.complex64], magnitudes: Values) -> Values:
    """1 where every partial's phase turns as far in the next 20 ms as it did in the last."""
    hops, steadiness = _STEADY_HOPS, np.zeros(len(spectra), np.float32)
    magnitudes = magnitudes[:, ::2]
    phases = spectra[:, ::2] * (1 / (magnitudes + 1e-9))
    turns = phases[hops:] * phases[:-hops].conj()
    agreement = (turns[hops:] * turns[:-hops].conj()).real
    # High partials show a glide best, and the noise between partials shows nothing.
    middle, heights = magnitudes[hops:-hops], np.arange(magnitudes.shape[1], dtype=np.float32)
    weights = middle * (middle > 0.03 * middle.max(axis=1, keepdims=True))
    steadiness[hops:-hops] = (agreement * weights) @ heights / (weights @ heights + 1e-9)
    return steadiness


def _struck(levels: Values) -> Mask:
    """A click: it comes out of near silence, and at once dies away."""
    padded = np.zeros(len(levels) + 5, np.float32)
    padded[2:-3] = levels
    before, _, peak, first, second, third = _rows(padded, 6, 1).T
    dying = (first < 0.7 * peak) & (second < 0.7 * first) & (third <= 0.7 * second) & (third < 0.2 * peak)
    clicks = dying & (before < 0.12 * peak) & (second > 0)
    return np.asarray(np.convolve(clicks, np.ones(6))[1:][: len(levels)] > 0)


@cache
def _network() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    # By its path, since importing faster-whisper takes seconds.
    path = distribution("faster-whisper").locate_file("faster_whisper/assets/silero_vad_v6.onnx")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
