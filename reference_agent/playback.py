"""Sends speech ahead of playback, and keeps track of what the caller is hearing now."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from reference_agent.audio import BAND_COUNT, FRAME_MS, Bands, Clip, Samples, frames
from reference_agent.settings import CallSettings

_MAX_CHUNK_MS = 200
_MARK_EVERY_MS = 1000
_MAX_LAG_MS = 2000
_SILENCE = np.zeros(BAND_COUNT)


@dataclass(frozen=True)
class Audio:
    samples: Samples


@dataclass(frozen=True)
class Mark:
    """Asks the carrier to say when everything sent before it has played."""

    name: str


@dataclass(frozen=True)
class Clear:
    """Asks the carrier to drop the audio that it has not played yet."""


Output = Audio | Mark | Clear


class Playback:
    """Time is counted in frames received. Audio is due to play as soon as all before it has.

    It really plays later, by the network's round trip and any stall. Returned marks measure that lag, so
    the echo gate and the end of a prompt follow the caller's ear.
    """

    def __init__(self, settings: CallSettings) -> None:
        self.due: Samples | None = None
        """The samples that would be playing now but for the lag."""
        self._ahead_frames = frames(settings.send_ahead_ms)
        self._chunk_frames = min(max(self._ahead_frames // 2, 1), frames(_MAX_CHUNK_MS))
        self._now = 0
        self._clip: Clip | None = None
        self._sent_frames = 0
        self._queued: deque[tuple[Samples, Bands]] = deque()
        self._past: deque[Bands] = deque([_SILENCE] * (frames(_MAX_LAG_MS) + 1), frames(_MAX_LAG_MS) + 1)
        self._ends_at = 0
        self._lag_frames = 0
        self._marks_due: dict[str, int] = {}
        self._mark_count = 0
        self._marked_at = 0
        self._starts_at = 0
        self._first_mark = ""
        self._clear_due = False

    @property
    def busy(self) -> bool:
        return self._clip is not None or self._now < self._ends_at + self._lag_frames

    @property
    def started(self) -> bool:
        """Whether the latest clip has reached the caller, or must have, if its mark was lost."""
        overdue = self._now - self._starts_at > frames(_MAX_LAG_MS)
        return self._sent_frames > 0 and (self._first_mark not in self._marks_due or overdue)

    @property
    def heard_ms(self) -> int:
        """How long the latest clip has been playing in the caller's ear."""
        return max(self._now - self._starts_at - self._lag_frames, 0) * FRAME_MS if self._sent_frames else 0

    @property
    def lag_ms(self) -> int:
        return self._lag_frames * FRAME_MS

    def play(self, clip: Clip) -> None:
        self._clip, self._sent_frames = clip, 0

    def stop(self) -> None:
        """Send no more of the clip, and have the carrier drop what it holds."""
        self._clip = None
        self._queued.clear()
        # The carrier returns these early, so they no longer say when anything played.
        self._marks_due.clear()
        self._ends_at = min(self._ends_at, self._now)
        self._clear_due = True

    def advance(self) -> Bands:
        """Let one frame of time pass, and give the spectrum of what the caller heard in it."""
        self._now += 1
        self.due, bands = self._queued.popleft() if self._queued else (None, _SILENCE)
        self._past.appendleft(bands)
        # Until the clip's first mark is back the lag may be any length, and the caller has heard nothing.
        return self._past[self._lag_frames] if self.started else _SILENCE

    def mark_returned(self, name: str) -> None:
        due = self._marks_due.pop(name, None)
        if due is not None:
            # A mark can arrive on either side of the frame that it belongs to; the earlier is the safer.
            self._lag_frames = min(max(self._now - due - 1, 0), frames(_MAX_LAG_MS))

    def send(self) -> list[Output]:
        clear: list[Output] = [Clear()] if self._clear_due else []
        self._clear_due = False
        return clear + self._fill()

    def _fill(self) -> list[Output]:
        """Whatever fits into the carrier's buffer now."""
        outputs: list[Output] = []
        while self._clip and len(self._queued) + self._chunk_frames <= self._ahead_frames:
            if not self._sent_frames:
                outputs.append(first := self._mark())
                self._first_mark, self._starts_at = first.name, self._marked_at
            elif self._ends_at - self._marked_at >= frames(_MARK_EVERY_MS):
                outputs.append(self._mark())
            chunk = slice(self._sent_frames, self._sent_frames + self._chunk_frames)
            outputs.append(Audio(self._clip.samples[chunk].ravel()))
            self._queued.extend(zip(self._clip.samples[chunk], self._clip.bands[chunk], strict=True))
            self._ends_at = self._now + len(self._queued)
            self._sent_frames = chunk.stop
            if self._sent_frames >= len(self._clip.samples):
                outputs.append(self._mark())
                self._clip = None
        return outputs

    def _mark(self) -> Mark:
        self._mark_count += 1
        name = f"played-{self._mark_count}"
        self._marked_at = self._marks_due[name] = self._now + len(self._queued)
        return Mark(name)
