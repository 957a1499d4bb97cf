"""Session descriptions (RFC 8866), as far as offers and answers need them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")
_MAX_SECTIONS = 16
_MEDIA = re.compile(r"([!-~]+) +([0-9]{1,5})(?:/[0-9]+)? +([!-~]+)((?: +[!-~]+)*)")
_CONNECTION = re.compile(r"IN +IP[46] +([\w.:-]{1,254})(?:/[0-9/]+)?", re.ASCII)


@dataclass(frozen=True)
class Media:
    """One `m=` section, with the address and the direction that it inherits from its session."""

    kind: str
    port: int
    """0 if it is refused."""
    proto: str
    formats: tuple[str, ...]
    attributes: tuple[tuple[str, str], ...] = ()
    """Name and value. A flag's value is empty."""
    address: str = ""

    def get(self, name: str) -> str | None:
        return next((value for each, value in self.attributes if each == name), None)

    @property
    def direction(self) -> str:
        return next((name for name, _ in self.attributes if name in DIRECTIONS), "sendrecv")


def parse_sdp(body: bytes) -> tuple[Media, ...]:
    """Raises ValueError."""
    lines = [line.strip() for line in body.decode(errors="replace").strip().split("\n")]
    if lines[0] != "v=0":
        raise ValueError("it does not start with v=0")
    groups: list[list[str]] = [[]]
    for line in lines:
        if line.startswith("m="):
            groups.append([])
        groups[-1].append(line)
    if len(groups) > _MAX_SECTIONS + 1:
        raise ValueError(f"it has more than {_MAX_SECTIONS} media sections")
    session = _filled(Media("", 0, "", ()), groups[0])
    return tuple(_section(group, session) for group in groups[1:])


def write_sdp(sections: Sequence[Media], address: str, session_id: int, version: int) -> bytes:
    place = f"IN IP{6 if ':' in address else 4} {address}"
    lines = ["v=0", f"o=- {session_id} {version} {place}", "s=-", f"c={place}", "t=0 0"]
    for media in sections:
        lines.append(" ".join((f"m={media.kind}", str(media.port), media.proto, *media.formats)))
        lines += (f"a={name}:{value}" if value else f"a={name}" for name, value in media.attributes)
    return "\r\n".join((*lines, "")).encode()


def _section(lines: list[str], session: Media) -> Media:
    found = _MEDIA.fullmatch(lines[0][2:])
    if not found or int(found[2]) > 65535:
        raise ValueError(f"{lines[0][:60]!r} is not a media line")
    formats = tuple(found[4].split())
    media = _filled(Media(found[1], int(found[2]), found[3], formats, address=session.address), lines)
    if media.port and not media.address:
        raise ValueError(f"its {media.kind[:20]} section has no address")
    inherited = tuple(each for each in session.attributes if each[0] in DIRECTIONS)[:1]
    return replace(media, attributes=media.attributes + inherited)


def _filled(media: Media, lines: list[str]) -> Media:
    attributes, address = [], media.address
    for line in lines:
        if line.startswith("a="):
            name, _, value = line[2:].partition(":")
            attributes.append((name.lower(), value.strip()))
        elif line.startswith("c="):
            if not (found := _CONNECTION.fullmatch(line[2:])):
                raise ValueError(f"{line[:60]!r} is not an address")
            address = found[1]
    return replace(media, attributes=tuple(attributes), address=address)
