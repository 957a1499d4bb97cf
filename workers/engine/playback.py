"""The carrier's playback buffer, kept as the track that the caller hears."""

import mmap
from collections import deque
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from scenarios.record.recording import Cleared, RanDry, Samples
from scenarios.timeline.likeness import outline_db
from scenarios.timeline.sounds import window_rms
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, WINDOW_MS

# Tracks that are as long as a call may be, yet take memory only where they have been written.

Sample = TypeVar("Sample", np.int16, np.float32)


def blank_track(length: int, dtype: type[Sample]) -> NDArray[Sample]:
    """np.zeros may clear reused memory or take huge pages, which costs megabytes and makes frames late."""
    pages = mmap.mmap(-1, length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype)


# Shorter gaps are network jitter, and longer ones lie between utterances.
DRY_MS = (20, SAME_UTTERANCE_MS)
# An agent that has sent nothing for this long seems to have sent all of its utterance.
ALL_SENT_MS = 400


class Playback:
    """Audio is written where it will play, so the buffer is the part of the track that is still ahead."""

    def __init__(self, rate_hz: int, length: int, threshold: float) -> None:
        self.track: Samples = blank_track(length, np.int16)
        self.marks: deque[tuple[int, str]] = deque()
        self.end = 0
        self.queued_at = 0
        self.comes_in_pieces = False
        """Whether an utterance has gone on after it seemed all sent, as when each sentence is sent alone."""
        self.is_paced = False
        """Whether the agent keeps the buffer, so that no clear will show a cut."""
        self.threshold = threshold
        """The audible level, which the ear raises over a background."""
        self._per_ms = rate_hz // 1000
        self._playing = False

    def queue(self, samples: Samples, now: int) -> RanDry | None:
        dry = None
        idle_ms, dry_ms = (now - self.queued_at) / self._per_ms, (now - self.end) / self._per_ms
        if self._playing and idle_ms >= ALL_SENT_MS and dry_ms < ALL_SENT_MS:
            self.comes_in_pieces = True
        if now > self.end:
            if self._playing and DRY_MS[0] <= dry_ms <= DRY_MS[1]:
                dry = RanDry(self.end / self._per_ms, now / self._per_ms)
            self.end = now
        self._write(samples, self.end)
        self._playing, self.queued_at = True, now
        return dry

    def place(self, samples: Samples, start: int) -> RanDry | None:
        """For audio that comes in real time with its own timestamps, and so is never all sent."""
        start, dry = max(start, 0), None
        if self._playing and DRY_MS[0] <= (start - self.end) / self._per_ms <= DRY_MS[1]:
            dry = RanDry(self.end / self._per_ms, start / self._per_ms)
        self._write(samples, start)
        self._playing = self.comes_in_pieces = self.is_paced = True
        return dry

    def mark(self, name: str) -> None:
        self.marks.append((self.end, name))

    def clear(self, now: int, *, returns_marks: bool = True) -> Cleared:
        """Drops what has not played, and the marks in it either come due or go too."""
        dropped = self.track[now : max(now, self.end)]
        window = min(WINDOW_MS * self._per_ms, len(dropped))
        audible = bool(window and (window_rms(dropped, window) > self.threshold).any())
        outline = outline_db(dropped, self._per_ms) if audible else ()
        cleared = Cleared(now / self._per_ms, max(0, self.end - now) / self._per_ms, audible, outline)
        dropped[:] = 0
        self.end = min(self.end, now)
        self.marks = deque((now, name) for _, name in self.marks if returns_marks)
        self._playing = False
        return cleared

    def queued_ms(self, at_ms: float) -> float:
        return max(0.0, self.end / self._per_ms - at_ms)

    def audible_ms(self, from_ms: float) -> float:
        """Of what has yet to play."""
        ahead = self.track[round(from_ms * self._per_ms) : self.end]
        return float((window_rms(ahead, WINDOW_MS * self._per_ms) > self.threshold).sum() * WINDOW_MS)

    def due_marks(self, now: int) -> list[str]:
        due = []
        while self.marks and self.marks[0][0] <= now:
            due.append(self.marks.popleft()[1])
        return due

    def _write(self, samples: Samples, start: int) -> None:
        """What would play after the call's time limit is left out."""
        self.end = end = start + len(samples)
        if end <= len(self.track):
            self.track[start:end] = samples
        elif start < len(self.track):
            self.track[start:] = samples[: len(self.track) - start]
