"""What the engine needs from a protocol, in terms that no protocol owns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from orchestrator.spec import AgentSettings, Route
from scenarios.record.recording import Cleared, Samples, Signalled
from scenarios.record.trace import ToolCall, TraceEvent
from scenarios.script.model import Script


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


@dataclass(slots=True)  # A frozen one takes three times as long to make.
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
    parameters_in_query: ClassVar[bool] = False
    """Whether a route's parameters go in its URL, for want of an opening message."""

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

    def dropped(self, detail: str) -> Refused | None:
        """Why a connection that the other end closed in this way is not the agent's hang-up, if so."""
        return None

    def ended(self, at_ms: float) -> Refused | None:
        """Why the call that has just ended leaves nothing to judge, if so."""
        return None

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        """Events that can be told only once the call is over, such as a prompt with its whole text."""
        return ()


# A tool call that a protocol tells in-band.

MAX_DEPTH = 20


def tool_call(at_ms: float, name: str, arguments: object) -> ToolCall:
    """Arguments too deep to store are left unknown."""
    level = [arguments]
    for _ in range(MAX_DEPTH):
        nested = (list(each.values()) if isinstance(each, dict) else each for each in level)
        level = [child for each in nested if isinstance(each, list) for child in each]
    return ToolCall.model_validate({"at_ms": at_ms, "name": name, "arguments": None if level else arguments})


# Trouble at an agent's provider, which the agent reports in words during the call. It voids the call.

USUAL_WAIT_S = 1
_UNITS_S = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|h|m|s)"
_WAIT = re.compile(rf"try again in ((?:{_PART}){{1,4}})")
# A bare number may be anything, so a status counts only where it is called one.
_STATUS = r"(?:\b(?:http|status|code)\w*|^)\W{0,4}"
_NO_QUOTA = re.compile(
    r"insufficient.(?:quota|credit|balance|funds)|quota.exceeded|exceeded your current quota"
    rf"|credit balance|payment.required|{_STATUS}402\b",
    re.I,
)
_RATE_LIMIT = re.compile(rf"rate[ _-]?limit|too many (?:concurrent )?requests|{_STATUS}429\b", re.I)
_NO_ACCESS = re.compile(
    r"(?:invalid|incorrect).(?:x.)?api.key|authentication_error|model_not_found|unauthori[sz]ed"
    rf"|{_STATUS}40[13]\b",
    re.I,
)
_OUTAGE = re.compile(
    rf"server.error|server had an error|service.unavailable|overloaded|bad gateway|{_STATUS}5\d\d\b", re.I
)


def provider_trouble(message: str, names: str = "") -> Refused | None:
    """None for an error that may be the agent's own. `names` are the error's type and code."""
    told, quoted = f"{message[:1000]} {names}", repr(message[:300])
    # An empty account comes with the status of a rate limit, and no wait mends it.
    if _NO_QUOTA.search(told):
        return Refused(f"the agent's account has no quota left ({quoted}). Fix: add to it")
    if _RATE_LIMIT.search(told):
        fix = "lower agent.max_concurrent_calls, or raise the limit"
        return Refused(f"the agent met a rate limit ({quoted}). Fix: {fix}", _asked_wait_s(told))
    if _NO_ACCESS.search(told):
        return Refused(f"the agent's provider refused it ({quoted}). Fix: check its key and its model")
    return provider_failed(message) if _OUTAGE.search(told) else None


def provider_failed(message: str) -> Refused:
    fix = "run again later; if it lasts, check the provider's status and the agent's model"
    return Refused(f"the agent's provider failed ({message[:300]!r}). Fix: {fix}")


def _asked_wait_s(message: str) -> float:
    """OpenAI names the wait only in the message, as in "Please try again in 1m2.5s"."""
    found = _WAIT.search(message)
    parts = re.findall(_PART, found[1]) if found else []
    return sum(float(number) * _UNITS_S[unit] for number, unit in parts) or USUAL_WAIT_S
