"""A tool call that a protocol tells in-band."""

from scenarios.trace import ToolCall

MAX_DEPTH = 20


def tool_call(at_ms: float, name: str, arguments: object) -> ToolCall:
    """Arguments too deep to store are left unknown."""
    level = [arguments]
    for _ in range(MAX_DEPTH):
        nested = (list(each.values()) if isinstance(each, dict) else each for each in level)
        level = [child for each in nested if isinstance(each, list) for child in each]
    return ToolCall.model_validate({"at_ms": at_ms, "name": name, "arguments": None if level else arguments})
