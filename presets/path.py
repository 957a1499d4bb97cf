"""What a call needs to make its sound: rendered before dialling, and handed to the call process."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from presets.catalog import lag_ms
from presets.echo import Echo

# What one call asks of its link. Rendering imports this, and so needs no codec library.


@dataclass(frozen=True)
class Transport:
    codec: str = "none"
    loss_pct: float = 0
    loss_burst_ms: float = 40
    delay_ms: float = 0
    seed: int = 0


def lag_samples(transport: Transport, rate_hz: int) -> int:
    """What codecs and resampling delay the sound by. `delay_ms` comes on top."""
    return round(lag_ms(transport.codec, rate_hz) * rate_hz / 1000)


# What a call needs to make its sound: rendered before dialling, and handed to the real-time process.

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
class Stems:
    rate_hz: int
    lines: dict[str, Speech]
    noise: NDArray[np.float32] | None = None
    """A seamless loop of whole frames, at this call's level and starting at this call's offset."""
    echo: Echo | None = None
    gain_db: float = 0
    clip_dbfs: float = 0
    echo_control: str = "off"
    transport: Transport = field(default_factory=Transport)
    lag_samples: int = 0
    """What echo control and codecs delay the sound by, which is no part of any measure."""
    jitter_ms: float = 0
    jitter_seed: int = 0
    asides: dict[int, tuple[str, Speech]] = field(default_factory=dict)
    """What steps make that is not the caller's speech, by step: a sound's name or a bystander's words."""
    again: dict[str, tuple[Speech, ...]] = field(default_factory=dict)
    """How an answer at the agent's door is said the second time, and so on."""
    lossy_wire: Transport | None = None
    """The loss to make by not sending packets. `transport` then has none."""
