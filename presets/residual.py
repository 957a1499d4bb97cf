"""Measures how much of an echo gets past clipping and echo control."""

import math

import numpy as np
from numpy.typing import NDArray

# Echo that is this small a share of what comes out cannot be told from the noise beside it.
_LEAST_SHARE = 0.1
_MOST_LOSS_DB = 90.0


class CancellerMeter:
    """Compares the echo going in with what comes out, less the noise, while the caller is silent."""

    def __init__(self) -> None:
        self._echo = self._noise = self._left = 0.0
        self._quiet_frames = 2

    def add(
        self,
        voice: NDArray[np.float32],
        noise: NDArray[np.float32],
        echo: NDArray[np.float32],
        *,
        left: NDArray[np.float32],
    ) -> None:
        # A canceller's own delay carries the voice into the next frame.
        self._quiet_frames = 0 if voice.any() else self._quiet_frames + 1
        if self._quiet_frames > 1 and (energy := float(echo @ echo)):
            self._echo += energy
            self._noise += float(noise @ noise)
            self._left += float(left @ left)

    def share_left(self) -> float:
        if not self._echo:
            return 1.0
        excess, least = self._left - self._noise, _LEAST_SHARE * self._left
        # Noise that hides the echo is no sign that the echo grew.
        return (excess if excess > least else min(least, self._echo)) / self._echo


def loss_db(played_energy: float, echo_energy: float) -> float | None:
    if not played_energy:
        return None
    return min(10 * math.log10(played_energy / echo_energy), _MOST_LOSS_DB) if echo_energy else _MOST_LOSS_DB
