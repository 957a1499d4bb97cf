"""The 16-bit frames that pass from one stage of a link to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from presets.path import FULL_SCALE

Frame = NDArray[np.int16]


def to_frame(samples: NDArray[np.floating[Any]]) -> Frame:
    frame: Frame = np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    return frame
