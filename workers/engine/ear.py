"""What the caller has heard so far, kept up frame by frame so that cues cost almost nothing."""

from collections.abc import Sequence

import numpy as np

from presets.model import FRAME_MS
from scenarios.recording import Cleared
from scenarios.timeline.sounds import Span, window_rms
from scenarios.timeline.tolerances import SAME_SOUND_MS, SAME_UTTERANCE_MS, WINDOW_MS
from workers.engine.playback import ALL_SENT_MS, Playback

# An utterance that has all been sent ends less than this far over the audible level.
DIED_AWAY = 10 ** (12 / 20)


class Ear:
    def __init__(self, playback: Playback, rate_hz: int, threshold: float) -> None:
        self.now_ms = 0
        self.loud_until_ms = float("-inf")
        self.sound_start_ms = float("-inf")
        self.utterance_start_ms = float("-inf")
        self.cuts = 0
        """How often the agent has dropped audio that it was playing."""
        self._playback, self._track = playback, playback.track
        self._per_ms = rate_hz // 1000
        self._threshold = threshold
        self._cut_at_ms = float("inf")
        self._earlier: list[Span] = []
        self._whole: tuple[tuple[float, int], Sequence[Span]] = (0, 0), ()

    @property
    def quiet_ms(self) -> float:
        return self.now_ms - self.loud_until_ms

    @property
    def is_paced(self) -> bool:
        return self._playback.is_paced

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

    def sounds_since(self, start_ms: float) -> list[Span]:
        sounds = [*self._earlier, Span(self.sound_start_ms, self.loud_until_ms)]
        return [sound for sound in sounds if sound.end_ms > start_ms]

    def longest_utterance(self, since_ms: float) -> Sequence[Span]:
        heard = _utterances(self.sounds_since(since_ms))
        return max(heard, key=lambda sounds: sounds[-1].end_ms - sounds[0].start_ms, default=())

    def whole_utterance(self, start_ms: float) -> Sequence[Span]:
        """The sounds, played or not, of the utterance that began then; none unless it has all been sent."""
        playback = self._playback
        if playback.comes_in_pieces or self.now_ms - playback.queued_at / self._per_ms < ALL_SENT_MS:
            return ()
        if self._whole[0] != (start_ms, playback.end):
            self._whole = (start_ms, playback.end), self._look_ahead(start_ms)
        return self._whole[1]

    def _look_ahead(self, start_ms: float) -> Sequence[Span]:
        start, end, size = round(start_ms * self._per_ms), self._playback.end, WINDOW_MS * self._per_ms
        levels = window_rms(self._track[start:end], size)
        loud = np.flatnonzero(levels > self._threshold)
        if not len(loud) or levels[-1] > self._threshold * DIED_AWAY:
            return ()
        breaks = np.flatnonzero((np.diff(loud) - 1) * WINDOW_MS >= SAME_SOUND_MS)
        edges = np.c_[loud[np.r_[0, breaks + 1]], loud[np.r_[breaks, -1]] + 1] * WINDOW_MS + start_ms
        return _utterances([Span(*edge) for edge in edges.tolist()])[0]

    def _begin_sound(self, window_ms: int) -> None:
        if self.loud_until_ms > 0:
            self._earlier.append(Span(self.sound_start_ms, self.loud_until_ms))
        window = self._track[window_ms * self._per_ms : (window_ms + WINDOW_MS) * self._per_ms]
        first = int((np.abs(window.astype(np.float32)) > self._threshold).argmax())
        self.sound_start_ms = window_ms + first / self._per_ms
        if window_ms >= self._cut_at_ms or window_ms - self.loud_until_ms >= SAME_UTTERANCE_MS:
            self.utterance_start_ms, self._cut_at_ms = self.sound_start_ms, float("inf")


def _utterances(sounds: Sequence[Span]) -> list[list[Span]]:
    utterances: list[list[Span]] = []
    for sound in sounds:
        if not utterances or sound.start_ms - utterances[-1][-1].end_ms >= SAME_UTTERANCE_MS:
            utterances.append([])
        utterances[-1].append(sound)
    return utterances
