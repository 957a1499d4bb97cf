"""What any source of speech offers."""

from typing import TYPE_CHECKING, Protocol

# Planning needs only the error, and is quicker to start without NumPy.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class VoiceError(ValueError):
    """A voice is named wrongly, cannot be loaded, or cannot say a text."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. Fix: {self.fix}"


class Voice(Protocol):
    def speak(self, text: str, *, rate: float = 1.0, seed: int = 0, rate_hz: int) -> "NDArray[np.float32]":
        """Mono speech, untrimmed, with full scale at 1. The same arguments give the same samples."""
        ...
