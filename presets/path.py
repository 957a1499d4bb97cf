"""What a call needs to make its sound: rendered before dialling, and handed to the real-time process."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FULL_SCALE = 32768

Cache = Callable[[tuple[object, ...], Callable[[], NDArray[np.float32]]], NDArray[np.float32]]
"""Gives the array stored under a key, making it first if need be."""
Clips = Callable[[str, int], dict[str, NDArray[np.float32]]]
"""Gives the user's audio behind a reference, mono at a rate, by the stem of each file's name."""


@dataclass(frozen=True, eq=False)
class Speech:
    """One line as the microphone gives it. Sample 0 is its first speech sample."""

    samples: NDArray[np.float32]
    length: int
    """The samples in the dry line. What follows them is the room's tail."""


@dataclass(frozen=True, eq=False)
class Echo:
    """The way from what the agent played back into the microphone."""

    response: NDArray[np.float32]
    """Starts with the direct sound, and includes the loss."""
    delay_samples: int


@dataclass(frozen=True, eq=False)
class Stems:
    rate_hz: int
    lines: dict[str, Speech]
    noise: NDArray[np.float32] | None = None
    """A seamless loop of whole frames, at this call's level and starting at this call's offset."""
    echo: Echo | None = None
    codec: str = "none"
