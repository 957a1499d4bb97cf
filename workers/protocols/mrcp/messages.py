"""MRCPv2 on the wire, and a session's control channels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scenarios.record.recording import Signalled
from scenarios.record.trace import TraceEvent
from workers.protocols.base import FromAgent, Reply, Traced

# MRCPv2 on the wire: the requests that we write, and the responses and events that we read.

# All calls share one thread, so no result may take long to read.
MAX_MESSAGE_BYTES = 64 * 1024
_MAX_HEADERS = 100

_OPENING = re.compile(rb"MRCP/2\.0 +(\d{1,19}) ")
_LONGEST_OPENING = 40
_START = r"MRCP/2\.0 +(?P<length>\d{1,19}) +%s +(?P<state>PENDING|IN-PROGRESS|COMPLETE) *"
_RESPONSE = re.compile(_START % r"(?P<id>\d{1,10}) +(?P<status>\d{3})", re.ASCII)
_EVENT = re.compile(_START % r"(?P<name>[A-Za-z][A-Za-z-]{0,63}) +(?P<id>\d{1,10})", re.ASCII)
_HEADER = re.compile(r"([\w.!%*+`'~-]+)[ \t]*:([^\0-\x08\n-\x1f\x7f]*)", re.ASCII)
_FOLD = re.compile(r"\r\n[ \t]+")


class MessageError(ValueError):
    """The server sent something that is not MRCPv2. Reads on from "the server sent"."""


@dataclass(frozen=True)
class Message:
    """A response, which has a `status`, or an event, which has a name."""

    request_id: int
    state: str
    status: int | None
    event: str | None
    headers: Mapping[str, str]
    """By name in lower case."""
    body: bytes

    @property
    def cause(self) -> int | None:
        code = re.match(r"[0-9]{1,3}\b", self.headers.get("completion-cause", ""))
        return int(code[0]) if code else None

    @property
    def active_ids(self) -> list[int]:
        return [int(id_) for id_ in re.findall("[0-9]{1,10}", self.headers.get("active-request-id-list", ""))]


def request(method: str, request_id: int, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    fields = {**headers, "Content-Length": str(len(body))} if body else headers
    lines = "".join(f"{name}:{value}\r\n" for name, value in fields.items())
    rest = f" {method} {request_id}\r\n{lines}\r\n".encode() + body
    # The length counts its own digits, which may carry it over a power of ten.
    bare = len("MRCP/2.0 ") + len(rest)
    return b"MRCP/2.0 %d%s" % (bare + len(str(bare + len(str(bare)))), rest)


def channel_of(ours: bytes) -> str:
    return ours.partition(b"\r\nChannel-Identifier:")[2].partition(b"\r\n")[0].decode()


def parse(data: bytes) -> Message:
    """Takes one whole message. Raises MessageError."""
    head, blank, body = data.partition(b"\r\n\r\n")
    first, *lines = _FOLD.sub(" ", head.decode(errors="replace")).split("\r\n")
    start = _RESPONSE.fullmatch(first) or _EVENT.fullmatch(first)
    if not start:
        raise MessageError(f"{first[:60]!r}, which starts neither a response nor an event")
    if not blank or int(start["length"]) != len(data):
        raise MessageError("a message whose length is not the one in its first line")
    if len(lines) > _MAX_HEADERS:
        raise MessageError(f"a message with more than {_MAX_HEADERS} headers")
    headers: dict[str, str] = {}
    for line in lines:
        if not (header := _HEADER.fullmatch(line)):
            raise MessageError(f"{line[:60]!r}, which is not a header")
        name, value = header[1].lower(), header[2].strip()
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    if "channel-identifier" not in headers:
        raise MessageError("a message with no Channel-Identifier")
    if headers.get("content-length", "0").lstrip("0") != str(len(body)).lstrip("0"):
        raise MessageError(f"a body of {len(body)} bytes, which is not its Content-Length")
    if start.re is _RESPONSE:
        return Message(int(start["id"]), start["state"], int(start["status"]), None, headers, body)
    return Message(int(start["id"]), start["state"], None, start["name"].upper(), headers, body)


class Framer:
    """Cuts one connection's bytes into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises MessageError, after which nothing shows where the next message starts."""
        buffer = self._buffer
        buffer += data
        while buffer:
            start = bytes(buffer[:_LONGEST_OPENING])
            if not (opening := _OPENING.match(start)):
                if len(start) == _LONGEST_OPENING or b"\n" in start:
                    raise MessageError(f"{start!r}, which does not start an MRCPv2 message")
                return
            length = int(opening[1])
            if not opening.end() < length <= MAX_MESSAGE_BYTES:
                raise MessageError(f"a message length of {length} (we take up to {MAX_MESSAGE_BYTES} bytes)")
            if len(buffer) < length:
                return
            message = bytes(buffer[:length])
            del buffer[:length]
            yield message


# A session's control channels: numbers the requests, and keeps the protocol trace.

SYNTHESIZER, RECOGNIZER = "speechsynth", "speechrecog"
_UNTRACED = ("channel-identifier", "content-length", "vendor-specific-parameters")
_TRACED_HEADERS, _TRACED_CHARS = 16, 200


@dataclass(frozen=True)
class Sent:
    resource: str
    method: str
    at_ms: float


class Channels:
    def __init__(self, identifiers: Mapping[str, str]) -> None:
        """`identifiers` are from the SDP answer, by resource."""
        self.now_ms = 0.0
        self.sent: dict[int, Sent] = {}
        self.unanswered: dict[int, Sent] = {}
        self._identifiers = identifiers
        self._events: list[FromAgent] = []

    def send(self, resource: str, method: str, headers: Mapping[str, str], body: bytes = b"") -> int:
        # One sequence serves all of a session's resources.
        id_ = len(self.sent) + 1
        self.sent[id_] = self.unanswered[id_] = Sent(resource, method, self.now_ms)
        message = request(method, id_, {"Channel-Identifier": self._identifiers[resource], **headers}, body)
        fields = _traced(headers) | {"request-id": str(id_)}
        self._events += Reply(message), Signalled(self.now_ms, "caller", method, fields)
        return id_

    def received(self, message: Message) -> Sent | None:
        """The request that the message is about, unless we made none such on its channel."""
        fields = _traced(message.headers) | {"request-id": str(message.request_id)}
        name = message.event or f"{message.status} {message.state}"
        self._events.append(Signalled(self.now_ms, "agent", name, fields))
        sent = self.sent.get(message.request_id)
        if (
            not sent
            or message.headers["channel-identifier"].lower() != self._identifiers[sent.resource].lower()
        ):
            return None
        self.unanswered.pop(message.request_id, None)
        return sent

    def is_busy(self, resource: str) -> bool:
        return any(sent.resource == resource for sent in self.unanswered.values())

    def trace(self, event: TraceEvent) -> None:
        self._events.append(Traced(event))

    def take(self) -> list[FromAgent]:
        events, self._events = self._events, []
        return events


def _traced(headers: Mapping[str, str]) -> dict[str, str]:
    kept = [(name.lower(), value) for name, value in headers.items() if name.lower() not in _UNTRACED]
    return {name[:_TRACED_CHARS]: value[:_TRACED_CHARS] for name, value in kept[:_TRACED_HEADERS]}
