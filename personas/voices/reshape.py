"""Changes the pace and pitch of speech that is already made."""

import numpy as np
from numpy.typing import NDArray

_HOP_MS = 15
_SEARCH_MS = 8  # Either way, so that a whole period of a 65 Hz voice is within reach.


def reshape(
    samples: NDArray[np.float32], rate_hz: int, *, rate: float, pitch_semitones: float
) -> NDArray[np.float32]:
    """Formants move with the pitch, as for a smaller or larger speaker."""
    ratio = 2 ** (pitch_semitones / 12)
    if rate != ratio:
        samples = _stretch(samples, rate / ratio, rate_hz)
    if ratio != 1:
        import soxr

        samples = soxr.resample(samples, rate_hz * ratio, rate_hz)
    return np.asarray(samples, np.float32)


def _stretch(samples: NDArray[np.float32], speed: float, rate_hz: int) -> NDArray[np.float32]:
    """Waveform-similarity overlap-add. A phase vocoder would smear the onset that a cut-in is timed from."""
    hop, reach = _HOP_MS * rate_hz // 1000, _SEARCH_MS * rate_hz // 1000
    length = round(len(samples) / speed)
    padded = np.pad(samples.astype(np.float64), (hop + reach, 8 * hop + 2 * reach))
    window = np.hanning(2 * hop + 1)[:-1]
    out = np.zeros(length + 3 * hop)
    start = reach
    for at in range(0, length + hop, hop):
        if at:
            first = round(at * speed)
            region = padded[first : first + 2 * (hop + reach)]
            likeness = np.correlate(region, padded[start + hop : start + 3 * hop])
            energy = np.correlate(region**2, np.ones(2 * hop))
            start = first + int(np.argmax(likeness / np.sqrt(energy + 1e-12)))
        out[at : at + 2 * hop] += window * padded[start : start + 2 * hop]
    return out[hop : hop + length].astype(np.float32)
