"""The platform's use of the recogniser: one RECOGNIZE is open at all times."""

from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.plan.protocols.mrcp import MrcpOptions
from scenarios.model import Script
from scenarios.trace import Signal, Transcript
from workers.protocols.mrcp.channels import RECOGNIZER, Channels
from workers.protocols.mrcp.grammars import KEYS, presses_keys, srgs, turns_of
from workers.protocols.mrcp.messages import Message
from workers.protocols.mrcp.nlsml import words_in

MATCHED, PARTLY_MATCHED, UNMATCHED = (0, 8), (13, 14), (1, 15)
# No input, a hotword that ran too long, speech too early, and cancelled: we only listen again.
_NOTHING = (2, 3, 7, 11)
NORMAL_CAUSES = (*MATCHED, *PARTLY_MATCHED, *UNMATCHED, *_NOTHING)
# Longer than the caller ever waits or speaks, so that no timer of ours ends a turn.
_PATIENCE_MS = 30_000


class Mode(Enum):
    NORMAL = auto()
    HOTWORD = auto()
    DISCARDING = auto()
    """Over a prompt whose `bargein` is false. The server is asked just as in NORMAL."""


@dataclass
class _Recognition:
    id: int
    mode: Mode
    timed: bool = False
    has_input: bool = False


class Listener:
    def __init__(self, channels: Channels, options: MrcpOptions, endpointing_ms: int | None) -> None:
        self._channels, self._options = channels, options
        self._open: _Recognition | None = None
        self._grammars: dict[bool, list[str]] = {False: [], True: []}
        """For normal mode, and for hotword."""
        tuning = {
            "Speech-Language": options.language,
            "Speech-Complete-Timeout": endpointing_ms,
            "Speech-Incomplete-Timeout": options.incomplete_timeout_ms or endpointing_ms,
            "Sensitivity-Level": None if options.sensitivity is None else f"{options.sensitivity:.2f}",
        }
        self._tuning = {name: str(value) for name, value in tuning.items() if value is not None}

    @property
    def is_open(self) -> bool:
        return self._open is not None and not self._channels.is_busy(RECOGNIZER)

    @property
    def mode(self) -> Mode | None:
        return self._open.mode if self._open else None

    @property
    def has_input(self) -> bool:
        """Whether the caller has begun a turn that is not yet over."""
        return self._open is not None and self._open.has_input

    def define_grammars(self, script: Script, *, hotword: bool) -> None:
        language, own, normal = self._options.language, self._options.grammar, self._grammars[False]
        if own and not own.startswith("<"):
            normal.append(own)
        else:
            normal.append(self._define("speech", own.encode() if own else srgs(turns_of(script), language)))
        if presses_keys(script):
            normal.append(self._define("keys", srgs(KEYS, language, "dtmf")))
        if not hotword:
            return
        if words := [text for text in script.hotwords if text not in KEYS]:
            self._grammars[True].append(self._define("hotwords", srgs(words, language)))
        if keys := [text for text in script.hotwords if text in KEYS]:
            self._grammars[True].append(self._define("hotkeys", srgs(keys, language, "dtmf")))

    def listen(self, mode: Mode, *, awaits_caller: bool) -> None:
        """Takes the next step toward listening in this mode."""
        channels, current = self._channels, self._open
        if channels.is_busy(RECOGNIZER):
            return
        if current is None:
            self._recognize(mode)
        elif current.mode is not mode:
            channels.send(RECOGNIZER, "STOP", {})
            self._open = None
        elif awaits_caller and mode is Mode.NORMAL and not (current.timed or current.has_input):
            channels.send(RECOGNIZER, "START-INPUT-TIMERS", {})
            current.timed = True

    def input_started(self, message: Message) -> bool:
        """False if it is about a recognition that we have stopped."""
        self._channels.trace(Signal(type="speech_started", at_ms=self._channels.now_ms))
        if not self._open or self._open.id != message.request_id:
            return False
        self._open.has_input = True
        return True

    def completed(self, message: Message) -> bool:
        """Whether the result is a turn of the caller's. Raises MessageError."""
        mode, cause, now_ms = None, message.cause, self._channels.now_ms
        if self._open and self._open.id == message.request_id:
            mode, self._open = self._open.mode, None
        if cause in _NOTHING:
            return False
        words = words_in(message.body) if message.body and cause not in UNMATCHED else ""
        self._channels.trace(Signal(type="speech_ended", at_ms=now_ms))
        if words:
            self._channels.trace(Transcript(at_ms=now_ms, text=words))
        elif cause not in MATCHED:
            self._channels.trace(Signal(type="no_match", at_ms=now_ms))
        return mode is Mode.NORMAL or (mode is Mode.HOTWORD and cause in MATCHED)

    def _define(self, name: str, grammar: bytes) -> str:
        headers = {"Content-Type": "application/srgs+xml", "Content-ID": f"<{name}@talkover>"}
        self._channels.send(RECOGNIZER, "DEFINE-GRAMMAR", headers, grammar)
        return f"session:{name}@talkover"

    def _recognize(self, mode: Mode) -> None:
        hotword = mode is Mode.HOTWORD
        headers = {
            "Cancel-If-Queue": "false",
            "Recognition-Mode": "hotword" if hotword else "normal",
            "Start-Input-Timers": "false",
            "No-Input-Timeout": str(_PATIENCE_MS),
            "Recognition-Timeout": str(_PATIENCE_MS),
            **self._tuning,
            "Content-Type": "text/uri-list",
        }
        # A control call may have no hotwords.
        uris = "\r\n".join(self._grammars[hotword] or self._grammars[False])
        self._open = _Recognition(self._channels.send(RECOGNIZER, "RECOGNIZE", headers, uris.encode()), mode)
