"""The agent's own account of a call: one event model for every source."""

from collections.abc import Callable
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, model_serializer, model_validator

# A day. Past it is a wall clock's time, given by mistake.
_MAX_MS = 86_400_000


class _Fields(BaseModel):
    # Agents may say more than we read.
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)


class _Event(_Fields):
    at_ms: float | None = Field(None, ge=-_MAX_MS, le=_MAX_MS, description="On the audio stream's clock.")
    unix_ms: float | None = Field(None, description="On the agent's wall clock.")

    @model_validator(mode="after")
    def _has_a_time(self) -> Self:
        if self.at_ms is None and self.unix_ms is None:
            raise ValueError("the event has no time. Fix: give at_ms or unix_ms")
        return self

    @property
    def time_ms(self) -> float:
        """`at_ms`, which every event of a recording has."""
        assert self.at_ms is not None
        return self.at_ms


class Config(_Event):
    type: Literal["config"] = "config"
    bargeintype: str | None = None
    endpointing_ms: float | None = Field(None, ge=0, le=_MAX_MS)
    supported_bargeintypes: tuple[str, ...] | None = None


class State(_Event):
    type: Literal["state"] = "state"
    state: Literal["listening", "thinking", "speaking"]


class Signal(_Event):
    type: Literal[
        "speech_started", "speech_ended", "barge_in", "no_match", "endpoint", "first_token", "first_audio"
    ]


class PromptStarted(_Event):
    type: Literal["prompt_started"] = "prompt_started"
    id: str | None = None
    text: str | None = None
    bargein: bool | None = None


class PromptEnded(_Event):
    type: Literal["prompt_ended"] = "prompt_ended"
    id: str | None = None
    interrupted: bool | None = None


class Transcript(_Event):
    type: Literal["transcript"] = "transcript"
    text: str
    final: bool = True
    start_ms: float | None = Field(
        None, ge=-_MAX_MS, le=_MAX_MS, description="When the words began, on the audio stream's clock."
    )


class Message(_Fields):
    role: str
    text: str
    interrupted: bool | None = False
    """None if the source has no way to say."""

    @model_serializer(mode="wrap")
    def _keeps_its_null(self, dump: Callable[[Self], dict[str, object]]) -> dict[str, object]:
        """Events are stored without their nulls, and this one would come back as false."""
        return dump(self) | {"interrupted": self.interrupted}


class History(_Event):
    type: Literal["history"] = "history"
    messages: tuple[Message, ...]


class ToolCall(_Event):
    type: Literal["tool_call"] = "tool_call"
    name: str
    arguments: JsonValue = None


TraceEvent = Annotated[
    Config | State | Signal | PromptStarted | PromptEnded | Transcript | History | ToolCall,
    Field(discriminator="type"),
]
TRACE_EVENT: TypeAdapter[TraceEvent] = TypeAdapter(TraceEvent)
EVENT_TYPES: tuple[str, ...] = tuple(
    name
    for kind in get_args(get_args(TraceEvent)[0])
    for name in get_args(kind.model_fields["type"].annotation)
)


def merged(*traces: tuple[TraceEvent, ...]) -> tuple[TraceEvent, ...]:
    """In order of time. Events of one moment keep their order."""
    return tuple(sorted((event for trace in traces for event in trace), key=lambda event: event.time_ms))
