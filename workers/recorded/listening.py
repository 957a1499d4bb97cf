"""Goes through a recording a window at a time, keeping a few numbers for each frame of each channel."""

from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d

from orchestrator.plan.inputs.blobs import BadAudio
from workers.recorded.bleed import unmix
from workers.recorded.channel import Channel, channel_of, holds_speech, is_steady
from workers.recorded.reading import TWO_CHANNELS, Samples, Tracks
from workers.recorded.spectra import HOP, QUIETEST, Powers, bands_of, ratio, samples_of, spectra_of

# Noise and echo paths may change from one window to the next.
_WINDOW_FRAMES, _MARGIN_FRAMES = 2000, 200
_MIXED_SPREAD_DB, _COPIED_SPREAD_DB = 12, 1
_FAINTEST_ECHO_DB = 40


@dataclass(frozen=True)
class Echo:
    loss_db: float
    delay_ms: float


@dataclass(frozen=True)
class Heard:
    caller: Channel
    agent: Channel
    echo: Echo | None
    caller_power: Powers
    """Of the channel as it is in the file."""
    caller_tones: Powers
    """The power of its own sound where that holds a steady pitch, as a key does."""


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
    echoes, own = [], np.zeros(frames, np.float32)
    edges = np.linspace(0, frames, max(1, round(frames / _WINDOW_FRAMES)) + 1).astype(int).tolist()
    for start, end in pairwise(edges):
        first = max(0, start - _MARGIN_FRAMES)
        pair = tracks.read(first * HOP, min(frames, end + _MARGIN_FRAMES) * HOP)
        pair -= pair.mean(axis=1, keepdims=True)
        kept, sides = slice(start - first, end - first), unmix(pair, tones=any(by_level))
        for index, side in enumerate(sides):
            raw[index, start:end] = bands_of(spectra_of(pair[index])).sum(axis=0)[kept]
            channel = channel_of(side, by_level=by_level[index], may_duck=index == 1)
            features[index, :, start:end] = [row[kept] for row in vars(channel).values()]
            steady[index, start:end] = is_steady(side.own)[kept]
        own[start:end] = bands_of(sides[0].own).sum(axis=0)[kept]
        if sides[0].is_clear:
            echoes.append((sides[0].gain, sides[0].source_power, sides[0].delay_ms))
    _require_apart(raw)
    caller, agent = Channel(*features[0]), Channel(*features[1])
    is_speech = [
        holds_speech(side.power, side.chance * ~tone)
        for side, tone in zip((caller, agent), steady, strict=True)
    ]
    return Heard(caller, agent, _echo(echoes), raw[0], own * steady[0]), is_speech


def own_sound(tracks: Tracks, start: int, end: int) -> Samples:
    """The caller's channel between two samples, without the agent's echo."""
    first = max(0, start - _WINDOW_FRAMES * HOP // 2)
    pair = tracks.read(first, min(tracks.length, end + _WINDOW_FRAMES * HOP // 2))
    pair -= pair.mean(axis=1, keepdims=True)
    caller = unmix(pair)[0]
    return (samples_of(caller.own) if caller.is_clear else pair[0])[start - first : end - first]


def _require_apart(raw: Powers) -> None:
    """With a side on each channel, the balance between them swings as the talk passes to and fro."""
    caller, agent = np.maximum(uniform_filter1d(raw, 5), 0) + QUIETEST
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
