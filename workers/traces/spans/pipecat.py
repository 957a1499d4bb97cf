"""The spans of a Pipecat pipeline with separate STT, LLM and TTS services."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import orjson

from orchestrator.store.spans import Span
from workers.traces.spans.values import Event, after_delay, event, history, objects, parsed, text

ROOT = "conversation"
_TTFB = "metrics.ttfb"
ATTRIBUTES = {
    "conversation.id",
    "turn.number",
    "transcript",
    "input",
    "output",
    "text",
    "tts.interrupted",
    _TTFB,
}


def made(spans: Sequence[Span]) -> bool:
    """Its names are plain words, which other libraries use too."""
    marks = {ROOT: "conversation.id", "turn": "turn.number"}
    return any(marks.get(span.name) in span.attributes for span in spans)


def read(spans: Sequence[Span]) -> Iterator[Event]:
    has_metrics = any(_TTFB in span.attributes for span in spans)
    for span in spans:
        if span.name == "stt" and (words := text(span, "transcript")):
            # Interim results get no span. `is_final` only says that the service confirmed the turn's end.
            yield event("transcript", span.end_ms, text=words)
        elif span.name == "llm":
            yield event("endpoint", span.start_ms)
            yield from history(span, parsed(text(span, "input")))
            if text(span, "output"):
                yield from after_delay(span, _TTFB, "first_token")
        elif span.name == "tts" and (audio_ms := _first_audio_ms(span, has_metrics)) is not None:
            yield event("first_audio", audio_ms)
            yield event("prompt_started", audio_ms, id=span.span_id, text=text(span, "text"))


def _first_audio_ms(span: Span, has_metrics: bool) -> float | None:
    if _TTFB in span.attributes:
        return next((each["unix_ms"] for each in after_delay(span, _TTFB, "first_audio")), None)
    # A voice that gives all its audio at once ends the span before Pipecat has put the time on it.
    return span.end_ms if has_metrics and not span.attributes.get("tts.interrupted") else None


def tool_calls(spans: Sequence[Span]) -> Iterator[Event]:
    """A tool has no span, so a call is what the next request to the model holds that none before did."""
    requests = [span for span in spans if span.name == "llm"]
    known = Counter(_calls_in(requests[0])) if requests else Counter()
    for asked, told in pairwise(requests):
        held = Counter(_calls_in(told))
        for call in (held - known).elements():
            _, name, arguments = orjson.loads(call)
            yield event("tool_call", asked.end_ms, name=name, arguments=parsed(arguments))
        known |= held


def _calls_in(span: Span) -> Iterator[bytes]:
    """The messages are in the provider's own form: OpenAI's, Anthropic's or Google's."""
    for message in objects(parsed(text(span, "input"))):
        for part in (
            each for key in ("tool_calls", "content", "parts") for each in objects(message.get(key))
        ):
            match part:
                case (
                    {"function": {"name": str(name), "arguments": arguments}}
                    | {"type": "tool_use", "name": str(name), "input": arguments}
                    | {"function_call": {"name": str(name), "args": arguments}}
                ):
                    yield orjson.dumps([part.get("id"), name, arguments])
