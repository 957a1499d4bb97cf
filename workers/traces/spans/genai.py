"""Spans that follow OpenTelemetry's GenAI conventions, which know nothing of speech."""

from collections.abc import Iterator, Sequence

from orchestrator.store.evidence.spans import Span
from workers.traces.spans.values import Event, after_delay, event, history, objects, parsed, text

_OPERATION, _FIRST_CHUNK = "gen_ai.operation.name", "gen_ai.response.time_to_first_chunk"
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_TOOL, _ARGUMENTS = "gen_ai.tool.name", "gen_ai.tool.call.arguments"
ATTRIBUTES = {_OPERATION, _FIRST_CHUNK, _INPUT, _OUTPUT, _TOOL, _ARGUMENTS}


def read(spans: Sequence[Span]) -> Iterator[Event]:
    for span in spans:
        if text(span, _OPERATION) in ("chat", "generate_content", "text_completion"):
            yield event("endpoint", span.start_ms)
            yield from history(span, parsed(text(span, _INPUT)))
            output = objects(parsed(text(span, _OUTPUT)))
            kinds = [part.get("type") for message in output for part in objects(message.get("parts"))]
            if not kinds or "text" in kinds:
                yield from after_delay(span, _FIRST_CHUNK, "first_token")


def tool_calls(spans: Sequence[Span]) -> Iterator[Event]:
    tools = {span.span_id: span for span in spans if text(span, _OPERATION) == "execute_tool"}
    for span in tools.values():
        name, parent = text(span, _TOOL), tools.get(span.parent_id)
        # Two layers of instrumentation can each wrap one call.
        if name and not (parent and text(parent, _TOOL) == name):
            yield event("tool_call", span.start_ms, name=name, arguments=parsed(text(span, _ARGUMENTS)))
