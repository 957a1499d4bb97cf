"""What is stored of a timeline with its scoring, and drawn on the call's page."""

from dataclasses import dataclass
from enum import StrEnum

from scenarios.record.turns import DoorTurn
from scenarios.timeline.rules import Rule


class Part(StrEnum):
    GREETING = "greeting"
    REPLY = "reply"
    FILLER = "filler"
    IDLE_PROMPT = "idle-prompt"
    REST = "rest"
    """Of an utterance that was cut."""
    REPEAT = "repeat"


class Ended(StrEnum):
    COMPLETE = "complete"
    CUT = "cut"
    RESUMED = "paused-and-resumed"
    DUCKED = "ducked"
    STALLED = "stalled"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Utterance:
    start_ms: float
    end_ms: float
    part: Part
    part_rule: Rule
    ended: Ended
    ended_rule: Rule | None = None
    words: str | None = None
    """From the trace, or recognised because they decided something."""
    may_be_idle: bool = False
    """It came both when a reply was due and when the idle timer ran out."""

    @property
    def length_ms(self) -> float:
        return self.end_ms - self.start_ms


@dataclass(frozen=True, slots=True)
class CallerTurn:
    start_ms: float
    end_ms: float
    text: str
    intent: str
    step: int
    stopped: int | None = None
    answered_by: int | None = None
    """Each is an index into the utterances."""


@dataclass(frozen=True, slots=True)
class RouteShows:
    """What this call's route can show of the agent."""

    clears: bool = False
    paced: bool = False
    """The agent's audio comes in real time, so it can stop with no message."""
    trace: bool = False
    holes: tuple[tuple[float, float], ...] = ()
    """Where its packets were lost or late."""
    scripted: bool = True
    """False for a recording of a real call, where nobody knows what the caller said or meant."""
    caller_dead: tuple[tuple[float, float], ...] = ()
    """Where a recording would not have shown the caller speaking."""
    caller_noises: tuple[tuple[float, float], ...] = ()
    """Where something was loud on a recording's caller channel, such as a key or a cough."""
    echo_delay_ms: float | None = None
    """Of the agent's echo, if it was found on a recording's other channel."""
    rtp: bool = False
    own_platform: bool = False
    """The dialogue is our own MRCPv2 platform's, and the agent only its speech server."""
    takes_trace: bool = False
    set_aside: str | None = None
    """What the agent reported that could not be used, and why."""


@dataclass(frozen=True, slots=True)
class Account:
    turns: tuple[CallerTurn, ...]
    utterances: tuple[Utterance, ...]
    other_sounds: tuple[tuple[float, float], ...] = ()
    """Typing, music and tones."""
    background_dbfs: float | None = None
    route: RouteShows = RouteShows()
    door: tuple[DoorTurn, ...] = ()
