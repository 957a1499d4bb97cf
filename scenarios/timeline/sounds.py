"""Finds the sounds in the agent's audio, and tells speech from the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE
from scenarios.recording import Samples
from scenarios.timeline.tolerances import AUDIBLE_DBFS, SAME_SOUND_MS, WINDOW_MS


@dataclass(frozen=True, slots=True)
class Span:
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Sounds:
    speech: tuple[Span, ...]
    other: tuple[Span, ...] = ()
    """What stands out from the background and is no speech: typing, music, tones."""
    background: float = 0.0
    """The RMS of what plays under the speech all the time, or 0 if nothing audible does."""


def amplitude(level_dbfs: float | None) -> float:
    """None is the level below which nothing is heard unless the user sets one."""
    return float(FULL_SCALE * 10 ** ((AUDIBLE_DBFS if level_dbfs is None else level_dbfs) / 20))


def window_rms(samples: NDArray[np.int16] | NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """The RMS of each whole window of `size` samples."""
    windows = samples[: len(samples) // size * size].reshape(-1, size).astype(np.float32, copy=False)
    rms: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", windows, windows) / size)
    return rms


def find_sounds(samples: Samples, rate_hz: int, audible_dbfs: float | None = None) -> Sounds:
    """Windows find the sounds; each edge is then moved to its first or last sample over the threshold."""
    per_ms, threshold = rate_hz // 1000, amplitude(audible_dbfs)
    size = WINDOW_MS * per_ms
    loud = np.flatnonzero(window_rms(samples, size) > threshold)
    if not len(loud):
        return Sounds(())
    breaks = np.flatnonzero((np.diff(loud) - 1) * WINDOW_MS >= SAME_SOUND_MS)
    firsts, lasts = loud[np.r_[0, breaks + 1]], loud[np.r_[breaks, len(loud) - 1]]

    def over(windows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.asarray(
            np.abs(samples[windows[:, None] * size + np.arange(size)].astype(np.float32)) > threshold
        )

    starts = firsts * size + over(firsts).argmax(axis=1)
    ends = (lasts + 1) * size - over(lasts)[:, ::-1].argmax(axis=1)
    edges = zip(starts.tolist(), ends.tolist(), strict=True)
    return Sounds(tuple(Span(start / per_ms, end / per_ms) for start, end in edges))
