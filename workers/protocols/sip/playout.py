"""RTP packets (RFC 3550): their order, their place on the call's clock, and the holes in them."""

import struct
from typing import NamedTuple

import numpy as np

from scenarios.record.recording import Samples
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, UNDERRUN_MS, WINDOW_MS

# RTP packets (RFC 3550), and putting them back in order.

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


def shares_the_port(data: bytes) -> bool:
    """Whether it is RTCP, STUN, ZRTP or a keep-alive."""
    return not data or data[0] < 20 or (len(data) > 1 and data[0] >> 6 == 2 and 192 <= data[1] <= 223)


def parse_packet(data: bytes, at_ms: float) -> Packet | None:
    """None for what may share the port. Raises ValueError."""
    if shares_the_port(data):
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


# Where the agent's speech was lost or came too late to play, so that the track hides what it did.

# Less is what jitter does to a stream that has started again.
_LEAST_DROPPED_MS = 15
_SETTLED_MS = 100
_STRANDED_MS = 50
_LONG_LOSS_MS = 200
# One that goes on and on is told in parts, as the call may end first.
_PART_MS = 500


class Holes:
    """A late packet alone proves nothing, as a sender's clock may stand still in its pauses.

    It takes a sender that then catches up, that sends nothing after it, or that was in the middle of a word.
    If the agent sends nothing in silence, the loss of its last packets shows only when it speaks again.
    """

    def __init__(self) -> None:
        self.is_open = self._is_loud = False
        self._start_ms = self._end_ms = self._dropped_ms = self._behind_since_ms = 0.0
        self._late_sound_ends_ms = float("-inf")

    def fell_behind(self, due_ms: float, end_ms: float, *, loud: bool) -> None:
        self._behind_since_ms = due_ms
        self._note(due_ms, end_ms, 0, loud)
        if loud:
            self._late_sound_ends_ms = end_ms

    def caught_up(self, by_ms: float, end_ms: float, *, loud: bool) -> None:
        self._note(self._behind_since_ms, end_ms, by_ms, loud)

    def broke_word(self, start_ms: float, end_ms: float) -> None:
        """A shorter break passes for no cut, and what follows a longer one may be a reply."""
        if UNDERRUN_MS - 2 * WINDOW_MS <= end_ms - start_ms < SAME_UTTERANCE_MS:
            self.lost(start_ms, end_ms, loud=True)

    def lost(self, start_ms: float, end_ms: float, *, loud: bool) -> None:
        self._note(start_ms, end_ms, end_ms - start_ms, loud or end_ms - start_ms >= _LONG_LOSS_MS)

    def take(self, now_ms: float, played_until_ms: float) -> Span | None:
        is_over = now_ms >= self._end_ms + _SETTLED_MS
        is_stranded = is_over and played_until_ms - self._late_sound_ends_ms < _STRANDED_MS
        is_hole = is_stranded or (self._is_loud and self._dropped_ms >= _LEAST_DROPPED_MS)
        if not is_over and not (is_hole and self._end_ms - self._start_ms >= _PART_MS):
            return None
        hole = Span(self._start_ms, self._end_ms) if is_hole else None
        if is_hole:
            self._start_ms = self._behind_since_ms = self._end_ms
        if is_over:
            self.is_open, self._is_loud, self._dropped_ms = False, False, 0.0
        return hole if hole and hole.end_ms > hole.start_ms else None

    def _note(self, start_ms: float, end_ms: float, dropped_ms: float, loud: bool) -> None:
        if not self.is_open:
            self.is_open, self._start_ms = True, start_ms
        self._end_ms = max(self._end_ms, end_ms)
        self._dropped_ms += dropped_ms
        self._is_loud |= loud


# Where each packet's audio belongs on the call's clock.
#
# A phone delays all audio so that late packets are in time. We write a late packet into the recent past
# instead, so the track is as smooth as a phone's and no buffer's delay is in it.

TICKS_PER_MS = 8
"""G.722's too, though it has twice as many samples."""
LATE_MS = 60
"""A packet later than this has left a gap."""
EARLY_MS = 200
"""A phone's buffer holds no more. What comes sooner pushes out what waits."""
_ROOM_MS = 40
_WINDOW_MS = 400
_JUMP_MS = 200
# A step in the timestamps of this much more than the audio is a pause in which nothing was sent.
_SKIP_MS = 60
_QUIET, _MID_WORD = 100, 500
_MOST_DRIFT_MS = 2


class Playout:
    """Audio plays at its timestamp plus an offset. Transit is a packet's arrival less its timestamp."""

    def __init__(self, ticks_per_ms: int = TICKS_PER_MS) -> None:
        self._ticks_per_ms = ticks_per_ms
        self._ssrc = self._timestamp = -1
        self._sent_ms = self._offset_ms = self._start_ms = self._end_ms = 0.0
        self._last: Samples = np.zeros(0, np.int16)
        self._on_time_ms = 0.0
        """The offset before the sender fell behind, to which it may yet catch up."""
        self._window_ends_ms = self._least_ms = self._most_ms = 0.0
        self._better_ms: float | None = None
        self._holes = Holes()

    def place(self, packet: Packet, samples: Samples, length_ms: float, *, follows_loss: bool) -> float:
        """Takes packets in order, and gives the time of the first sample."""
        at_ms = packet.at_ms
        step_ms = ((packet.timestamp - self._timestamp + 2**31) % 2**32 - 2**31) / self._ticks_per_ms
        self._sent_ms += step_ms
        transit_ms = at_ms - self._sent_ms
        skipped_ms = self._sent_ms + self._offset_ms - self._end_ms
        jumped = step_ms <= 0 or skipped_ms > max(at_ms - self._end_ms, 0) + _JUMP_MS
        restarted = jumped or packet.ssrc != self._ssrc
        if follows_loss and not restarted and skipped_ms > 0:
            self._holes.lost(self._end_ms, self._end_ms + skipped_ms, loud=self._borders_sound(samples))
        if restarted:
            self._anchor(max(at_ms, self._end_ms) - self._sent_ms, at_ms)
            self._on_time_ms = self._offset_ms
        elif transit_ms - self._offset_ms > LATE_MS:
            if packet.marker and skipped_ms < _SKIP_MS:  # Its clock has stood still since it last spoke.
                self._on_time_ms = transit_ms
            else:
                self._holes.fell_behind(
                    self._end_ms + skipped_ms, at_ms + length_ms, loud=not is_quiet(samples)
                )
                if _is_mid_word(self._last) and _is_mid_word(samples):
                    self._holes.broke_word(self._end_ms, at_ms)
            self._anchor(transit_ms, at_ms)
        elif max(transit_ms, self._on_time_ms) < self._offset_ms:
            # What piled up in a stall comes too fast. As on a phone, it is too late to be played.
            self._anchor(max(transit_ms, self._on_time_ms), at_ms)
            if (dropped_ms := self._end_ms - self._sent_ms - self._offset_ms) > 0:
                end_ms = self._end_ms + max(length_ms - dropped_ms, 0)
                self._holes.caught_up(dropped_ms, end_ms, loud=self._borders_sound(samples))
        else:
            self._follow(transit_ms, at_ms, samples, paused=skipped_ms >= _SKIP_MS and not follows_loss)
        if self._offset_ms - transit_ms > EARLY_MS:
            self._offset_ms = self._on_time_ms = transit_ms + EARLY_MS
        start_ms = self._sent_ms + self._offset_ms
        self._ssrc, self._timestamp, self._last = packet.ssrc, packet.timestamp, samples
        self._start_ms, self._end_ms = start_ms, start_ms + length_ms
        return start_ms

    def take_hole(self, now_ms: float) -> Span | None:
        return self._holes.take(now_ms, self._end_ms) if self._holes.is_open else None

    def _borders_sound(self, samples: Samples) -> bool:
        return not (is_quiet(samples) and is_quiet(self._last))

    def _anchor(self, offset_ms: float, at_ms: float) -> None:
        self._offset_ms = self._least_ms = self._most_ms = offset_ms
        self._better_ms = None
        self._window_ends_ms = at_ms + _WINDOW_MS

    def _follow(self, transit_ms: float, at_ms: float, samples: Samples, *, paused: bool) -> None:
        """The offset follows the quickest recent packet, and moves only in silence, where it cannot click."""
        if at_ms >= self._window_ends_ms:
            better_ms = max(self._least_ms, self._most_ms - _ROOM_MS)
            self._better_ms = better_ms if abs(better_ms - self._offset_ms) > _MOST_DRIFT_MS else None
            self._window_ends_ms = at_ms + _WINDOW_MS
            self._least_ms = self._most_ms = transit_ms
        elif transit_ms < self._least_ms:
            self._least_ms = transit_ms
        elif transit_ms > self._most_ms:
            self._most_ms = transit_ms
        if self._better_ms is not None and (paused or not self._borders_sound(samples)):
            # It moves back a packet at a time, so that only silence is written over.
            free_ms = self._end_ms if paused else self._start_ms
            self._offset_ms = max(self._better_ms, free_ms - self._sent_ms)
            self._on_time_ms = self._offset_ms
            if self._offset_ms == self._better_ms:
                self._better_ms = None


def _is_mid_word(samples: Samples) -> bool:
    return bool(len(samples) and samples.max() >= _MID_WORD)


def is_quiet(samples: Samples) -> bool:
    return not len(samples) or (samples.max() < _QUIET and samples.min() > -_QUIET)
