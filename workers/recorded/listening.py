"""Goes through a recording a window at a time, keeping a few numbers for each frame of each channel."""

from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter

from orchestrator.blobs import BadAudio
from workers.recorded.bleed import Unmixed, unmix
from workers.recorded.classifier import periodicity, speech_chances
from workers.recorded.reading import TWO_CHANNELS, Samples, Tracks
from workers.recorded.spectra import HOP, Powers, bands_of, ratio, samples_of, spectra_of
from workers.recorded.tones import chances_by_level, holds_speech, is_steady

# Noise and echo paths may change from one window to the next.
_WINDOW_FRAMES, _MARGIN_FRAMES = 2000, 200
_QUIETEST = ratio(-90)
_CLASSIFIER_DBFS = -22
_LEAST_NOISE_FRAMES, _WORD_FRAMES = 40, 12
_NOISE_MARGIN, _LEAK_MARGIN, _SURE_MARGIN = 1.4, 3.0, 2.0
_PARTS = (slice(0, 2), slice(2, 6), slice(6, 8), slice(8, None))
_SPREADS = 0.2, 1.5
_LEAK_DECAY, _LEAK_QUANTILE = 0.8, 0.4
_MIXED_SPREAD_DB, _COPIED_SPREAD_DB = 12, 1
_FAINTEST_ECHO_DB = 40


@dataclass(frozen=True)
class Channel:
    power: Powers
    """Of its own sound, less the noise and what is left of the other channel."""
    sure: Powers
    """The part of `power` that they could not have made even at their loudest."""
    clearance: Powers
    """By what factor it stands clear of them, over all bands."""
    surprise: Powers
    """In standard deviations of the noise. A consonant too weak to stand clear still raises it."""
    chance: Powers
    """That it is speech."""
    periodicity: Powers
    floor: Powers
    """The power below which a sound may be hidden."""


@dataclass(frozen=True)
class Echo:
    loss_db: float
    delay_ms: float


@dataclass(frozen=True)
class Heard:
    caller: Channel
    agent: Channel
    echo: Echo | None


def listen(tracks: Tracks) -> Heard:
    """Raises BadAudio for a recording whose channels do not keep the two sides apart."""
    heard, is_speech = _listen(tracks, by_level=(False, False))
    if is_speech[1]:
        return heard
    # Tones may stand in for speech in a test. Under a real agent, the classifier still judges the caller.
    return _listen(tracks, by_level=(not is_speech[0], True))[0]


def _listen(tracks: Tracks, by_level: tuple[bool, bool]) -> tuple[Heard, list[bool]]:
    """Also whether each channel holds speech."""
    frames = tracks.length // HOP
    steady = np.zeros((2, frames), np.bool_)
    features, raw = np.zeros((2, len(fields(Channel)), frames), np.float32), np.zeros((2, frames), np.float32)
    echoes = []
    edges = np.linspace(0, frames, max(1, round(frames / _WINDOW_FRAMES)) + 1).astype(int).tolist()
    for start, end in pairwise(edges):
        first = max(0, start - _MARGIN_FRAMES)
        pair = tracks.read(first * HOP, min(frames, end + _MARGIN_FRAMES) * HOP)
        pair -= pair.mean(axis=1, keepdims=True)
        kept, sides = slice(start - first, end - first), unmix(pair, tones=any(by_level))
        for index, side in enumerate(sides):
            raw[index, start:end] = bands_of(spectra_of(pair[index])).sum(axis=0)[kept]
            features[index, :, start:end] = _features(side, by_level[index])[:, kept]
            steady[index, start:end] = is_steady(side.own)[kept]
        if sides[0].is_clear:
            echoes.append((sides[0].gain, sides[0].source_power, sides[0].delay_ms))
    _require_apart(raw)
    caller, agent = Channel(*features[0]), Channel(*features[1])
    is_speech = [
        holds_speech(side.power, side.chance * ~tone)
        for side, tone in zip((caller, agent), steady, strict=True)
    ]
    return Heard(caller, agent, _echo(echoes)), is_speech


def own_sound(tracks: Tracks, start: int, end: int) -> Samples:
    """The caller's channel between two samples, without the agent's echo."""
    first = max(0, start - _WINDOW_FRAMES * HOP // 2)
    pair = tracks.read(first, min(tracks.length, end + _WINDOW_FRAMES * HOP // 2))
    pair -= pair.mean(axis=1, keepdims=True)
    caller = unmix(pair)[0]
    return (samples_of(caller.own) if caller.is_clear else pair[0])[start - first : end - first]


def _features(side: Unmixed, by_level: bool) -> Powers:
    bands = bands_of(side.own)
    total = bands.sum(axis=0)
    # The second measure serves a side that says only a word or two.
    level = max(np.quantile(total, 0.98), np.sort(total)[-_WORD_FRAMES] * ratio(-6), ratio(-70))
    gain = np.sqrt(ratio(_CLASSIFIER_DBFS) / level)
    samples = (samples_of(side.own) * gain).clip(-1, 1).astype(np.float32)
    pitch = periodicity(samples, len(total))
    chance = chances_by_level(total, is_steady(side.own)) if by_level else speech_chances(samples, len(total))
    return _against_noise(bands, side.bled, chance, pitch)


def _against_noise(bands: Powers, bled: Powers, chance: Powers, pitch: Powers) -> Powers:
    quiet = _free_of_speech(bands, chance) + _QUIETEST / len(bands)
    usual, high = np.quantile(quiet, [0.5, 0.9], axis=1, keepdims=True)
    noise = np.minimum(high, 5 * usual)
    leak = _leak(bands, bled, noise)
    masked = _NOISE_MARGIN * noise + _LEAK_MARGIN * leak
    own, clearance = np.maximum(bands - usual - leak, 0), np.maximum(bands / masked - 1, 0).mean(axis=0)
    surprise = _surprise(bands / (usual + _LEAK_MARGIN / 2 * leak), quiet / usual)
    sure = np.maximum(bands - _SURE_MARGIN * masked, 0).sum(axis=0)
    return np.stack([own.sum(axis=0), sure, clearance, surprise, chance, pitch, masked.sum(axis=0)])


def _free_of_speech(bands: Powers, chance: Powers) -> Powers:
    free = maximum_filter1d(chance, 21) < 0.3
    if chance.min() == 1:  # One tone from end to end.
        return np.zeros_like(bands)
    if free.sum() < _LEAST_NOISE_FRAMES:  # A clip may be speech from end to end.
        total = uniform_filter1d(bands.sum(axis=0), 5)
        free = total <= min(np.quantile(total, 0.1), max(total.min(), 0) * ratio(20) + _QUIETEST)
    return bands[:, free]


def _surprise(whitened: Powers, quiet: Powers) -> Powers:
    """In the part of the spectrum where it is greatest."""
    scores = []
    for part in _PARTS:
        middle, upper = np.quantile(np.log(quiet[part].mean(axis=0)), [0.5, 0.84])
        spread = np.clip(upper - middle, *_SPREADS)
        scores.append((np.log(whitened[part].mean(axis=0) + _QUIETEST) - middle) / spread)
    return np.asarray(np.max(scores, axis=0), np.float32)


def _leak(bands: Powers, bled: Powers, noise: Powers) -> Powers:
    """What subtraction leaves of the other channel: distortion, and a room's long tail."""
    spread = lfilter([1 - _LEAK_DECAY], [1, -_LEAK_DECAY], maximum_filter1d(bled, 3))
    spread = np.maximum(spread, bled) + 0.02 * spread.mean(axis=0) + _QUIETEST / 1000
    loud = spread >= np.quantile(spread, 0.8, axis=1, keepdims=True)
    shares = [
        np.quantile(np.maximum(left[chosen] - floor, 0) / whole[chosen], _LEAK_QUANTILE)
        for left, floor, whole, chosen in zip(bands, noise / 2, spread, loud, strict=True)
    ]
    return np.asarray(np.clip(shares, 0.002, 0.5)[:, None] * spread, np.float32)


def _require_apart(raw: Powers) -> None:
    """With a side on each channel, the balance between them swings as the talk passes to and fro."""
    caller, agent = np.maximum(uniform_filter1d(raw, 5), 0) + _QUIETEST
    if agent.max() < ratio(-70):
        fix = f"check which channel is the caller's (--caller-channel), or {TWO_CHANNELS}"
        raise BadAudio("is silent on the agent's channel, so the other may hold both sides", fix)
    both = caller + agent
    loud = both > np.quantile(both, 0.99) * ratio(-25)
    low, middle, high = np.quantile(10 * np.log10(caller[loud] / agent[loud]), [0.01, 0.5, 0.99])
    if high - low < (_MIXED_SPREAD_DB if abs(middle) < _MIXED_SPREAD_DB else _COPIED_SPREAD_DB):
        cause = "has the same mixed sound on both channels, so the caller cannot be told from the agent"
        raise BadAudio(cause, TWO_CHANNELS)


def _echo(windows: list[tuple[float, float, float]]) -> Echo | None:
    if not windows:
        return None
    gains, weights, delays_ms = np.array(windows).T
    loss_db = -10 * np.log10(np.average(gains, weights=weights))
    delay_ms = delays_ms[np.argmax(gains * weights)]
    return Echo(round(float(loss_db), 1), round(float(delay_ms))) if loss_db < _FAINTEST_ECHO_DB else None
