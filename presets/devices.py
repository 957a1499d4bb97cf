"""What a device's microphone does to a whole clip."""

import numpy as np
from numpy.typing import NDArray

from presets.catalog import Device

_RING_MS = 20


def through_microphone(samples: NDArray[np.float32], device: Device, rate_hz: int) -> NDArray[np.float32]:
    """Longer than `samples`, by the time that the filters ring."""
    from audiomentations import Compose, HighPassFilter, LowPassFilter, PeakingFilter

    # Each range holds one value, so nothing is left to audiomentations' global random state.
    microphone = Compose(
        [
            HighPassFilter(device.low_hz, device.low_hz, min_rolloff=12, max_rolloff=12, p=1),
            LowPassFilter(device.high_hz, device.high_hz, min_rolloff=24, max_rolloff=24, p=1),
            PeakingFilter(device.peak_hz, device.peak_hz, device.peak_db, device.peak_db, 1, 1, p=1),
        ]
    )
    # The filters start as if their first sample had always been there, so that one must be silence.
    padded = np.pad(samples, (1, _RING_MS * rate_hz // 1000))
    return np.asarray(microphone(padded, rate_hz)[1:], np.float32)
