"""The agent's own account of a call: one event model for every source."""

from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, model_serializer, model_validator

# A day. Past it is a wall clock's time, given by mistake.
_MAX_MS = 86_400_000
CALLER_ROLES = ("user", "caller", "human")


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
    resumes: bool | None = Field(None, description="It is going on with a prompt that it had paused.")


class Signal(_Event):
    type: Literal[
        "speech_started", "speech_ended", "barge_in", "no_match", "endpoint", "first_token", "first_audio"
    ]


class PromptStarted(_Event):
    type: Literal["prompt_started"] = "prompt_started"
    id: str | None = None
    text: str | None = None
    bargein: bool | None = None


class PromptText(_Event):
    """More words of a prompt whose text was not all known when it began."""

    type: Literal["prompt_text"] = "prompt_text"
    id: str | None = None
    text: str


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
    Config | State | Signal | PromptStarted | PromptText | PromptEnded | Transcript | History | ToolCall,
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


def with_whole_prompts(trace: tuple[TraceEvent, ...], breaks_ms: Sequence[float]) -> tuple[TraceEvent, ...]:
    """Each prompt as one event with all of its text. None plays on past one of the sorted `breaks_ms`."""
    kept: list[TraceEvent] = []
    parts: dict[int, list[str]] = {}
    early: dict[str | None, list[str]] = {}
    latest: dict[str | None, list[str]] = {}
    playing: PromptStarted | None = None
    for event in trace:
        if isinstance(event, PromptText):
            (latest[event.id] if event.id in latest else early.setdefault(event.id, [])).append(event.text)
        elif isinstance(event, PromptStarted):
            if playing and _continues(playing, event, breaks_ms):
                _add(latest[event.id], event.text)
            else:
                own = [*filter(None, [event.text]), *early.pop(event.id, ())]
                parts[len(kept)] = latest[event.id] = latest[None] = own
                kept.append(event)
            playing = event
        else:
            if isinstance(event, PromptEnded) and playing and event.id in (None, playing.id):
                playing = None
            kept.append(event)
    for at, own in parts.items():
        if own:
            kept[at] = kept[at].model_copy(update={"text": " ".join(part.strip() for part in own)})
    return tuple(kept)


def _continues(before: PromptStarted, event: PromptStarted, breaks_ms: Sequence[float]) -> bool:
    """Some agents name a prompt by what it says, so the same id and text is that prompt played again."""
    unbroken = bisect(breaks_ms, before.time_ms) == bisect(breaks_ms, event.time_ms)
    return event.id is not None and event.id == before.id and event.text != before.text and unbroken


def _add(parts: list[str], text: str | None) -> None:
    """A repeated start gives either what is new, or all of the text so far."""
    if text and parts and text.startswith(parts[0]):
        parts.clear()
    parts.extend(filter(None, [text]))
