"""How far a word's weak sounds go on from its vowel, across a faint "f" or a stop consonant's silence."""

import numpy as np
from numpy.typing import NDArray

from workers.recorded.channel import Channel
from workers.recorded.spectra import Powers, ratio

Frames = NDArray[np.intp]

# Levels are relative to the speech's own. The values were chosen on mixtures like benchmarks/overlaps.py's.
EDGE_DB, _SURE_DB, _FAINT_DB = -27, -26, -50
_USUAL_SURPRISE, _MOST_SUPPORT, _SURE_SUPPORT, _FAINT_COST, _SILENT_COST = 3.0, 1.8, 2.0, 0.1, 1.0
_EDGE_FRAMES, _BEYOND_FRAMES = 16, 20
_CALM_SURPRISE, _MOST_UNREST = 1.0, 2.0
_SHEER_DB, _SHEER_COST = (20, 30), 3.0
_DOUBT = 0.5


def widened(channel: Channel, level: Powers, words: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Each word's first and last frame."""
    starts, ends = np.array(words, np.intp).reshape(-1, 2).T
    support = _support(channel, level)
    firsts, lasts = _edges(channel, support, starts, -1), _edges(channel, support, ends - 1, 1)
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _support(channel: Channel, level: Powers) -> Powers:
    """How much each frame speaks for being part of the word beside it, or against."""
    support = np.clip(channel.surprise - _USUAL_SURPRISE, -_SILENT_COST, _MOST_SUPPORT)
    support += _SURE_SUPPORT * (channel.sure > level * ratio(_SURE_DB))
    weak_cost = np.where(channel.power > level * ratio(_FAINT_DB), _FAINT_COST, _SILENT_COST)
    is_audible = channel.power > level * ratio(EDGE_DB)
    return np.asarray(np.where(is_audible, support, np.minimum(support, -weak_cost)), np.float32)


def _edges(channel: Channel, support: Powers, cores: Frames, step: int) -> Frames:
    frames = (cores[:, None] + step * np.arange(-1, _EDGE_FRAMES + _BEYOND_FRAMES)).clip(0, len(support) - 1)
    # Noise comes and goes, so it is judged again just beyond the word.
    beyond = np.quantile(channel.surprise[frames[:, -_BEYOND_FRAMES:]], 0.75, axis=1, keepdims=True)
    unrest = (beyond - _CALM_SURPRISE).clip(0, _MOST_UNREST)
    each = (support[frames[:, 2 : _EDGE_FRAMES + 2]] - unrest).clip(-_SILENT_COST)
    # What follows a sheer drop is seldom part of the word.
    inside, outside = channel.power[frames[:, :2]].max(axis=1), channel.power[frames[:, 3:5]].mean(axis=1)
    each[:, 0] -= np.interp(10 * np.log10(inside / (outside + 1e-12)), _SHEER_DB, (0, _SHEER_COST))
    # Where two places are about as likely, the edge goes between them.
    totals = np.pad(each.cumsum(axis=1), ((0, 0), (1, 0)))
    likelihood = np.exp((totals - totals.max(axis=1, keepdims=True)) / _DOUBT)
    reach = (likelihood @ np.arange(_EDGE_FRAMES + 1) / likelihood.sum(axis=1)).round().astype(np.intp)
    return np.asarray((cores + step * reach).clip(0, len(support) - 1))
