"""A conversation as words and tool calls, which is all that the checks on tools and wording read."""

from dataclasses import dataclass

from pydantic import JsonValue


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: JsonValue = None


@dataclass(frozen=True, slots=True)
class Turn:
    """What the caller said, and all that the agent did before the caller spoke again."""

    text: str
    reply: str | None
    """None if the agent spoke and its words are not known, or were cut short."""
    tool_calls: tuple[ToolUse, ...] = ()
    start_ms: float = 0
    end_ms: float = 0
    why_unknown: str = ""
    """For a `reply` of None: the cause and its fix."""
