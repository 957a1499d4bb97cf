"""What the engine needs from a protocol, in terms that no protocol owns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from scenarios.recording import Samples


@dataclass(frozen=True, slots=True)
class Audio:
    samples: Samples


@dataclass(frozen=True, slots=True)
class Mark:
    """Tell me when everything before this has played."""

    name: str


@dataclass(frozen=True, slots=True)
class Clear:
    """Drop everything that has not played."""


@dataclass(frozen=True, slots=True)
class Malformed:
    detail: str


FromAgent = Audio | Mark | Clear | Malformed


class Dialect(Protocol):
    """One call's side of a protocol: turns messages into events and back, with no socket and no clock."""

    @staticmethod
    def encode(frames: Samples) -> Sequence[bytes]:
        """Turns one frame of each of many calls into payloads for `audio`."""

    def opening(self) -> Sequence[bytes]: ...

    def audio(self, payload: bytes) -> bytes: ...

    def key(self, key: str) -> bytes: ...

    def mark(self, name: str) -> bytes: ...

    def closing(self) -> Sequence[bytes]: ...

    def receive(self, message: bytes, *, is_text: bool) -> Sequence[FromAgent]: ...
