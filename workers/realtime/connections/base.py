"""A call's connection, whatever it is made of, and why one failed."""

import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

from orchestrator.settings import Settings
from workers.protocols.base import Dialect, FromAgent
from workers.realtime.messages import Dial

# A call's connection, whatever it is made of.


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
        """Returns once the agent has let go too, so that the next call does not take it over its cap.

        Raises Declined if it learns only now that the call leaves nothing to judge.
        """


class Listener(Protocol):
    def on_message(self, message: bytes, *, is_text: bool) -> None: ...

    def on_broken(self, violation: str) -> None: ...

    def on_closed(self, detail: str) -> None: ...


class Receiver(Listener, Protocol):
    def speak(self, dialect: Dialect, connection: Connection) -> None:
        """Comes first, and once."""

    def on_event(self, event: FromAgent) -> None:
        """For what the connection learns by itself, such as from signalling."""

    def crash(self, error: Exception) -> None:
        """For a fault of ours."""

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


# Says why a connection failed, and what to do about it.

NOT_READY = (502, 503, 504)
"""What a platform answers for an agent that is full, or still starting."""
_USUAL_WAIT_S, _LONGEST_WAIT_S = 1.0, 86_400.0
_FOR_SILENCE = "check the host and port, and any firewall; if it is slow to start, raise limits.connect_s"


def explain(error: OSError, *, timeout_s: float, plain_scheme: str) -> str:
    match error:
        case TimeoutError():
            return f"no answer within {timeout_s:g} s. Fix: {_FOR_SILENCE}"
        case socket.gaierror():
            return "its host name is unknown. Fix: check the URL's spelling"
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}). Fix: set SSL_CERT_FILE to its CA"
            )
        case ssl.SSLError():
            return f"TLS failed ({error.reason}). Fix: use {plain_scheme}:// if the agent does not speak TLS"
        case OSError(errno=int(number)):
            return f"{os.strerror(number).lower()}. Fix: start the agent, or correct the route's url"
    return f"the connection failed ({error}). Fix: start the agent, or correct the route's url"


def rate_limit(headers: Mapping[str, str]) -> Declined:
    """For an answer of HTTP 429."""
    reason = "the agent answered HTTP 429, too many requests. Fix: lower agent.max_concurrent_calls"
    wait_s = asked_wait_s(headers)
    return Declined(reason, _USUAL_WAIT_S if wait_s is None else min(max(wait_s, 0), _LONGEST_WAIT_S))


def not_ready(status: int, headers: Mapping[str, str]) -> Declined:
    fix = "check that it is running, and lower agent.max_concurrent_calls to what it can take"
    reason = f"the agent answered HTTP {status:d}, so it is full, starting or down. Fix: {fix}"
    return Declined(reason, min(max(asked_wait_s(headers) or 0, 0), _LONGEST_WAIT_S))


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """From Retry-After, as seconds or as a date. A date with no zone is in GMT, as HTTP has it."""
    asked = headers.get("Retry-After", "")
    try:
        if asked.replace(".", "", 1).isdecimal():
            return float(asked)
        date = parsedate_to_datetime(asked)
        return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return None
