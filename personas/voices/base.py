"""What any source of speech offers."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class VoiceError(Exception):
    """A voice cannot be loaded, or cannot say a text. The message gives the cause and the fix."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. Fix: {self.fix}"


class Voice(Protocol):
    def speak(self, text: str, *, rate: float = 1.0, seed: int = 0, rate_hz: int) -> NDArray[np.float32]:
        """Mono speech, untrimmed, with full scale at 1. The same arguments give the same samples."""
        ...
