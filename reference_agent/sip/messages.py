"""As much of a SIP message as a callee needs."""

import re
from dataclasses import dataclass

_LONG_NAMES = {"v": "via", "f": "from", "t": "to", "i": "call-id", "m": "contact", "l": "content-length"}
_COPIED = ("via", "record-route", "from", "to", "call-id", "cseq")
_LENGTH = re.compile(rb"\r\n(?:content-length|l)[ \t]*:[ \t]*([0-9]{1,4})[ \t]*\r\n", re.IGNORECASE)


@dataclass(frozen=True)
class Incoming:
    method: str
    """`SIP/2.0` for a response."""
    rows: list[tuple[str, str]]
    """Names are in lower case."""
    body: str

    def __getitem__(self, name: str) -> str:
        return next((value for each, value in self.rows if each == name), "")

    def reply(self, status: int, reason: str, tag: str, *own: str, body: str = "") -> bytes:
        rows = (
            f"{name.title()}: {value}" + (f";tag={tag}" if name == "to" and ";tag=" not in value else "")
            for name, value in self.rows
            if name in _COPIED
        )
        return write(f"SIP/2.0 {status} {reason}", *rows, *own, body=body)


def read(data: bytes) -> Incoming | None:
    """None for what cannot be answered."""
    head, _, body = data.decode(errors="replace").lstrip("\r\n").partition("\r\n\r\n")
    start, *lines = re.sub(r"\r\n[ \t]+", " ", head).split("\r\n")
    named = (
        (name.strip().lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)
    )
    message = Incoming(start.partition(" ")[0], [(_LONG_NAMES.get(n, n), value) for n, value in named], body)
    return message if all(message[name] for name in _COPIED if name != "record-route") else None


def write(*lines: str, body: str = "") -> bytes:
    kind = ["Content-Type: application/sdp"] if body else []
    return "\r\n".join([*lines, *kind, f"Content-Length: {len(body.encode())}", "", body]).encode()


def body_length(head: bytes) -> int:
    found = _LENGTH.search(head)
    return int(found[1]) if found else 0
