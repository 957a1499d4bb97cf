"""As much of a SIP message as a callee needs: it reads an INVITE's offer, and writes the answer."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Protocol

from reference_agent.sip.rtp import RtpEnd
from reference_agent.trace import Event

# As much of a SIP message as a callee needs.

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


# Reads an INVITE's offer, and writes the answer.

_CODECS = {"PCMU/8000": "g711-ulaw", "PCMA/8000": "g711-alaw", "G722/8000": "g722"}
_FIXED_TYPES = {"0": "PCMU/8000", "8": "PCMA/8000", "9": "G722/8000"}
_KEYS = "TELEPHONE-EVENT/8000"
_MEDIA = re.compile(r"m=(\w+) ([0-9]{1,5}) (\S+) (.+)")


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass
class Section:
    kind: str
    port: int
    proto: str
    formats: list[str]
    address: str
    attributes: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=lambda: dict(_FIXED_TYPES))
    """Of payload types."""


class Callee(Protocol):
    """What takes a call. Once `closed` holds a reason, the server hangs up with it."""

    closed: str | None
    trace_url: str | None

    def answer(self, section: Section) -> list[str] | None:
        """The SDP lines for a section that is not the audio, or None to refuse it."""

    def receive(self, packet: bytes, /) -> object: ...

    def tick(self) -> list[bytes]:
        """The packets to send, every 20 ms."""

    def take_trace(self) -> list[Event]: ...

    def close(self, reason: str) -> None: ...


class Offer:
    def __init__(self, invite: Incoming, local_host: str) -> None:
        """Raises Refusal."""
        self.call_id, self.local_host = invite["call-id"], local_host
        self.user = invite["to"].partition(":")[2].partition("@")[0]
        self.parameters = {n[2:].replace("-", "_"): value for n, value in invite.rows if n.startswith("x-")}
        self.sections = _sections(invite.body)
        usable = [
            (section, number)
            for section in self.sections
            if (section.kind, section.proto) == ("audio", "RTP/AVP") and 0 < section.port < 2**16
            for number in _payload_types(section)
            if section.names.get(number) in _CODECS
        ]
        if not usable:
            raise Refusal(488, "The offer needs plain RTP with PCMU, PCMA or G722")
        self._audio, self._number = audio, number = usable[0]
        try:
            self.address = str(ip_address(audio.address)), audio.port
        except ValueError:
            raise Refusal(488, "The offer needs an IP address") from None
        keys = next((int(each) for each in _payload_types(audio) if audio.names.get(each) == _KEYS), None)
        self.rtp = RtpEnd(_CODECS[audio.names[number]], int(number), keys)

    def answered_by(self, callee: Callee, port: int) -> str:
        place = f"IN IP{ip_address(self.local_host).version} {self.local_host}"
        lines = ["v=0", f"o=agent {port} 1 {place}", "s=-", f"c={place}", "t=0 0"]
        for section in self.sections:
            refused = [f"m={section.kind} 0 {section.proto} {section.formats[0]}"]
            lines += self._audio_lines(port) if section is self._audio else callee.answer(section) or refused
        return "\r\n".join([*lines, ""])

    def _audio_lines(self, port: int) -> list[str]:
        audio, keys = self._audio, self.rtp.key_type
        numbers = self._number if keys is None else f"{self._number} {keys}"
        lines = [f"m=audio {port} RTP/AVP {numbers}", f"a=rtpmap:{self._number} {audio.names[self._number]}"]
        if keys is not None:
            lines += f"a=rtpmap:{keys} {_KEYS.lower()}", f"a=fmtp:{keys} 0-15"
        if "mid" in audio.attributes:
            lines.append(f"a=mid:{audio.attributes['mid']}")
        return [*lines, "a=ptime:20", "a=sendrecv"]


def _payload_types(section: Section) -> list[str]:
    return [each for each in section.formats if re.fullmatch("[0-9]{1,3}", each) and int(each) < 128]


def _sections(sdp: str) -> list[Section]:
    sections = [Section("session", 0, "", [], "")]
    for line in map(str.strip, sdp.splitlines()):
        if found := _MEDIA.fullmatch(line):
            sections.append(Section(found[1], int(found[2]), found[3], found[4].split(), sections[0].address))
        elif line.startswith("c="):
            sections[-1].address = line.split()[-1]
        elif line.startswith("a="):
            name, _, value = line[2:].partition(":")
            sections[-1].attributes[name] = value
            if name == "rtpmap":
                number, _, format_ = value.partition(" ")
                sections[-1].names[number] = format_.upper().removesuffix("/1")
    return sections[1:]
