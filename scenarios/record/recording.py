"""What one call leaves behind: two tracks and an event log, on one clock that starts with the stream."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scenarios.record.trace import TraceEvent
from scenarios.record.turns import MoveKind

Samples = NDArray[np.int16]
Intent = Literal["cut-in", "key", "ask", "turn", "resume", "sound", "bystander", "answer", "keys"]


@dataclass(frozen=True, slots=True)
class Said:
    """A caller's line, from its first speech sample to its last. A key has no length.

    For a key or a sound, `text` is its name.
    """

    start_ms: float
    end_ms: float
    text: str
    intent: Intent
    step: int
    part: int = 0
    ends_turn: bool = True
    delay_ms: float = 0
    """How much later the path brings it to the agent."""
    suppressed_share: float = 0
    """How much of it the path's echo control removed."""
    queued_ms: float = 0
    """How much of the agent's audio was waiting to be played when it began."""
    type: Literal["said"] = "said"

    @property
    def is_at_door(self) -> bool:
        """It answers one of the agent's own questions, and is no part of the scenario."""
        return self.intent in ("answer", "keys")

    @property
    def was_suppressed(self) -> bool:
        """Whether too little reached the agent to blame it for missing the line."""
        return self.suppressed_share >= 1 / 3


@dataclass(frozen=True, slots=True)
class BrokeOff:
    """Talked over for too long, the caller broke off a line and began it again."""

    at_ms: float
    again_ms: float
    type: Literal["broke-off"] = "broke-off"


@dataclass(frozen=True, slots=True)
class Cleared:
    """The agent had the playback buffer emptied."""

    at_ms: float
    dropped_ms: float
    dropped_audible: bool
    outline_db: tuple[int, ...] = field(default=(), compare=False)
    """The level of each 20 ms at the start of what was dropped, by which it is known if it comes back."""
    type: Literal["cleared"] = "cleared"


@dataclass(frozen=True, slots=True)
class MarkReturned:
    at_ms: float
    name: str
    type: Literal["mark"] = "mark"


@dataclass(frozen=True, slots=True)
class RanDry:
    """The playback buffer was empty for a moment between two pieces of audio."""

    start_ms: float
    end_ms: float
    type: Literal["ran-dry"] = "ran-dry"


@dataclass(frozen=True, slots=True)
class RanLate:
    """Our own worker missed a frame's deadline."""

    at_ms: float
    lateness_ms: float
    type: Literal["ran-late"] = "ran-late"


@dataclass(frozen=True, slots=True)
class Violation:
    """The agent sent something that its protocol does not allow."""

    at_ms: float
    detail: str
    type: Literal["violation"] = "violation"


@dataclass(frozen=True, slots=True)
class StepMissed:
    """The agent never gave the caller the moment that a step waits for."""

    at_ms: float
    step: int
    type: Literal["step-missed"] = "step-missed"


@dataclass(frozen=True, slots=True)
class ScriptEnded:
    at_ms: float
    type: Literal["script-ended"] = "script-ended"


@dataclass(frozen=True, slots=True)
class AtDoor:
    """From here the agent asks its own questions, and nothing is judged."""

    at_ms: float
    type: Literal["at-door"] = "at-door"


@dataclass(frozen=True, slots=True)
class Heard:
    """A turn of the agent's at the door, as the caller made it out, and the caller's move."""

    start_ms: float
    end_ms: float
    text: str
    move: MoveKind
    question: str = ""
    why: str = ""
    """In giving up: a question that had no answer, and the cause with its fix."""
    type: Literal["heard"] = "heard"


@dataclass(frozen=True, slots=True)
class GotIn:
    at_ms: float
    goes_on: bool = False
    """The scenario goes on from where a question broke into it. Otherwise it starts here."""
    type: Literal["got-in"] = "got-in"


@dataclass(frozen=True, slots=True)
class Signalled:
    """A control message of the protocol, kept so that a verdict can say which step went wrong."""

    at_ms: float
    by: Literal["caller", "agent"]
    name: str
    fields: dict[str, str] = field(default_factory=dict)
    type: Literal["signalled"] = "signalled"


STRAY = "stray message"
"""The name of a `Signalled` for a message that the carrier would ignore. Its `detail` says which."""

EndedBy = Literal["caller", "agent", "time-limit", "worker"]


@dataclass(frozen=True, slots=True)
class HungUp:
    at_ms: float
    by: EndedBy
    detail: str = ""
    unplayed_ms: float = 0
    """How much audible audio the agent had sent that was never played."""
    type: Literal["hung-up"] = "hung-up"


Event = (
    Said
    | BrokeOff
    | Cleared
    | MarkReturned
    | RanDry
    | RanLate
    | Violation
    | Signalled
    | StepMissed
    | ScriptEnded
    | HungUp
    | AtDoor
    | Heard
    | GotIn
)


@dataclass(frozen=True, eq=False)
class Recording:
    rate_hz: int
    caller: Samples
    """What was sent to the agent, with room, noise and echo."""
    agent: Samples
    """What was played to the caller, which is not what was received."""
    events: tuple[Event, ...]
    lateness_ms: float = 0.0
    """The most that the worker was late with any frame."""
    residual_echo_loss_db: float | None = None
    """How far below the agent's audio its echo was measured to be, after echo control."""
    trace: tuple[TraceEvent, ...] = ()
    """The agent's own account, in order of time, each event with `at_ms` on this recording's clock."""
    set_aside: str | None = None
    """What the agent reported that is not in `trace`, and why."""

    @property
    def duration_ms(self) -> float:
        return len(self.agent) * 1000 / self.rate_hz
