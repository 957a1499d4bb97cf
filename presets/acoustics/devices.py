"""What a microphone or loudspeaker does to a whole clip."""

import numpy as np
from numpy.typing import NDArray

from presets.acoustics.catalog import Transducer

_RING_MS = 20


def through(samples: NDArray[np.float32], transducer: Transducer, rate_hz: int) -> NDArray[np.float32]:
    """Longer than `samples`, by the time that the filters ring."""
    from audiomentations import Compose, HighPassFilter, LowPassFilter, PeakingFilter

    low_hz, high_hz = transducer.low_hz, transducer.high_hz
    peak_hz, peak_db = transducer.peak_hz, transducer.peak_db
    # Each range holds one value, so nothing is left to audiomentations' global random state.
    filters = [
        HighPassFilter(low_hz, low_hz, min_rolloff=12, max_rolloff=12, p=1),
        PeakingFilter(peak_hz, peak_hz, peak_db, peak_db, 1, 1, p=1),
    ]
    if high_hz < rate_hz / 2:
        filters.append(LowPassFilter(high_hz, high_hz, min_rolloff=24, max_rolloff=24, p=1))
    # The filters start as if their first sample had always been there, so that one must be silence.
    padded = np.pad(samples, (1, _RING_MS * rate_hz // 1000))
    return np.asarray(Compose(filters)(padded, rate_hz)[1:], np.float32)
