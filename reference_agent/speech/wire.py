"""MRCPv2 as a server reads and writes it. Headers are left to the standard library's mail parser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser

_VERSION = b"MRCP/2.0"
_MAX_BYTES = 128 * 1024
_LONGEST_FIRST_LINE = 100


class BadRequest(ValueError):
    """Ends the connection."""


@dataclass(frozen=True)
class Request:
    method: str
    id: int
    headers: Message
    body: bytes
    send: Callable[[bytes], None]
    """Writes to the connection that it came on."""

    def header(self, name: str, default: str = "") -> str:
        return " ".join(str(self.headers.get(name, default)).split())

    def respond(self, status: int = 200, state: str = "COMPLETE", headers: Mapping[str, str] = {}) -> None:
        self._write(f"{self.id} {status} {state}", headers, b"")

    def event(self, name: str, state: str, headers: Mapping[str, str] = {}, body: bytes = b"") -> None:
        self._write(f"{name} {self.id} {state}", headers, body)

    def _write(self, words: str, headers: Mapping[str, str], body: bytes) -> None:
        fields = {"Channel-Identifier": self.header("Channel-Identifier"), **headers}
        if body:
            fields["Content-Length"] = str(len(body))
        rest = "\r\n".join([words, *(f"{name}: {value}" for name, value in fields.items()), "", ""]).encode()
        # A length may be padded with zeros, which spares counting its digits.
        self.send(b"%s %06d %s%s" % (_VERSION, len(_VERSION) + 8 + len(rest) + len(body), rest, body))


def length_of(first_line: bytes) -> int:
    """Of the whole request."""
    match first_line.split():
        case [version, length, method, id_] if version == _VERSION and (length + id_).isdigit():
            is_fit = len(first_line) <= _LONGEST_FIRST_LINE and method.isascii()
            if is_fit and len(first_line) < int(length) <= _MAX_BYTES:
                return int(length)
    raise BadRequest("not the first line of an MRCPv2 request")


def read_request(data: bytes, send: Callable[[bytes], None]) -> Request:
    head, _, body = data.partition(b"\r\n\r\n")
    first_line, _, fields = head.partition(b"\r\n")
    headers = HeaderParser().parsestr(fields.decode(errors="replace"))
    if length_of(first_line) != len(data) or str(headers.get("Content-Length", 0)).strip() != str(len(body)):
        raise BadRequest("a length is wrong")
    _, _, method, id_ = first_line.split()
    return Request(method.decode(), int(id_), headers, body, send)
