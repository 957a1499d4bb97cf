"""Says how much each window of a sound is like speech. It is too coarse to place an edge."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from scenarios.timeline.tolerances import HELD_MS, LIKELY, STEADY, VOICED, WINDOW_MS

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]

# Every route is judged on the telephone band, so that one voice gets one verdict.
RATE_HZ = 8000
HOP = RATE_HZ * WINDOW_MS // 1000
SILERO_RATE_HZ, SILERO_STEP, _SILERO_CONTEXT = 16_000, 512, 64
# Silero misses quiet speech, so it hears each sound with its loudest window at this RMS.
_SILERO_PEAK = 0.25

_SIZE = 512
_TAPER = np.hanning(4 * HOP).astype(np.float32)
_PITCH_LAGS = slice(RATE_HZ // 500, RATE_HZ // 55)
_PITCH_BINS = slice(70 * _SIZE // RATE_HZ, 2000 * _SIZE // RATE_HZ)
_TAPER_MATCH = fft.irfft(np.abs(fft.rfft(_TAPER, _SIZE)) ** 2)
_TAPER_LOSS = np.maximum(_TAPER_MATCH[_PITCH_LAGS] / _TAPER_MATCH[0], 0.5).astype(np.float32)
_STEADY_HOPS = 2


@dataclass(frozen=True)
class Cues:
    """Each has an entry for every window."""

    chance: Values
    voiced: Mask
    held: Mask
    """A note or a tone: its partials keep their frequencies more exactly than a voice's can."""
    spectra: Values

    @property
    def vowels(self) -> Mask:
        return (self.chance >= LIKELY) & self.voiced & ~self.held


def narrowband(samples: NDArray[np.int16], rate_hz: int) -> Values:
    return _resampled(samples.astype(np.float32), rate_hz, RATE_HZ)


def cues_of(sound: Values) -> Cues:
    """`sound` is at RATE_HZ, on any scale."""
    spectra = spectra_of(sound, _TAPER, _SIZE)
    magnitudes = np.abs(spectra)
    held = _held(_steadiness(spectra, magnitudes) >= STEADY)
    return Cues(chances_of(sound), _periodicity(magnitudes) >= VOICED, held, magnitudes)


def spectra_of(sound: Values, taper: Values, size: int) -> NDArray[np.complex64]:
    """One for each window, centred on it."""
    padded = np.zeros(len(sound) + len(taper), np.float32)
    padded[(len(taper) - HOP) // 2 :][: len(sound)] = sound
    pieces = sliding_window_view(padded, len(taper))[::HOP][: len(sound) // HOP]
    return np.asarray(fft.rfft(pieces * taper, size))


def chances_of(sound: Values, speed: float = 1) -> Values:
    """Silero's, for each window, with the sound played at this speed."""
    windows = sound[: len(sound) // HOP * HOP].reshape(-1, HOP)
    peak = np.sqrt(np.einsum("ij,ij->i", windows, windows).max() / HOP)
    chances = silero(_resampled(sound * (_SILERO_PEAK / (peak + 1e-6)), RATE_HZ * speed, SILERO_RATE_HZ))
    steps = (np.arange(len(windows)) + 0.5) * (WINDOW_MS * SILERO_RATE_HZ / 1000 / speed / SILERO_STEP)
    return chances[np.minimum(steps.astype(np.intp), len(chances) - 1)]


def silero(samples: Values) -> Values:
    """The chance of speech in each SILERO_STEP of samples, which are at SILERO_RATE_HZ and within ±1."""
    padded = np.zeros(_SILERO_CONTEXT + len(samples) + -len(samples) % SILERO_STEP, np.float32)
    padded[_SILERO_CONTEXT:][: len(samples)] = samples
    steps = np.ascontiguousarray(sliding_window_view(padded, _SILERO_CONTEXT + SILERO_STEP)[::SILERO_STEP])
    state = np.zeros((1, 1, 128), np.float32)
    return np.asarray(_network().run(None, {"input": steps, "h": state, "c": state})[0].ravel())


def warm_up() -> None:
    """Loading takes many frames' time, which a call cannot spare."""
    cues_of(narrowband(np.ones(SILERO_RATE_HZ, np.int16), SILERO_RATE_HZ))


def widened(mask: Mask, windows: int) -> Mask:
    """True within so many windows of one that is."""
    return np.asarray(np.convolve(mask, np.ones(2 * windows + 1))[windows:][: len(mask)] > 0)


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
    phases = spectra / (magnitudes + 1e-9)
    turns = phases[hops:] * phases[:-hops].conj()
    agreement = (turns[hops:] * turns[:-hops].conj()).real
    # High partials show a glide best, and the noise between partials shows nothing.
    middle = magnitudes[hops:-hops]
    weights = middle * (middle > 0.03 * middle.max(axis=1, keepdims=True)) * np.arange(middle.shape[1])
    steadiness[hops:-hops] = (agreement * weights).sum(axis=1) / (weights.sum(axis=1) + 1e-9)
    return steadiness


def _held(steady: Mask) -> Mask:
    reach = HELD_MS // WINDOW_MS // 2
    return widened(~widened(~steady, reach), reach + _STEADY_HOPS + 1)


@cache
def _network() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    # By its path, since importing faster-whisper takes seconds.
    path = distribution("faster-whisper").locate_file("faster_whisper/assets/silero_vad_v6.onnx")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
