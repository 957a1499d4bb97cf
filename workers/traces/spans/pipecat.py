"""The spans of a Pipecat pipeline with separate STT, LLM and TTS services."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import orjson

from orchestrator.store.evidence.spans import Span
from workers.traces.spans.values import Event, after_delay, delay_ms, event, history, objects, parsed, text

ROOT = "conversation"
_TTFB, _LATENCY = "metrics.ttfb", "turn.user_bot_latency_seconds"
ATTRIBUTES = {
    *("conversation.id", "turn.number", "transcript", "input", "output", "text"),
    *("stt.incomplete", "tts.interrupted", _TTFB, _LATENCY),
}


def made(spans: Sequence[Span]) -> bool:
    """Its names are plain words, which other libraries use too."""
    marks = {ROOT: "conversation.id", "turn": "turn.number"}
    return any(marks.get(span.name) in span.attributes for span in spans)


def read(spans: Sequence[Span]) -> Iterator[Event]:
    has_metrics = any(_TTFB in span.attributes for span in spans)
    by_turn: dict[str, dict[str, Span]] = defaultdict(dict)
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
            yield from _speaks(audio_ms, span, text(span, "text"))
        else:
            continue
        by_turn[span.parent_id][span.name] = span
    for turn in spans:
        if turn.name == "turn" and by_turn[turn.span_id].keys() == {"stt", "llm"}:
            yield from _cut_short(turn, **by_turn[turn.span_id])


def _first_audio_ms(span: Span, has_metrics: bool) -> float | None:
    if _TTFB in span.attributes:
        return None if (after_ms := delay_ms(span, _TTFB)) is None else span.start_ms + after_ms
    # A voice that gives all its audio at once ends the span before Pipecat has put the time on it.
    return span.end_ms if has_metrics and not span.attributes.get("tts.interrupted") else None


def _cut_short(turn: Span, stt: Span, llm: Span) -> Iterator[Event]:
    """A hang-up during synthesis leaves the voice's span open, so it never comes.

    The turn's latency and the recogniser's both run from the end of the caller's speech.
    """
    to_audio_ms, to_transcript_ms = delay_ms(turn, _LATENCY), delay_ms(stt, _TTFB)
    if to_audio_ms is not None and to_transcript_ms is not None and not stt.attributes.get("stt.incomplete"):
        yield from _speaks(stt.end_ms - to_transcript_ms + to_audio_ms, turn, text(llm, "output"))


def _speaks(unix_ms: float, span: Span, words: str | None) -> Iterator[Event]:
    yield event("first_audio", unix_ms)
    yield event("prompt_started", unix_ms, id=span.span_id, text=words)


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


def hides_a_tool_call(spans: Sequence[Span]) -> bool:
    """Whether the model's last answer came and had no text. No further request tells what it called."""
    requests = [span for span in spans if span.name == "llm"]
    return bool(requests) and _TTFB in requests[-1].attributes and not text(requests[-1], "output")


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
