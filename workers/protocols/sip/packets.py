"""RTP packets (RFC 3550), and putting them back in order."""

import struct
from typing import NamedTuple

HEADER = struct.Struct("!BBHII")
VERSION_2, MARKER = 0x80, 0x80
REORDER_MS = 40
"""How long packets wait for one that is missing."""
# RFC 3550, A.1: a sequence number further off than these belongs to a stream that has started again.
_MAX_DROPOUT, _MAX_MISORDER = 3000, 100


class Packet(NamedTuple):
    marker: bool
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    at_ms: float
    """When it arrived."""


def parse_packet(data: bytes, at_ms: float) -> Packet | None:
    """None for what may share the port: RTCP, STUN, ZRTP and keep-alives. Raises ValueError."""
    if not data or data[0] < 20 or (len(data) > 1 and data[0] >> 6 == 2 and 192 <= data[1] <= 223):
        return None
    if len(data) < HEADER.size or data[0] >> 6 != 2:
        raise ValueError("it is not RTP version 2, or is shorter than a header")
    flags, kind, sequence, timestamp, ssrc = HEADER.unpack_from(data)
    start, end = HEADER.size, len(data)
    if flags != VERSION_2:
        start += 4 * (flags & 0x0F)
        if flags & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        if flags & 0x20:
            end -= data[-1]
        if start > end:
            raise ValueError("it is shorter than its header and padding say")
    return Packet(kind >= MARKER, kind & 0x7F, sequence, timestamp, ssrc, data[start:end], at_ms)


class Sequencer:
    """Gives each packet once and in order, which G.722's decoder needs. One in order never waits."""

    def __init__(self) -> None:
        self.waiting: dict[int, Packet] = {}
        self._ssrc = self._next = -1

    def add(self, packet: Packet) -> list[Packet]:
        ahead = (packet.sequence - self._next + 0x8000) % 0x10000 - 0x8000
        if packet.ssrc != self._ssrc or not -_MAX_MISORDER < ahead < _MAX_DROPOUT:
            earlier = self.overdue(float("inf"))
            self._ssrc, self._next = packet.ssrc, packet.sequence + 1
            return [*earlier, packet]
        if ahead == 0 and not self.waiting:
            self._next += 1
            return [packet]
        if ahead >= 0:
            self.waiting.setdefault(self._next + ahead, packet)
        return self._in_order()

    def overdue(self, now_ms: float) -> list[Packet]:
        """Gives up on the packets that others have waited long enough for."""
        ready = []
        waited = [number for number, packet in self.waiting.items() if now_ms - packet.at_ms >= REORDER_MS]
        last = max(waited, default=-1)
        for number in sorted(self.waiting):
            if number <= last:
                ready.append(self.waiting.pop(number))
                self._next = number + 1
        return ready + self._in_order()

    def _in_order(self) -> list[Packet]:
        ready = []
        while self._next in self.waiting:
            ready.append(self.waiting.pop(self._next))
            self._next += 1
        return ready
