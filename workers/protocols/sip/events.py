"""What signalling asks of its connection, and tells it."""

from dataclasses import dataclass

from workers.protocols.sip.messages import Message


@dataclass(frozen=True)
class Send:
    data: bytes
    hop: str | None = None
    """A request's next hop as the peer named it, or None for the route's own proxy or URL."""
    answers: bool = False
    """A response, which goes back to where the peer's request came from."""


@dataclass(frozen=True)
class Agreed:
    """The media have been agreed, or changed."""

    early: bool = False


@dataclass(frozen=True)
class Rejected:
    """The call was not set up. The reason ends with its fix."""

    reason: str
    unreachable: bool = False
    retry_after_s: float | None = None


@dataclass(frozen=True)
class Left:
    """The agent ended the call."""

    detail: str


Event = Send | Agreed | Rejected | Left

_AT_CAPACITY = (486, 503, 600)
_BUSY = "lower agent.max_concurrent_calls or agent.max_calls_per_s to what the agent can take"
_WRONG_URL = "check the user and the host in the route's url"
_NO_CODEC = "set options.codec to one that the agent takes, and let it take RTP without encryption"
_FIXES = {
    403: "check options.username, password and caller_id, and that this address may call",
    **dict.fromkeys((404, 410, 484, 604), _WRONG_URL),
    **dict.fromkeys((408, 480), "check that the agent is running and registered, and answers by itself"),
    **dict.fromkeys(_AT_CAPACITY, _BUSY),
    **dict.fromkeys((415, 488, 606), _NO_CODEC),
}


def status_of(response: Message) -> str:
    return f"SIP {response.status} {_printable(response.reason)}".strip()


def rejection(response: Message, fix: str = "") -> Rejected:
    """A busy agent is waited for, whether or not it says when to come back."""
    if response.status < 400:
        fix = "put the address that it redirects to in the route's url"
    fix = fix or _FIXES.get(response.status, "check the route's parameters and headers, and the agent's log")
    why = _printable(response.get("warning") or response.get("reason"))
    wait = response.get("retry-after").replace(";", " ").replace("(", " ").partition(" ")[0]
    wait_s = float(wait) if wait.isdecimal() and len(wait) < 6 else 0
    return Rejected(
        f"the call was refused with {status_of(response)}{f' ({why})' if why else ''}. Fix: {fix}",
        retry_after_s=wait_s if response.status in _AT_CAPACITY else None,
    )


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:200]))
