"""The agent's words: from its trace if that has them, and otherwise recognised where they decide."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from rapidfuzz import fuzz

from scenarios.language.base import Language
from scenarios.language.matching import letters, spoken
from scenarios.language.words import RecognitionError
from scenarios.record.recording import Samples
from scenarios.record.trace import PromptEnded, PromptStarted
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import (
    FAST_WORD_MS,
    FASTEST_PACE,
    IN_FLIGHT_MS,
    LEAST_SAMPLE_MS,
    PACE_SHARE,
    SAME_OPENING,
    SAME_UTTERANCE_MS,
    SLOW_PACE,
    SPARE_LETTERS,
)

Recognise = Callable[[Samples, int], str]
"""The words in samples of a given rate."""

_LEAD_MS = 100


def _completed(told: str, heard: str, language: Language) -> str:
    """The trace's own words as far as they go, and the recogniser's from there."""
    if not told or letters(spoken(heard, language)) <= letters(spoken(told, language)):
        return told or heard
    words, opening = heard.split(), " ".join(spoken(told, language))
    likeness, count = max(
        (fuzz.ratio(opening, " ".join(spoken(" ".join(words[:count]), language))), count)
        for count in range(1, len(words) + 1)
    )
    return " ".join((told, *words[count if likeness >= SAME_OPENING else 0 :]))


class NoRecogniser(RecognitionError):
    def __init__(self) -> None:
        super().__init__("no speech recogniser was at hand")


class Words:
    def __init__(self, hearing: Hearing, recognise: Recognise | None, language: Language) -> None:
        self.recognise, self.language = recognise, language
        self._hearing, self._trace = hearing, hearing.recording.trace
        self._recognised: dict[Span, str] = {}

    def prompt_at(self, at_ms: float) -> PromptStarted | None:
        """The last prompt that the trace says had begun, unless the agent has since begun one untold."""
        started = [e for e in self._trace if isinstance(e, PromptStarted) and e.time_ms <= at_ms]
        return started[-1] if started and not self._is_outdated(started[-1], at_ms) else None

    def prompts_in(self, span: Span) -> list[PromptStarted]:
        """Those that the trace says began with this speech or during it."""
        earlier = [sound.end_ms for sound in self._hearing.sounds if sound.end_ms <= span.start_ms]
        from_ms = max(earlier, default=-SAME_UTTERANCE_MS) - IN_FLIGHT_MS
        to_ms = max(span.start_ms + IN_FLIGHT_MS, span.end_ms - IN_FLIGHT_MS)
        started = [e for e in self._trace if isinstance(e, PromptStarted) and from_ms <= e.time_ms <= to_ms]
        # Of those that were announced before the first sound, the earlier ones never played.
        before = [each for each in started if each.time_ms <= span.start_ms + IN_FLIGHT_MS]
        return started[max(0, len(before) - 1) :]

    def said(self, span: Span, *, verify: bool = False) -> str:
        """The words of this speech. With `verify`, even a text that seems whole is held against the audio.

        Raises RecognitionError.
        """
        played = self._played(span)
        if not played or self.is_partial(span):
            return _completed(played, self.recognised(span), self.language)
        with suppress(RecognitionError):
            return _completed(played, self.recognised(span), self.language) if verify else played
        return played

    def of(self, span: Span) -> str:
        """What it said or was about to say, as far as that can be had."""
        with suppress(RecognitionError):
            if not self._told(span) or self.is_partial(span):
                return self.said(span)
        return self._told(span)

    def known(self, span: Span) -> str | None:
        """What can be had with no more recognition."""
        heard = self._recognised.get(Span(span.start_ms, span.end_ms))
        return (
            (self._told(span) or None)
            if heard is None
            else _completed(self._told(span), heard, self.language)
        )

    def is_partial(self, span: Span) -> bool:
        """Whether the trace gives too little text for this much speech, as when a reply is streamed."""
        least_pace = self.pace * PACE_SHARE if self.pace else SLOW_PACE
        least = least_pace * self._hearing.audible_ms(span.start_ms, span.end_ms) / 1000 - SPARE_LETTERS
        return letters(spoken(self._told(span), self.language)) < least or not all(
            p.text for p in self.prompts_in(span)
        )

    def recognised(self, span: Span) -> str:
        """What the caller heard, whatever the trace says. Raises RecognitionError."""
        if not (sounds := self._hearing.sounds_in(span.start_ms, span.end_ms)):
            return ""
        if self.recognise is None:
            raise NoRecogniser
        # Cut to the sound, so that the same prompt is the same samples in every call, and is recognised once.
        key = Span(sounds[0].start_ms, sounds[-1].end_ms)
        if key not in self._recognised:
            start_ms, end_ms = key.start_ms - _LEAD_MS, key.end_ms + _LEAD_MS
            if self._hearing.audible_ms(start_ms, key.start_ms):
                start_ms = key.start_ms
            if self._hearing.audible_ms(key.end_ms, end_ms):
                end_ms = key.end_ms
            samples = self._hearing.samples(start_ms, end_ms)
            self._recognised[key] = self.recognise(samples, self._hearing.recording.rate_hz)
        return self._recognised[key]

    def was_cut(self, prompt: PromptStarted) -> bool:
        return bool((end := self._end_of(prompt)) and end.interrupted)

    @cached_property
    def pace(self) -> float | None:
        """Letters a second of sound, in the prompts that played to their end and whose text is whole."""
        prompts, samples = [e for e in self._trace if isinstance(e, PromptStarted)], []
        for prompt, to_ms in zip(
            prompts, [*(p.time_ms for p in prompts[1:]), self._hearing.end_ms], strict=False
        ):
            end = self._end_of(prompt) if prompt.text else None
            if end and not end.interrupted and end.time_ms <= to_ms + 1:
                played_ms = self._hearing.audible_ms(prompt.time_ms, min(to_ms, end.time_ms + IN_FLIGHT_MS))
                count = letters(spoken(prompt.text or "", self.language))
                if played_ms and SLOW_PACE <= 1000 * count / played_ms <= FASTEST_PACE:
                    samples.append((count, played_ms))
        fastest = max((count / ms for count, ms in samples if ms >= LEAST_SAMPLE_MS), default=0)
        whole = [(count, ms) for count, ms in samples if count / ms >= fastest * PACE_SHARE]
        played_ms = sum(ms for _, ms in whole)
        return 1000 * sum(count for count, _ in whole) / played_ms if played_ms >= LEAST_SAMPLE_MS else None

    def _end_of(self, prompt: PromptStarted) -> PromptEnded | None:
        ends = (e for e in self._trace if isinstance(e, PromptEnded) and e.time_ms > prompt.time_ms)
        return next((end for end in ends if end.id == prompt.id), None)

    def _played(self, span: Span) -> str:
        """A prompt that was cancelled counts only as far as it can have been heard."""
        prompts, words = self.prompts_in(span), []
        for prompt, to_ms in zip(prompts, [*(p.time_ms for p in prompts[1:]), span.end_ms], strict=False):
            played_ms = self._hearing.audible_ms(max(span.start_ms, prompt.time_ms), to_ms)
            words += (prompt.text or "").split()[
                : int(played_ms / FAST_WORD_MS) if self.was_cut(prompt) else None
            ]
        return " ".join(words)

    def _told(self, span: Span) -> str:
        return " ".join(prompt.text for prompt in self.prompts_in(span) if prompt.text)

    def _is_outdated(self, prompt: PromptStarted, at_ms: float) -> bool:
        """It was heard, and then speech began anew after its reported end or after a caller's turn."""
        over_ms = [e.time_ms for e in self._trace if isinstance(e, PromptEnded)]
        over_ms += [line.end_ms for line in self._hearing.lines if line.intent in ("ask", "turn")]
        return any(
            prompt.time_ms + IN_FLIGHT_MS < before.end_ms
            and before.end_ms + SAME_UTTERANCE_MS <= after.start_ms <= at_ms
            and any(prompt.time_ms + IN_FLIGHT_MS < ms <= after.start_ms for ms in over_ms)
            for before, after in pairwise(self._hearing.sounds)
        )
