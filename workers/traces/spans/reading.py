"""From one call's spans to its events, on the agent's wall clock."""

from collections.abc import Sequence

from orchestrator.store.evidence.spans import Span
from scenarios.record.trace import TraceEvent
from workers.traces.batches import read_batch
from workers.traces.spans import genai, livekit, pipecat

ATTRIBUTES = pipecat.ATTRIBUTES | livekit.ATTRIBUTES | genai.ATTRIBUTES
ROOTS = pipecat.ROOT, livekit.ROOT


def read_events(spans: Sequence[Span]) -> tuple[list[TraceEvent], str | None]:
    """With the reason why some may be missing. `spans` are in order of start.

    Both frameworks also set GenAI attributes, so one reader is chosen, and nothing counts twice.
    """
    is_tool_hidden = False
    if livekit.made(spans):
        root, found = livekit.ROOT, [*livekit.read(spans), *livekit.tool_calls(spans)]
    elif pipecat.made(spans):
        tools = [*genai.tool_calls(spans)]
        is_tool_hidden = not tools and pipecat.hides_a_tool_call(spans)
        root, found = pipecat.ROOT, [*pipecat.read(spans), *(tools or pipecat.tool_calls(spans))]
    else:
        root, found = None, [*genai.read(spans), *genai.tool_calls(spans)]
    batch = read_batch([*found], hide=str)
    events = sorted(batch.events, key=lambda event: event.unix_ms or 0)
    roots = sum(span.name == root for span in spans)
    if roots > 1:
        return events, f"{roots} {root} spans name this call. Fix: name it by talkover.trace_url, on one"
    if root and not roots:
        return events, f"the span {root}, which ends a call, had not come. Fix: flush spans as the call ends"
    if is_tool_hidden:
        return events, "the model's last answer may be a tool call. Fix: give each tool an execute_tool span"
    return events, f"one could not be read: {batch.problems[0].cause}" if batch.problems else None
