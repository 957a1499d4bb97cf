"""The agent's words: from its trace if that has them, and otherwise recognised where they decide."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from scenarios.recording import Samples
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_UTTERANCE_MS
from scenarios.trace import PromptEnded, PromptStarted
from scenarios.words import RecognitionError, holds

Recognise = Callable[[Samples, int], str]
"""The words in samples of a given rate."""

_LEAD_MS = 100
_ASKS_WHO_IS_THERE = (
    *("still there", "are you there", "anyone there", "anybody there", "still with me", "still on the line"),
    *("can you hear me", "can't hear you", "cannot hear you", "didn't hear anything", "haven't heard"),
)
_BUYS_TIME = (
    *("one moment", "a moment", "one second", "a second", "let me check", "let me look", "let me see"),
    *("hold on", "please hold", "please wait", "bear with me"),
)


def asks_who_is_there(text: str) -> bool:
    return any(holds(text, phrase) for phrase in _ASKS_WHO_IS_THERE)


def buys_time(text: str) -> bool:
    return "?" not in text and any(holds(text, phrase) for phrase in _BUYS_TIME)


class Words:
    def __init__(self, hearing: Hearing, recognise: Recognise | None) -> None:
        self.recognise = recognise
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

    def known(self, span: Span) -> str | None:
        """What can be had with no recogniser."""
        told = " ".join(prompt.text for prompt in self.prompts_in(span) if prompt.text)
        return told or self._recognised.get(Span(span.start_ms, span.end_ms))

    def of(self, span: Span) -> str:
        """Empty if they cannot be had."""
        if (known := self.known(span)) is not None:
            return known
        if self.recognise is None:
            return ""
        samples, text = self._hearing.samples(span.start_ms - _LEAD_MS, span.end_ms + _LEAD_MS), ""
        with suppress(RecognitionError):
            text = self._recognised[Span(span.start_ms, span.end_ms)] = self.recognise(
                samples, self._hearing.recording.rate_hz
            )
        return text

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
