"""Tells from the sound alone whether an agent sends its audio in the format that its protocol asks for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scenarios.record.recording import Samples
from scenarios.timeline.tolerances import (
    FAST_PITCH_HZ,
    LEAST_EVENNESS,
    LEAST_SPECTRA,
    MOST_CLIPPED,
    MOST_CROWDED,
    MOST_REPEATED,
    PCM_MEAN,
    SLOW_CENTROID_HZ,
)

FRAME, HOP = 512, 80


@dataclass(frozen=True)
class Finding:
    fits: bool | None
    """None when the audio does not show."""
    detail: str
    symptom: str | None = None
    """How audio that does not fit sounds, apart from the guess at why, which holds only for mu-law."""


def judge_ulaw_8k(played: Samples) -> Finding:
    # Sound averages to zero. PCM does not: the high byte of a small positive sample is mu-law's lowest value.
    if played.any() and played[played != 0].mean() < PCM_MEAN:
        detail = "its audio is 16-bit PCM, which plays as noise. Fix: encode it as 8 kHz mu-law"
        return Finding(False, detail, "its audio is noise")
    spectra = _loud_spectra(played)
    if len(spectra) < LEAST_SPECTRA:
        return Finding(None, "too little audio to tell")
    centroids_hz = spectra @ np.fft.rfftfreq(2 * FRAME, 1 / 8000) / spectra.sum(axis=1)
    low_hz, centroid_hz, high_hz = np.percentile(centroids_hz, [15, 50, 85])
    if high_hz < 1.3 * low_hz:
        return Finding(None, "its audio is too steady to be speech, so its rate cannot be told")
    if centroid_hz < SLOW_CENTROID_HZ:
        symptom = f"its speech sounds slow and deep (centred at {centroid_hz:.0f} Hz)"
        guess, fix = "as 16 or 24 kHz audio does when played at 8 kHz", "resample to 8 kHz before encoding"
    elif (median_hz := _pitch_hz(spectra)) > FAST_PITCH_HZ:
        symptom = f"its speech sounds fast and high (pitch {median_hz:.0f} Hz)"
        guess, fix = "as if resampled twice", "send 8,000 samples a second"
    else:
        return Finding(True, "its speech sounds right at 8 kHz mu-law")
    return Finding(False, f"{symptom}, {guess}. Fix: listen to the call; if so, {fix}", symptom)


def pitch_hz(played_8k: Samples) -> float:
    """The median pitch, or 0 if nothing is voiced."""
    return _pitch_hz(_loud_spectra(played_8k))


def damage(played: Samples, played_8k: Samples) -> str | None:
    """What no choice of words or voice explains."""
    if (share := _clipped_share(played)) > MOST_CLIPPED:
        return f"the agent's audio is clipped: {share:.0%} of it lies flat at its peak. Fix: lower its gain"
    if (share := _crowded_share(played)) > MOST_CROWDED:
        return f"the agent's audio is clipped: {share:.0%} of it lies near its peak. Fix: lower its gain"
    if (share := _repeated_share(played)) > MOST_REPEATED:
        return (
            f"{share:.0%} of the agent's samples repeat the one before, as when stereo is sent as mono or "
            "audio is resampled by copying. Fix: send one channel, and resample with a filter"
        )
    if _comes_in_steps(played_8k):
        return (
            "the agent's audio moves only at every other sample, as when stereo is sent as mono or audio is "
            "resampled by copying. Fix: send one channel, and resample with a filter"
        )
    return None


def _clipped_share(played: Samples) -> float:
    """How much of the loud audio lies flat at its peak, at whatever level it was clipped."""
    size = np.abs(played.astype(np.int32))
    flat = (played[1:] == played[:-1]) & (size[1:] >= size.max() * 0.98)
    return float(flat.sum() / (size >= size.max() / 10).sum())


def _crowded_share(played: Samples) -> float:
    """How much of the loud audio lies near its peak, which shows clipping after a filter has rippled it."""
    size = np.abs(played.astype(np.int32))
    return float((size >= size.max() * 0.7).sum() / (size >= size.max() / 10).sum())


def _repeated_share(played: Samples) -> float:
    """How many loud samples equal the one before. Doubling each sample makes it a half."""
    size = np.abs(played.astype(np.int32))
    return float((played[1:] == played[:-1])[size[1:] >= size.max() / 10].mean())


def _comes_in_steps(played_8k: Samples) -> bool:
    """Shows doubled samples after a filter has made them unequal. Which of a pair is first may vary."""
    moves = np.abs(np.diff(played_8k.astype(np.float64)))
    halves = moves[: len(moves) // (2 * HOP) * 2 * HOP].reshape(-1, HOP, 2).sum(axis=1)
    return bool(halves.min(axis=1).sum() < LEAST_EVENNESS * halves.max(axis=1).sum())


def _loud_spectra(played: Samples) -> NDArray[np.float64]:
    if len(played) < FRAME:
        return np.zeros((0, FRAME + 1))
    frames = np.lib.stride_tricks.sliding_window_view(played.astype(np.float64), FRAME)[::HOP]
    levels = frames.std(axis=1)
    return np.abs(np.fft.rfft(frames[levels > levels.max() / 10] * np.hanning(FRAME), 2 * FRAME))


def _pitch_hz(spectra: NDArray[np.float64]) -> float:
    correlation = np.fft.irfft(spectra**2)[:, : FRAME // 2]
    past_first_dip = np.maximum.accumulate(correlation < 0, axis=1)
    peaks = np.where(past_first_dip, correlation / correlation[:, :1], 0)
    lags = peaks.argmax(axis=1)[peaks.max(axis=1) > 0.45]
    return float(8000 / np.median(lags)) if len(lags) else 0.0
