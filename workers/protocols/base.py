"""What the engine needs from a protocol, in terms that no protocol owns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from orchestrator.plan.spec import AgentSettings, Route
from scenarios.model import Script
from scenarios.recording import Cleared, Samples, Signalled
from scenarios.trace import TraceEvent


@dataclass(frozen=True)
class Setup:
    """What a dialect is told of its call."""

    id: str
    route: Route
    """With its secrets filled in."""
    settings: AgentSettings
    script: Script


class Binary(bytes):
    """A message for the binary channel: a binary frame, or an RTP packet. Plain bytes are text."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Audio:
    samples: Samples
    """At the route's rate."""
    at_ms: float | None = None
    """Where its timestamp places it, which may be a little in the past. None is after what is queued."""


@dataclass(frozen=True, slots=True)
class Mark:
    """Tell me when everything before this has played."""

    name: str


@dataclass(frozen=True, slots=True)
class Clear:
    """Drop everything that has not played."""

    returns_marks: bool = True


@dataclass(frozen=True, slots=True)
class Malformed:
    detail: str


@dataclass(frozen=True, slots=True)
class Traced:
    """The agent's own account, told in-band. The event has `at_ms`."""

    event: TraceEvent


@dataclass(frozen=True, slots=True)
class Reply:
    """A message that the protocol wants sent at once."""

    message: bytes


@dataclass(frozen=True, slots=True)
class Ended:
    """The agent hung up, in-band."""

    detail: str


@dataclass(frozen=True, slots=True)
class Refused:
    """The call leaves nothing to judge, and is an error. The reason ends with its fix."""

    reason: str
    retry_after_s: float | None = None
    """Set for a rate limit, which is waited out."""


FromAgent = Audio | Mark | Clear | Malformed | Traced | Signalled | Reply | Ended | Refused


class Dialect(ABC):
    """One call's side of a protocol: turns messages into events and back, with no socket and no clock."""

    keeps_time: ClassVar[bool] = False
    """Whether `tick` is called."""
    signals_apart: ClassVar[bool] = False
    """Whether text has a connection of its own, so that jitter does not hold it up."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def encode(self, frames: Samples) -> Sequence[bytes]:
        """Turns one frame of each of many calls into payloads for `audio`.

        One call does this for all that share its protocol, codec and rate, so it must keep no state.
        """

    @abstractmethod
    def opening(self) -> Sequence[bytes]: ...

    @abstractmethod
    def audio(self, payload: bytes) -> Sequence[bytes]: ...

    @abstractmethod
    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]: ...

    def key(self, key: str) -> Sequence[bytes]:
        return ()

    def mark(self, name: str) -> Sequence[bytes]:
        """The audio before a `Mark` has played."""
        return ()

    def cleared(self, cleared: Cleared) -> Sequence[bytes]:
        """A `Clear` has been done."""
        return ()

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        """Once a frame, just before it is sent."""
        return ()

    def closing(self) -> Sequence[bytes]:
        return ()

    def ended(self, at_ms: float) -> Refused | None:
        """Why the call that has just ended leaves nothing to judge, if so."""
        return None

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        """Events that can be told only once the call is over, such as a prompt with its whole text."""
        return ()
