"""The words with which the agent breaks a silence, which tell a reply from a timeout's prompt."""

from contextlib import suppress

from scenarios.model import LONG_PROMPT_MS
from scenarios.timeline.endings import UNDERRUN_MS
from scenarios.timeline.model import Timeline
from scenarios.timeline.tolerances import IN_FLIGHT_MS
from scenarios.words import RecognitionError, holds

# Speech that comes later than this may be no reply, but "are you still there?".
TIMEOUT_PROMPT_MS = 4000
_ASKS_WHO_IS_THERE = ("still there", "are you there", "anyone there", "anybody there", "still with me")


def opening_words(timeline: Timeline, index: int) -> str:
    """Those of the prompt that this sound begins. Empty if it begins none, or they cannot be had."""
    hearing, start_ms = timeline.hearing, timeline.hearing.sounds[index].start_ms
    silent_since_ms = hearing.sounds[index - 1].end_ms if index else -UNDERRUN_MS
    prompt = timeline.prompt_at(start_ms + IN_FLIGHT_MS)
    if prompt and prompt.text:
        return prompt.text if prompt.time_ms >= silent_since_ms - IN_FLIGHT_MS else ""
    if timeline.recognise and start_ms - silent_since_ms >= UNDERRUN_MS:
        samples = hearing.samples(start_ms - IN_FLIGHT_MS, start_ms + LONG_PROMPT_MS)
        with suppress(RecognitionError):
            return timeline.recognise(samples, hearing.recording.rate_hz)
    return ""


def asks_who_is_there(text: str) -> bool:
    return any(holds(text, phrase) for phrase in _ASKS_WHO_IS_THERE)
