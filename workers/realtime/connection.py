"""A call's connection, whatever it is made of."""

import ssl
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from orchestrator.settings import Settings
from workers.protocols.base import Dialect, FromAgent
from workers.realtime.messages import Dial


class Unreachable(Exception):
    """No call to this route can work for now. Says why, and what to do about it."""


class Declined(Exception):
    """The agent is there, and did not take this call. Says why, and what to do about it."""

    def __init__(self, reason: str, retry_after_s: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s
        """Set for a rate limit or a lack of capacity, which is waited out. 0 if no wait was named."""


class Connection(Protocol):
    def send(self, messages: Iterable[bytes]) -> None:
        """Never blocks or raises. A `Binary` goes on the binary channel."""

    async def close(self) -> None:
        """Returns once the agent has let go too, so that the next call does not take it over its cap."""


class Receiver(Protocol):
    def speak(self, dialect: Dialect, connection: Connection) -> None:
        """Comes first, and once."""

    def on_message(self, message: bytes, *, is_text: bool) -> None: ...

    def on_event(self, event: FromAgent) -> None:
        """For what the connection learns by itself, such as from signalling."""

    def on_broken(self, violation: str) -> None: ...

    def on_closed(self, detail: str) -> None: ...

    def now_ms(self) -> float: ...


@dataclass(frozen=True)
class Surroundings:
    """What all connections of a process share."""

    tls: ssl.SSLContext
    settings: Settings


Connect = Callable[[Dial, Receiver, Surroundings], Awaitable[None]]
"""Returns when media may flow, having called `speak`, or raises Unreachable or Declined.

It is cancelled if the call is dropped meanwhile, and then cleans up after itself.
"""
