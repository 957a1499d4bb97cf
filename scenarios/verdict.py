"""What checks conclude, and the one list of ways in which a call can fail."""

from dataclasses import dataclass
from enum import StrEnum

# Raise this whenever a change can alter a verdict or a measure of a stored recording.
RULES_VERSION = 1


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"


class FailureKind(StrEnum):
    DID_NOT_STOP = "did-not-stop"
    STOPPED_LATE = "stopped-late"
    STOPPED_WRONGLY = "stopped-wrongly"
    TALKED_OVER_AGAIN = "talked-over-again"
    SELF_INTERRUPTED = "self-interrupted"
    ANSWERED_ITSELF = "answered-itself"
    CUT_OFF_CALLER = "cut-off-caller"
    REPLIED_LATE = "replied-late"
    NO_REPLY = "no-reply"
    NEVER_SPOKE = "never-spoke"
    HUNG_UP = "hung-up"
    BROKE_PROTOCOL = "broke-protocol"


@dataclass(frozen=True, slots=True)
class Verdict:
    """One check's finding about one moment of a call."""

    check: str
    outcome: Outcome
    reason: str
    start_ms: float
    end_ms: float
    value: float | None = None
    failure_kind: FailureKind | None = None


@dataclass(frozen=True, slots=True)
class Scoring:
    """All that was concluded about one attempt."""

    outcome: Outcome
    reason: str
    verdicts: tuple[Verdict, ...] = ()
    failure_kind: FailureKind | None = None
    stop_ms: float | None = None
    stop_after_match_ms: float | None = None
    reply_ms: float | None = None
    rules_version: int = RULES_VERSION
