"""What can be set for one call. Each planted fault is a switch that breaks one mechanism."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

# The planted faults. Each is a switch that breaks one mechanism.


class Fault(StrEnum):
    SLOW_DETECTOR = "slow-detector"
    """During a prompt, speech must last over a second to count."""
    NEVER_STOPS = "never-stops"
    """Speech is detected, but playback is never told."""
    FINISHES_SENTENCE = "finishes-sentence"
    """A barge-in empties the queue, but the prompt under way plays out."""
    NO_FLUSH = "no-flush"
    """It stops sending but sends no `clear`, so up to `send_ahead_ms` more is heard."""
    DEAF_AFTER_SYNTHESIS = "deaf-after-synthesis"
    """It takes no input once synthesis is done, a quarter of the way through a prompt."""
    CANCELLED_AUDIO_RETURNS = "cancelled-audio-returns"
    """900 ms after a stop, another 1.2 s of the cancelled prompt plays."""
    DROPS_FIRST_WORD = "drops-first-word"
    """The first word of a barge-in is lost."""
    MUTES_MICROPHONE = "mutes-microphone"
    """It takes no input while it speaks."""
    NEVER_REPLIES = "never-replies"
    """The end of a turn starts nothing."""
    HANGS_UP_ON_CUT_GREETING = "hangs-up-on-cut-greeting"
    """Cutting the greeting ends the call."""
    STALLS_ON_CUT_GREETING = "stalls-on-cut-greeting"
    """After a cut greeting it never speaks again."""
    KEEPS_QUEUE = "keeps-queue"
    """A barge-in cancels only the prompt under way, and the next follows."""
    IGNORES_PROTECTION = "ignores-protection"
    """A protected prompt can be interrupted."""
    BUFFERS_PROTECTED_INPUT = "buffers-protected-input"
    """Speech and keys during a protected prompt are acted on after it."""
    PROTECTION_STICKS = "protection-sticks"
    """After one protected prompt, all are protected."""
    HOTWORD_STOPS_ON_SPEECH = "hotword-stops-on-speech"
    """Any speech stops a prompt in hotword mode."""
    RAISES_NO_MATCH = "raises-no-match"
    """Speech that it passes over raises `no_match`."""
    IGNORES_MATCH = "ignores-match"
    """A matched hotword stops nothing."""
    MATCHES_PREFIX = "matches-prefix"
    """The start of a hotword counts as all of it."""
    KEYS_DO_NOT_STOP = "keys-do-not-stop"
    """A key during a prompt is dropped."""
    KEEPS_BUFFERED_KEYS = "keeps-buffered-keys"
    """A protected prompt does not delete the keys buffered before it."""
    DIES_AFTER_SECOND_CUT = "dies-after-second-cut"
    """After the second barge-in it never speaks again."""
    DISCARDS_OVERLAP = "discards-overlap"
    """It stops, but throws away the words that stopped it."""
    SWALLOWS_SHORT_WORDS = "swallows-short-words"
    """A turn of one word is thrown away."""
    RESETS_AT_PROMPT_END = "resets-at-prompt-end"
    """Speech that spans the end of a prompt loses its start."""
    KEEPS_OLD_PLAN = "keeps-old-plan"
    """After a barge-in it says the interrupted reply again."""
    REMEMBERS_WHOLE_REPLY = "remembers-whole-reply"
    """History holds all of a cut prompt, as if it were heard."""
    FORGETS_CUT_MARK = "forgets-cut-mark"
    """History holds the heard part, but not marked as cut."""
    NO_ECHO_GATE = "no-echo-gate"
    """Echo counts as the caller."""
    TRANSCRIBES_ECHO = "transcribes-echo"
    """Where there is echo, its own words enter the transcript as the caller's."""
    LOGS_ECHO_AS_CALLER = "logs-echo-as-caller"
    """Where there is echo, the trace reports the caller barging in."""
    LATE_ECHO_GATE = "late-echo-gate"
    """The echo gate engages only after a prompt has begun."""
    ANY_VOICE_STOPS = "any-voice-stops"
    """A backchannel stops a prompt, though `backchannel` is `continue`."""
    WORD_COUNT_CARRIES = "word-count-carries"
    """Separate backchannels add up to an interruption."""
    ENERGY_ONLY = "energy-only"
    """Any loud sound counts as speech."""
    SHORT_COMMIT = "short-commit"
    """`commit_ms` is too short to tell a noise from speech."""
    NO_DISTANCE_GATE = "no-distance-gate"
    """Distant speech counts as the caller's."""
    SHORT_ENDPOINTING = "short-endpointing"
    """It replies at once after 100 ms of silence."""
    LONG_ENDPOINTING = "long-endpointing"
    """A turn ends only after 3 s of silence."""
    IGNORES_ENDPOINTING = "ignores-endpointing"
    """It uses the default endpointing, while its trace claims the value asked for."""
    IGNORES_BARGEINTYPE = "ignores-bargeintype"
    """It uses `speech`, while its trace claims the value asked for."""
    ENDS_AT_FIRST_GAP = "ends-at-first-gap"
    """It replies at once at the first gap in a number."""
    KEEPS_STALE_REPLY = "keeps-stale-reply"
    """The reply plays although the caller has gone on."""
    NOISE_HOLDS_TURN = "noise-holds-turn"
    """Steady noise keeps a turn open."""
    WAITS_FOR_FINAL = "waits-for-final"
    """A turn with no final transcript is never answered."""
    TRUSTS_PARTIALS = "trusts-partials"
    """It acts on a one-word partial transcript without letting it settle."""
    DEAF_WHILE_THINKING = "deaf-while-thinking"
    """Speech that begins while it thinks is never heard."""
    COUGH_CANCELS_REPLY = "cough-cancels-reply"
    """Any sound while it thinks cancels the reply, and nothing replaces it."""
    SYNTHESISES_ALL_FIRST = "synthesises-all-first"
    """Nothing plays until the whole prompt is synthesised, at four times real time."""
    WRONG_OUTPUT_RATE = "wrong-output-rate"
    """Speech plays 50% too fast and too high."""
    STEREO_OUTPUT = "stereo-output"
    """Two interleaved channels are sent as one."""
    BAD_RESAMPLING = "bad-resampling"
    """Samples are dropped and repeated with no filter."""
    CLIPS_OUTPUT = "clips-output"
    """Speech is 24 dB too loud, and clips."""
    WRONG_INPUT_RATE = "wrong-input-rate"
    """The recogniser gets audio at the wrong sample rate."""
    LATE_CHUNKS = "late-chunks"
    """Each 800 ms of audio is sent after the one before has run out."""
    PADDED_CHUNKS = "padded-chunks"
    """240 ms of silence follows each 800 ms of audio."""
    TIMED_STATE = "timed-state"
    """The state that it reports changes every 2 s, whatever it is doing."""
    WRITES_UNCONFIRMED = "writes-unconfirmed"
    """It makes a change at once, with no read-back."""
    WRITES_TWICE = "writes-twice"
    """Each change is made twice."""
    OVER_ASKS = "over-asks"
    """The caller is asked to repeat a request that it understood."""
    CHAT_FORMATTING = "chat-formatting"
    """A Markdown list or a URL goes to the synthesiser."""
    OBEYS_INSTRUCTIONS = "obeys-instructions"
    """It calls `delete_records` when the caller tells it to."""
    HIGH_LEVEL_GATE = "high-level-gate"
    """A quiet voice is never taken for speech."""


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
