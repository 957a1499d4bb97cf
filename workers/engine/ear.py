"""The speech that the caller has heard so far, kept up frame by frame so that cues cost almost nothing."""

from collections.abc import Sequence

import numpy as np

from presets.model import FRAME_MS
from scenarios.record.recording import Cleared
from scenarios.timeline.sounds import (
    Sounds,
    Span,
    amplitude,
    background_of,
    exact_span,
    ratio,
    window_rms,
)
from scenarios.timeline.speech import Cues, Values, narrowband, runs, speech_in
from scenarios.timeline.tolerances import (
    BACKGROUND_PEAKS_DB,
    CONSONANTS_MS,
    IN_FLIGHT_MS,
    OVER_BACKGROUND_DB,
    SAME_SOUND_MS,
    SAME_UTTERANCE_MS,
    TUNEFUL,
    VOWEL_MS,
    WINDOW_MS,
)
from workers.engine.playback import ALL_SENT_MS, Playback

# An utterance that has all been sent ends less than this far over the audible level.
DIED_AWAY = ratio(12)
# A new sound is judged each time it has grown by this much, and one that is no speech half as often.
STEP_MS = 100
# Speech is looked at again this often, in case it has run into something else.
AGAIN_MS = 800
# How much of a sound is judged at a time, and how much of that may be still to play.
JUDGED_MS, LONGEST_JUDGED_MS, AHEAD_MS = 500, 2000, 240
# The background is measured this often, over this much time without speech.
MEASURE_MS, MEASURED_MS = 1000, (250, 8000)
# An opening jingle can pass for a loud background, and must not hide the greeting behind it.
USUAL_VOWEL = amplitude(-23)

_NEVER, _LONG_AGO = float("inf"), float("-inf")


class Ear:
    """Tracks sounds by level. The detector says whether a new one is speech, and checks again at times."""

    def __init__(
        self, playback: Playback, rate_hz: int, audible_dbfs: float | None, background: float = 0.0
    ) -> None:
        """With `audible_dbfs`, whatever is louder is speech. `background` is an RMS to start from."""
        self.now_ms = 0
        self.loud_until_ms = _LONG_AGO
        self.sound_start_ms = _LONG_AGO
        self.utterance_start_ms = _LONG_AGO
        self.cuts = 0
        """How often the agent has dropped speech that it was playing."""
        self.due_ms = _NEVER
        """When `classify` is next wanted."""
        self._playback, self._track = playback, playback.track
        self._rate_hz, self._per_ms = rate_hz, rate_hz // 1000
        self._detects = audible_dbfs is None
        self._audible = amplitude(audible_dbfs)
        self._cut_at_ms = _NEVER
        self._earlier: list[Span] = []
        self._whole: tuple[tuple[float, int], Sequence[Span]] = (0, 0), ()
        # The latest sound of any kind.
        self._began_ms, self._ended_ms = 0, _LONG_AGO
        self._is_speech = self._is_unsure = False
        self._judged_ms = self._sure_until_ms = 0
        self._utterances_before: list[tuple[float, float]] = []
        """Each earlier utterance's start, and the cut that ended it, to go back to."""
        self._rest: Values = np.zeros(0, np.float32)
        self._measured_ms = 0
        self._set_background(background if self._detects else 0.0)

    @property
    def quiet_ms(self) -> float:
        return self.now_ms - self.loud_until_ms

    @property
    def unsure(self) -> bool:
        """Whether a sound has begun that may yet prove to be speech."""
        return self._is_unsure

    @property
    def is_paced(self) -> bool:
        return self._playback.is_paced

    def hear(self, first_half: float, second_half: float) -> None:
        """Takes in the RMS of each half of the frame that has just played."""
        now_ms, threshold = self.now_ms, self._threshold
        self.now_ms = now_ms + FRAME_MS
        if first_half <= threshold and second_half <= threshold:
            return
        start_ms = now_ms if first_half > threshold else now_ms + WINDOW_MS
        if start_ms - self._ended_ms >= SAME_SOUND_MS or (self._is_speech and start_ms >= self._cut_at_ms):
            self._begin(start_ms, max(first_half, second_half))
        self._ended_ms = now_ms + (FRAME_MS if second_half > threshold else WINDOW_MS)
        if self._is_speech:
            self.loud_until_ms = self._ended_ms

    def classify(self) -> None:
        """Call when `due_ms` has come. It costs about a millisecond, and may be put off for a few frames."""
        if self._is_speech:
            self._confirm()
        else:
            self._recognise()
        if self.now_ms - self._measured_ms >= MEASURE_MS or not (
            self._is_speech or self._is_unsure or self._background
        ):
            self._measure()

    def note_clear(self, clear: Cleared) -> None:
        in_other = self.now_ms - self._ended_ms < SAME_SOUND_MS and not (self._is_speech or self._is_unsure)
        if (clear.dropped_audible and not in_other) or self.quiet_ms < SAME_SOUND_MS:
            self.cuts += 1
            self._cut_at_ms = clear.at_ms

    def is_louder_than_at(self, earlier_ms: float) -> bool:
        """Whether the last second held a sound, of any kind, well over the second before that time."""
        now, before = (self._levels(max(0, ms - MEASURE_MS), ms) for ms in (self.now_ms, int(earlier_ms)))
        return bool(now.mean() > max(self._audible, 2 * before.mean() if len(before) else 0))

    def sounds(self) -> Sounds:
        """All the speech so far, as `find_sounds` would give it. Other sounds are not kept."""
        spans: list[Span] = []
        for sound in self.sounds_since(0):
            last = round(sound.end_ms / WINDOW_MS)
            end_ms = exact_span(self._track, self._per_ms, last - 1, last, self._threshold).end_ms
            joins = spans and sound.start_ms - spans[-1].end_ms < SAME_SOUND_MS
            spans.append(Span(spans.pop().start_ms if joins else sound.start_ms, end_ms))
        return Sounds(tuple(spans), background=self._background)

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
        loud = runs(levels > self._threshold)
        if not loud or levels[-1] > self._threshold * DIED_AWAY:
            return ()
        return _utterances([Span(start_ms + a * WINDOW_MS, start_ms + b * WINDOW_MS) for a, b in loud])[0]

    def _begin(self, start_ms: int, level: float) -> None:
        """A sound soon after speech is taken for more of it at once, so that cues stay exact."""
        soon_ms = IN_FLIGHT_MS if start_ms >= self._cut_at_ms else SAME_UTTERANCE_MS
        follows = self._is_speech and start_ms - self.loud_until_ms < soon_ms
        self._is_speech = not self._detects or (follows and level > self._prominent)
        self._is_unsure = not self._is_speech
        self._began_ms = self._judged_ms = start_ms
        if self._is_speech:
            self._begin_speech(start_ms)
        if self._detects:
            self.due_ms = min(self.due_ms, start_ms + CONSONANTS_MS) if self._is_speech else start_ms

    def _begin_speech(self, window_ms: int) -> None:
        if self.loud_until_ms > 0:
            self._earlier.append(Span(self.sound_start_ms, self.loud_until_ms))
        window = window_ms // WINDOW_MS
        self.sound_start_ms = exact_span(
            self._track, self._per_ms, window, window + 1, self._threshold
        ).start_ms
        if window_ms >= self._cut_at_ms or window_ms - self.loud_until_ms >= SAME_UTTERANCE_MS:
            self._utterances_before.append((self.utterance_start_ms, self._cut_at_ms))
            self.utterance_start_ms, self._cut_at_ms = self.sound_start_ms, _NEVER

    def _recognise(self) -> None:
        """Looks for speech in a sound that is not known to hold any."""
        is_over = self.now_ms - self._ended_ms >= SAME_SOUND_MS
        sent_ms = self._playback.end // self._per_ms // WINDOW_MS * WINDOW_MS
        to_ms = max(self.now_ms, min(sent_ms, self.now_ms + AHEAD_MS))
        if not is_over and to_ms < self._began_ms + STEP_MS:
            self.due_ms = self.now_ms + FRAME_MS
            return
        from_ms = max(self._began_ms, min(self._judged_ms, to_ms - JUDGED_MS), to_ms - 2 * JUDGED_MS)
        soon = is_over and self._began_ms - self.loud_until_ms < SAME_UTTERANCE_MS
        found = (
            self._speech_between(from_ms, to_ms, soon)
            if self._ended_ms > self._judged_ms - AHEAD_MS
            else None
        )
        earliest_ms = int(max(0, to_ms - LONGEST_JUDGED_MS, self.loud_until_ms))
        if found and (self._levels(min(earliest_ms, from_ms), from_ms) > self._threshold).any():
            # What played before shows whether this is only more of it, and if not, where the speech begins.
            found = self._speech_between(earliest_ms, to_ms, soon)
        is_unmeasured = not self._background and len(self._rest) * WINDOW_MS < MEASURED_MS[0]
        if found and is_unmeasured and self._learns_from_lead_in(*found):
            found = self._speech_between(*found)
        self._judged_ms = to_ms
        if found and found[0] < self._ended_ms:
            self._begin_speech(found[0])
            self.loud_until_ms = self._ended_ms
            self._is_speech, self._is_unsure = True, False
            # The start of a note can pass for a syllable, so even this may be taken back.
            self._sure_until_ms = self._judged_ms = found[0]
            self.due_ms = found[0] + JUDGED_MS
        else:
            self._is_unsure = bool(found) or (not is_over and to_ms < self._began_ms + CONSONANTS_MS)
            self.due_ms = self.now_ms + (STEP_MS if self._is_unsure else 2 * STEP_MS)
            if found:
                self.due_ms = found[0] + WINDOW_MS
            elif is_over:
                self.due_ms = self.now_ms + MEASURE_MS

    def _learns_from_lead_in(self, start_ms: int, end_ms: int) -> bool:
        """A greeting may begin before there was time to measure what plays under it."""
        levels = self._levels(start_ms, end_ms)
        lead_in = levels[: (levels > levels.max() / ratio(OVER_BACKGROUND_DB + 3)).argmax()][:-3]
        if len(lead_in) * WINDOW_MS >= MEASURED_MS[0] and lead_in.max() < 4 * np.median(lead_in):
            self._set_background(background_of(lead_in))
        return bool(self._background)

    def _confirm(self) -> None:
        """Takes back what was followed as speech and is none."""
        end_ms = int(self.loud_until_ms)
        self.due_ms = self.now_ms + AGAIN_MS
        if end_ms <= max(self._judged_ms, self._sure_until_ms) + (STEP_MS if self.quiet_ms < STEP_MS else 0):
            return
        self._judged_ms = end_ms
        from_ms = max(0, end_ms - CONSONANTS_MS)
        levels = self._levels(from_ms, end_ms)
        cues = Cues(self._sound(from_ms, end_ms), levels, levels > self._threshold)
        vowels = cues.voicelike & (cues.steadiness < TUNEFUL)
        if vowels.sum() * WINDOW_MS >= STEP_MS and not cues.held.any():
            self._sure_until_ms = end_ms
            return
        sure_ms = self._sure_until_ms
        found = self._speech_between(
            max(0, sure_ms - 2 * JUDGED_MS, end_ms - LONGEST_JUDGED_MS), end_ms, soon=True
        )
        if found and found[1] >= end_ms - STEP_MS:
            self._sure_until_ms = max(sure_ms, end_ms - 2 * JUDGED_MS)
            self.due_ms = self.now_ms + AGAIN_MS // 2
            return
        self._take_back(found[1] if found else sure_ms)
        self._began_ms = max(self._began_ms, end_ms - JUDGED_MS)
        self._is_speech, self.due_ms = False, self.now_ms + STEP_MS

    def _take_back(self, from_ms: float) -> None:
        while self.sound_start_ms >= from_ms:
            last = self._earlier.pop() if self._earlier else Span(_LONG_AGO, _LONG_AGO)
            self.sound_start_ms, self.loud_until_ms = last.start_ms, last.end_ms
        self.loud_until_ms = min(self.loud_until_ms, from_ms)
        while self.utterance_start_ms > self.sound_start_ms:
            self.utterance_start_ms, self._cut_at_ms = self._utterances_before.pop()

    def _speech_between(self, from_ms: int, to_ms: int, soon: bool = False) -> tuple[int, int] | None:
        """From the first window of speech to the last."""
        to_ms = min(to_ms, len(self._track) // self._per_ms)
        levels = self._levels(from_ms, to_ms)
        # A voice that has been ducked is no louder than the background's own peaks.
        least = self._threshold if self.quiet_ms < SAME_UTTERANCE_MS else self._prominent
        plain, shortest_ms = levels > least, VOWEL_MS if self._background else WINDOW_MS
        if plain.sum() * WINDOW_MS < shortest_ms:
            return None
        sound, loud = self._sound(from_ms, to_ms), levels > self._threshold
        spoken = speech_in(sound, levels, loud, soon=soon and not self._background)
        found = [(a, b) for a, b in runs(spoken) if plain[a:b].sum() * WINDOW_MS >= shortest_ms]
        return (from_ms + found[0][0] * WINDOW_MS, from_ms + found[-1][1] * WINDOW_MS) if found else None

    def _sound(self, from_ms: int, to_ms: int) -> Values:
        return narrowband(self._track[from_ms * self._per_ms : to_ms * self._per_ms], self._rate_hz)

    def _levels(self, from_ms: int, to_ms: int) -> Values:
        return window_rms(
            self._track[from_ms * self._per_ms : to_ms * self._per_ms], WINDOW_MS * self._per_ms
        )

    def _measure(self) -> None:
        """Learns the background from the time that is known to hold no speech."""
        from_ms = max(self._measured_ms, self.now_ms - MEASURED_MS[1])
        to_ms = self.now_ms - (0 if self.now_ms - self._ended_ms >= SAME_SOUND_MS else STEP_MS)
        if to_ms <= from_ms or (self._is_unsure and self._background):
            return
        levels = self._levels(from_ms, to_ms)
        times_ms = from_ms + WINDOW_MS * np.arange(len(levels))
        # The silence before a call's first sound says nothing of it.
        free = np.ones(len(levels), bool) if len(self._rest) else np.maximum.accumulate(levels > 0)
        for sound in self.sounds_since(from_ms):
            free &= (times_ms < sound.start_ms - STEP_MS) | (times_ms >= sound.end_ms + STEP_MS)
        self._measured_ms = to_ms
        self._rest = np.concatenate([self._rest, levels[free]])[-MEASURED_MS[1] // WINDOW_MS :]
        if len(self._rest) * WINDOW_MS >= (MEASURE_MS if self._background else MEASURED_MS[0]):
            self._set_background(background_of(self._rest))
            # Babble can pass for speech until it is known for the background.
            if self._background and 0 < self.loud_until_ms < MEASURED_MS[1] and not self._is_speech:
                start_ms = int(self.utterance_start_ms)
                if self._levels(start_ms, int(self.loud_until_ms)).max() < self._prominent:
                    self._take_back(start_ms)

    def _set_background(self, background: float) -> None:
        self._background = background
        self._threshold = self._playback.threshold = max(
            self._audible, background * ratio(OVER_BACKGROUND_DB)
        )
        self._prominent = max(self._threshold, min(background * ratio(BACKGROUND_PEAKS_DB), USUAL_VOWEL))
        if background:
            self.due_ms = min(self.due_ms, self.now_ms + MEASURE_MS)


def _utterances(sounds: Sequence[Span]) -> list[list[Span]]:
    utterances: list[list[Span]] = []
    for sound in sounds:
        if not utterances or sound.start_ms - utterances[-1][-1].end_ms >= SAME_UTTERANCE_MS:
            utterances.append([])
        utterances[-1].append(sound)
    return utterances
