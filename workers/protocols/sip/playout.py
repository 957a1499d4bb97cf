"""Where each packet's audio belongs on the call's clock.

A phone delays all audio so that late packets are in time. We write a late packet into the recent past
instead, so the track is as smooth as a phone's and no buffer's delay is in it.
"""

import numpy as np

from scenarios.recording import Samples
from scenarios.timeline.sounds import Span
from workers.protocols.sip.holes import Holes
from workers.protocols.sip.packets import Packet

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

    def __init__(self) -> None:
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
        step_ms = ((packet.timestamp - self._timestamp + 2**31) % 2**32 - 2**31) / TICKS_PER_MS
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
                    self._end_ms + skipped_ms, at_ms + length_ms, loud=not _is_quiet(samples)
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
        return not (_is_quiet(samples) and _is_quiet(self._last))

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


def _is_quiet(samples: Samples) -> bool:
    return not len(samples) or (samples.max() < _QUIET and samples.min() > -_QUIET)
