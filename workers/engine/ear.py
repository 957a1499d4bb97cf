"""What the caller has heard so far, kept up frame by frame so that cues cost almost nothing."""

import numpy as np

from presets.model import FRAME_MS
from scenarios.hearing import SAME_SOUND_MS, SAME_UTTERANCE_MS, WINDOW_MS
from scenarios.recording import Cleared, Samples


class Ear:
    def __init__(self, track: Samples, rate_hz: int, threshold: float) -> None:
        self.now_ms = 0
        self.loud_until_ms = float("-inf")
        self.sound_start_ms = float("-inf")
        self.utterance_start_ms = float("-inf")
        self.cuts = 0
        """How often the agent has dropped audio that it was playing."""
        self._track = track
        self._per_ms = rate_hz // 1000
        self._threshold = threshold
        self._cut_at_ms = float("inf")

    @property
    def quiet_ms(self) -> float:
        return self.now_ms - self.loud_until_ms

    def hear(self, first_half_loud: bool, second_half_loud: bool) -> None:
        """Takes in the frame that has just played."""
        if first_half_loud or second_half_loud:
            start_ms = self.now_ms if first_half_loud else self.now_ms + WINDOW_MS
            if start_ms - self.loud_until_ms >= SAME_SOUND_MS or start_ms >= self._cut_at_ms:
                self._begin_sound(start_ms)
            self.loud_until_ms = self.now_ms + (FRAME_MS if second_half_loud else WINDOW_MS)
        self.now_ms += FRAME_MS

    def note_clear(self, clear: Cleared) -> None:
        if clear.dropped_audible or self.quiet_ms < SAME_SOUND_MS:
            self.cuts += 1
            self._cut_at_ms = clear.at_ms

    def _begin_sound(self, window_ms: int) -> None:
        window = self._track[window_ms * self._per_ms : (window_ms + WINDOW_MS) * self._per_ms]
        first = int((np.abs(window.astype(np.float32)) > self._threshold).argmax())
        self.sound_start_ms = window_ms + first / self._per_ms
        if window_ms >= self._cut_at_ms or window_ms - self.loud_until_ms >= SAME_UTTERANCE_MS:
            self.utterance_start_ms, self._cut_at_ms = self.sound_start_ms, float("inf")
