"""The spans of a LiveKit Agents session."""

from collections.abc import Iterator, Sequence

from orchestrator.store.evidence.spans import Span
from workers.traces.spans.values import Event, after_delay, event, history, objects, parsed, text

ROOT = "agent_session"
_CONTENT = "user_transcript", "chat_ctx", "response.text", "function_tool.arguments"
ATTRIBUTES = {
    *(f"lk.{prefix}{name}" for name in _CONTENT for prefix in ("pii.", "")),
    *("lk.response.ttft", "lk.eou.outcome", "lk.function_tool.name", "lk.input.delta"),
}


def made(spans: Sequence[Span]) -> bool:
    return any(span.name in (ROOT, "agent_turn", "llm_node") for span in spans)


def read(spans: Sequence[Span]) -> Iterator[Event]:
    # A user turn's span can stay open past the endpoint, while the agent's own hook runs.
    committed_ms = {
        span.parent_id: span.end_ms
        for span in spans
        if span.name == "eou_wait" and text(span, "lk.eou.outcome") == "committed"
    }
    unspoken: dict[str, Span] = {}
    for span in spans:
        if span.name == "user_turn":
            end_ms = committed_ms.get(span.span_id, span.end_ms)
            if words := _content(span, "user_transcript"):
                yield event("transcript", end_ms, text=words)
            if words or span.span_id in committed_ms or not committed_ms:
                yield event("endpoint", end_ms)
        elif span.name == "llm_node":
            unspoken[span.parent_id] = span
            yield from _generation(span)
        elif span.name == "agent_speaking":
            yield event("first_audio", span.start_ms)
            # A second span of one reply is the same prompt, taken up again after a pause.
            if generation := unspoken.pop(span.parent_id, None):
                words = _content(generation, "response.text")
                yield event("prompt_started", span.start_ms, id=span.span_id, text=words)


def tool_calls(spans: Sequence[Span]) -> Iterator[Event]:
    for span in spans:
        if span.name == "function_tool" and (name := text(span, "lk.function_tool.name")):
            arguments = parsed(_content(span, "function_tool.arguments"))
            yield event("tool_call", span.start_ms, name=name, arguments=arguments)


def _generation(span: Span) -> Iterator[Event]:
    context = parsed(_content(span, "chat_ctx"))
    if isinstance(context, dict) and not span.attributes.get("lk.input.delta"):
        yield from history(span, objects(context.get("items")), marks_cuts=True)
    # None if content is withheld. Empty if the model only called a tool.
    if _content(span, "response.text") != "":
        yield from after_delay(span, "lk.response.ttft", "first_token")


def _content(span: Span, name: str) -> str | None:
    return text(span, f"lk.pii.{name}", f"lk.{name}")
