"""SIP messages (RFC 3261, section 7): reading and writing them."""

import re
from dataclasses import dataclass

MAX_MESSAGE_BYTES = 65_535
Headers = tuple[tuple[str, str], ...]

_COMPACT = {
    "v": "via",
    "f": "from",
    "t": "to",
    "i": "call-id",
    "m": "contact",
    "c": "content-type",
    "l": "content-length",
}
_TOKEN = r"[A-Za-z0-9.!%*_+`'~-]+"
_REQUEST = re.compile(rf"({_TOKEN}) ([!-~]+) SIP/2\.0", re.IGNORECASE)
_STATUS = re.compile(r"SIP/2\.0 ([1-6][0-9][0-9])(?: (.*))?", re.IGNORECASE)
_HEADER = re.compile(rf"({_TOKEN})[ \t]*:([^\0\r]*)")
_CSEQ = re.compile(rf"([0-9]{{1,10}})[ \t]+({_TOKEN})")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_QUOTED = r'"(?:[^"\\]|\\.)*+"?'
_ITEM = re.compile(rf'(?:{_QUOTED}|<[^>]*+>?|[^,"<]++)++')
_BRACKETED = re.compile(rf'(?:{_QUOTED}|[^"<]++)*+<([^>]*+)>(.*)')


@dataclass(frozen=True)
class Message:
    """A request has a method and a URI, and a response a status and a reason."""

    headers: Headers
    body: bytes = b""
    method: str = ""
    uri: str = ""
    status: int = 0
    reason: str = ""

    def rows(self, name: str) -> list[str]:
        return [value for each, value in self.headers if each.lower() == name]

    def get(self, name: str) -> str:
        """Takes the name in lower case. Empty if there is no such header."""
        return next(iter(self.rows(name)), "")

    def items(self, name: str) -> list[str]:
        """Of a header that is a list, whether in one row or in many."""
        return [item for row in self.rows(name) for item in split_items(row)]

    @property
    def cseq(self) -> tuple[int, str]:
        number, method = self.get("cseq").split()
        return int(number), method

    @property
    def branch(self) -> str:
        return parameter(self.get("via").partition(",")[0], "branch")

    @property
    def sdp(self) -> bytes:
        """Empty if the body is anything else."""
        return self.body if self.get("content-type").lower().startswith("application/sdp") else b""

    def __bytes__(self) -> bytes:
        start = f"SIP/2.0 {self.status} {self.reason}" if self.status else f"{self.method} {self.uri} SIP/2.0"
        rows = (f"{name}: {value}" for name, value in (*self.headers, ("Content-Length", len(self.body))))
        return "\r\n".join((start, *rows, "", "")).encode() + self.body


def parse_message(data: bytes) -> Message:
    """Takes one whole message, such as a datagram. Raises ValueError."""
    data = data.lstrip(b"\r\n")
    if not (end := _END_OF_HEAD.search(data)):
        raise ValueError("no empty line ends its headers")
    start, headers, length = _head(data[: end.start()])
    body = data[end.end() :]
    if length is not None and length > len(body):
        raise ValueError("it is shorter than its Content-Length")
    if found := _STATUS.fullmatch(start):
        message = Message(headers, body[:length], status=int(found[1]), reason=found[2] or "")
    elif found := _REQUEST.fullmatch(start):
        message = Message(headers, body[:length], found[1], found[2])
    else:
        raise ValueError(f"it starts with {start[:40]!r}")
    for name in ("Via", "From", "To", "Call-ID"):
        if not message.get(name.lower()):
            raise ValueError(f"it has no {name}")
    if not _CSEQ.fullmatch(message.get("cseq")) or message.method not in ("", message.cseq[1]):
        raise ValueError("its CSeq is missing or wrong")
    return message


class Framer:
    """Cuts a TCP stream into messages."""

    def __init__(self) -> None:
        self._pending = b""
        self._size: int | None = None

    def feed(self, data: bytes) -> list[bytes]:
        """Raises ValueError, after which the stream cannot be read."""
        messages: list[bytes] = []
        pending = self._pending + data
        while True:
            if self._size is None:
                pending = pending.lstrip(b"\r\n")  # Empty lines are keep-alives.
                if end := _END_OF_HEAD.search(pending):
                    self._size = end.end() + (_head(pending[: end.start()])[2] or 0)
            if (self._size or len(pending)) > MAX_MESSAGE_BYTES:
                raise ValueError(f"it is longer than {MAX_MESSAGE_BYTES:,} bytes")
            if self._size is None or len(pending) < self._size:
                self._pending = pending
                return messages
            messages.append(pending[: self._size])
            pending, self._size = pending[self._size :], None


def split_items(row: str) -> list[str]:
    """At each comma that is not in quotes or angle brackets."""
    return [item.strip() for item in _ITEM.findall(row) if item.strip()]


def uri_of(address: str) -> str:
    """From `"Name" <uri>;parameters` or `uri;parameters`."""
    found = _BRACKETED.fullmatch(address)
    return (found[1] if found else address.partition(";")[0]).strip()


def parameter(value: str, name: str) -> str:
    """A header's parameter, such as its tag, and not its URI's."""
    found = _BRACKETED.fullmatch(value)
    pairs = (each.partition("=") for each in (found[2] if found else value).split(";")[1:])
    return next((text.strip() for key, _, text in pairs if key.strip().lower() == name), "")


def _head(head: bytes) -> tuple[str, Headers, int | None]:
    text = head.decode(errors="replace").removesuffix("\r").replace("\r\n", "\n")
    start, *rows = re.sub(r"\n[ \t]+", " ", text).split("\n")
    headers, length = [], None
    for row in rows:
        if not (found := _HEADER.fullmatch(row)):
            raise ValueError(f"{row[:40]!r} is not a header")
        name, value = _COMPACT.get(found[1].lower(), found[1]), found[2].strip()
        if name.lower() != "content-length":
            headers.append((name, value))
        elif re.fullmatch("[0-9]{1,9}", value):
            length = int(value)
        else:
            raise ValueError("its Content-Length is not a number")
    return start, tuple(headers), length
