"""A conversation as words: the turns that checks on tools and wording read, and those at a door."""

from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

MoveKind = Literal["answer", "repeat", "ask", "model", "enter", "give-up", "listen"]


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


@dataclass(frozen=True, slots=True)
class DoorTurn:
    """What the agent said at its door, and what the caller did about it."""

    heard: str
    move: MoveKind
    said: str = ""
    pressed: str = ""
    waited_ms: float | None = None
    """From the end of the agent's words to the caller's answer."""
    question: str = ""
    why: str = ""
