"""Tracks that are as long as a call may be, yet take memory only where they have been written."""

import mmap
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Sample = TypeVar("Sample", np.int16, np.float32)


def blank_track(length: int, dtype: type[Sample]) -> NDArray[Sample]:
    """np.zeros may clear reused memory or take huge pages, which costs megabytes and makes frames late."""
    pages = mmap.mmap(-1, length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype)
