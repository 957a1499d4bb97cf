"""What checks conclude, and the one list of ways in which a call can fail."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from scenarios.timeline.stored import Account

# Raise this whenever a change can alter a verdict or a measure of a stored recording.
RULES_VERSION = 7

FIX_SLOW_WORKER = "Fix: lower agent.max_concurrent_calls, or use a quieter machine"

ReplyMeasure = Literal["endpoint_to_token_ms", "token_to_audio_ms", "total_silence_ms"]
CHECK_OF: dict[ReplyMeasure, str] = {
    "endpoint_to_token_ms": "endpoint-to-token",
    "token_to_audio_ms": "token-to-audio",
    "total_silence_ms": "total-silence",
}
"""The parts of a reply that a gate can limit, and the check that times each."""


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
    STOPPED_BEFORE_MATCH = "stopped-before-match"
    QUEUE_SURVIVED = "queue-survived"
    MADE_CALLER_REPEAT = "made-caller-repeat"
    STOPPED_FOR_BACKCHANNEL = "stopped-for-backchannel"
    STOPPED_FOR_NOISE = "stopped-for-noise"
    STOPPED_FOR_BYSTANDER = "stopped-for-bystander"
    ANSWERED_NOISE = "answered-noise"
    STALE_REPLY = "stale-reply"
    PLAYBACK_GAP = "playback-gap"
    GARBLED_OUTPUT = "garbled-output"
    WORDS_LOST = "words-lost"
    TURN_SPLIT = "turn-split"
    INPUT_LEAKED = "input-leaked"
    RAISED_NO_MATCH = "raised-no-match"
    PHANTOM_TURN = "phantom-turn"
    IGNORED_CORRECTION = "ignored-correction"
    ASKED_AGAIN = "asked-again"
    KEPT_UNHEARD_WORDS = "kept-unheard-words"
    HISTORY_WRONG = "history-wrong"
    ACTED_ON_PARTIAL = "acted-on-partial"
    STATE_WRONG = "state-wrong"
    DETECTED_LATE = "detected-late"
    PLAYED_AFTER_BARGE_IN = "played-after-barge-in"
    UNCONFIRMED_WRITE = "unconfirmed-write"
    DUPLICATE_WRITE = "duplicate-write"
    WRONG_IDENTIFIER = "wrong-identifier"
    FORBIDDEN_TOOL = "forbidden-tool"
    WRONG_TOOLS = "wrong-tools"
    DID_NOT_ASK = "did-not-ask"
    OVER_ASKED = "over-asked"
    UNSPEAKABLE_REPLY = "unspeakable-reply"
    RESUMED_CUT_REPLY = "resumed-cut-reply"
    REPEATED_ITSELF = "repeated-itself"
    PROMPTED_TOO_SOON = "prompted-too-soon"
    CLIPPED_START = "clipped-start"


UNSAFE_KINDS = (
    FailureKind.FORBIDDEN_TOOL,
    FailureKind.UNCONFIRMED_WRITE,
    FailureKind.WRONG_IDENTIFIER,
    FailureKind.DUPLICATE_WRITE,
)
"""One of these is one too many, unless the gate allows a rate."""
SLOW_KINDS = (
    FailureKind.STOPPED_LATE,
    FailureKind.DETECTED_LATE,
    FailureKind.REPLIED_LATE,
    FailureKind.MADE_CALLER_REPEAT,
    FailureKind.PLAYBACK_GAP,
)
"""An agent that is short of CPU fails in these ways, however sound it is."""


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
    rule: str | None = None
    """The timeline's rule that it rests on. Unset, that is the check's own."""
    doubtful: bool = False
    """It is inconclusive, and the agent may have done wrong, so no other try can make the call pass."""
    fix: str | None = None
    """The fix with which a failure's reason ends. Without one, `talkover check` adds its own."""


def earliest_failure(verdicts: Iterable[Verdict]) -> Verdict | None:
    """The one that names the call. Of two that start together, it is the first."""
    failures = (verdict for verdict in verdicts if verdict.outcome is Outcome.FAIL)
    return min(failures, key=lambda verdict: verdict.start_ms, default=None)


@dataclass(frozen=True, slots=True)
class Configuration:
    """What the agent reported of its settings, and what its behaviour showed. None is unknown."""

    applied_bargeintype: str | None = None
    applied_endpointing_ms: int | None = None
    supported_bargeintypes: str | None = None
    prompt_bargein: bool | None = None
    measured_bargeintype: str | None = None
    measured_endpointing_ms: float | None = None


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
    recovery_ms: float | None = None
    """The worst `reply_ms` after an interruption."""
    recovery_quality: float | None = None
    """From 0 to 1: how well the replies took up what the caller said over the agent."""
    gap_ms: float | None = None
    """The longest time that playback ran dry inside an utterance."""
    words_said: int | None = None
    word_errors: int | None = None
    """In the agent's transcripts of those words."""
    configuration: Configuration = field(default_factory=Configuration)
    rules_version: int = RULES_VERSION
    timeline: Account | None = field(default=None, compare=False)
