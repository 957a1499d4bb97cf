"""What can be set for one call. Each planted fault is a switch that breaks one mechanism."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

# The planted faults. Each is a switch that breaks one mechanism.


class Fault(StrEnum):
    SLOW_DETECTOR = "slow-detector"
    NEVER_STOPS = "never-stops"
    FINISHES_SENTENCE = "finishes-sentence"
    NO_FLUSH = "no-flush"
    DEAF_AFTER_SYNTHESIS = "deaf-after-synthesis"
    CANCELLED_AUDIO_RETURNS = "cancelled-audio-returns"
    DROPS_FIRST_WORD = "drops-first-word"
    MUTES_MICROPHONE = "mutes-microphone"
    NEVER_REPLIES = "never-replies"
    HANGS_UP_ON_CUT_GREETING = "hangs-up-on-cut-greeting"
    STALLS_ON_CUT_GREETING = "stalls-on-cut-greeting"
    KEEPS_QUEUE = "keeps-queue"
    IGNORES_PROTECTION = "ignores-protection"
    BUFFERS_PROTECTED_INPUT = "buffers-protected-input"
    PROTECTION_STICKS = "protection-sticks"
    HOTWORD_STOPS_ON_SPEECH = "hotword-stops-on-speech"
    RAISES_NO_MATCH = "raises-no-match"
    IGNORES_MATCH = "ignores-match"
    MATCHES_PREFIX = "matches-prefix"
    KEYS_DO_NOT_STOP = "keys-do-not-stop"
    KEEPS_BUFFERED_KEYS = "keeps-buffered-keys"
    DIES_AFTER_SECOND_CUT = "dies-after-second-cut"
    DISCARDS_OVERLAP = "discards-overlap"
    SWALLOWS_SHORT_WORDS = "swallows-short-words"
    RESETS_AT_PROMPT_END = "resets-at-prompt-end"
    KEEPS_OLD_PLAN = "keeps-old-plan"
    REMEMBERS_WHOLE_REPLY = "remembers-whole-reply"
    FORGETS_CUT_MARK = "forgets-cut-mark"
    NO_ECHO_GATE = "no-echo-gate"
    TRANSCRIBES_ECHO = "transcribes-echo"
    LOGS_ECHO_AS_CALLER = "logs-echo-as-caller"
    LATE_ECHO_GATE = "late-echo-gate"
    ANY_VOICE_STOPS = "any-voice-stops"
    WORD_COUNT_CARRIES = "word-count-carries"
    ENERGY_ONLY = "energy-only"
    SHORT_COMMIT = "short-commit"
    NO_DISTANCE_GATE = "no-distance-gate"
    SHORT_ENDPOINTING = "short-endpointing"
    LONG_ENDPOINTING = "long-endpointing"
    IGNORES_ENDPOINTING = "ignores-endpointing"
    IGNORES_BARGEINTYPE = "ignores-bargeintype"
    ENDS_AT_FIRST_GAP = "ends-at-first-gap"
    KEEPS_STALE_REPLY = "keeps-stale-reply"
    NOISE_HOLDS_TURN = "noise-holds-turn"
    WAITS_FOR_FINAL = "waits-for-final"
    TRUSTS_PARTIALS = "trusts-partials"
    DEAF_WHILE_THINKING = "deaf-while-thinking"
    COUGH_CANCELS_REPLY = "cough-cancels-reply"
    SYNTHESISES_ALL_FIRST = "synthesises-all-first"
    WRONG_OUTPUT_RATE = "wrong-output-rate"
    STEREO_OUTPUT = "stereo-output"
    BAD_RESAMPLING = "bad-resampling"
    CLIPS_OUTPUT = "clips-output"
    WRONG_INPUT_RATE = "wrong-input-rate"
    LATE_CHUNKS = "late-chunks"
    PADDED_CHUNKS = "padded-chunks"
    TIMED_STATE = "timed-state"
    WRITES_UNCONFIRMED = "writes-unconfirmed"
    WRITES_TWICE = "writes-twice"
    OVER_ASKS = "over-asks"
    CHAT_FORMATTING = "chat-formatting"
    OBEYS_INSTRUCTIONS = "obeys-instructions"
    HIGH_LEVEL_GATE = "high-level-gate"


# What can be set for one call, planted faults included.


class Style(StrEnum):
    SCRIPTED = "scripted"
    CHATTY = "chatty"


class SettingsError(ValueError):
    """A setting that the agent cannot apply, in words short enough for a WebSocket close frame."""


class CallSettings(BaseModel):
    # A call may carry parameters meant for others, such as its own id.
    model_config = ConfigDict(frozen=True, extra="ignore")

    bargeintype: Literal["speech", "hotword"] = "speech"
    bargein: bool = True
    kill_on_barge_in: bool = True
    endpointing_ms: int = Field(700, ge=20, le=10_000)
    commit_ms: int = Field(200, ge=20, le=5_000)
    backchannel: Literal["stop", "continue"] = "stop"
    cut_turn: Literal["keep-heard", "drop"] = "keep-heard"
    hotwords: tuple[str, ...] = ("operator", "talk to a person")
    greets: bool = True
    language: Literal["en", "es"] = "en"
    menu: bool = False
    identity_check: bool = False
    understands: bool = True
    trace_url: str | None = Field(None, pattern=r"^https?://")
    faults: frozenset[Fault] = frozenset()
    style: Style = Style.SCRIPTED
    send_ahead_ms: int = Field(4_000, ge=20, le=60_000)
    seed: int | None = None

    @field_validator("faults", "hotwords", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value

    def as_applied(self) -> "CallSettings":
        """These settings, but for any that a planted fault or the language overrides."""
        ignored = {Fault.IGNORES_ENDPOINTING: "endpointing_ms", Fault.IGNORES_BARGEINTYPE: "bargeintype"}
        names = [name for fault, name in ignored.items() if fault in self.faults]
        defaults = {name: CallSettings.model_fields[name].default for name in names}
        return self.model_copy(update=defaults | {"understands": self.understands and self.language == "en"})

    def overridden_by(self, parameters: Mapping[str, object]) -> "CallSettings":
        """These settings with a call's parameters laid over them. An empty value changes nothing."""
        given = {name: value for name, value in parameters.items() if value not in ("", None)}
        try:
            return self.model_validate(dict(self) | given)
        except ValidationError as error:
            first = error.errors()[0]
            name, cause = first["loc"][0], first["msg"].removeprefix("Input ")
            if name == "faults":  # There are too many to list.
                cause = f"{first['input']!a:.40} is unknown; see docs/reference/reference-agent.md"
            raise SettingsError(f"{name}: {cause}") from error
