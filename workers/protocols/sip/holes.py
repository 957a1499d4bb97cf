"""Where the agent's speech was lost or came too late to play, so that the track hides what it did."""

from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, UNDERRUN_MS, WINDOW_MS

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
