"""The platform's use of the recogniser, with its grammars and results: one RECOGNIZE is open at all times."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml import ElementTree

from orchestrator.plan.protocols.mrcp import MrcpOptions
from scenarios.language.words import words_of
from scenarios.record.trace import Signal, Transcript
from scenarios.script.model import Script
from workers.protocols.mrcp.messages import RECOGNIZER, Channels, Message, MessageError

# The grammars that a call's script needs, in SRGS.

KEYS = tuple("0123456789*#")


def srgs(phrases: Iterable[str | tuple[str, ...]], language: str, mode: str = "voice") -> bytes:
    """Matches any one of the phrases. One that has parts matches only whole."""
    attributes = {"xmlns": "http://www.w3.org/2001/06/grammar", "xml:lang": language}
    grammar = Element("grammar", attributes, version="1.0", mode=mode, root="input")
    choice = SubElement(SubElement(grammar, "rule", id="input"), "one-of")
    in_parts = ((phrase,) if isinstance(phrase, str) else phrase for phrase in phrases)
    for parts in dict.fromkeys(tuple(" ".join(words_of(part)) for part in each) for each in in_parts):
        item = SubElement(choice, "item")
        for part in parts:
            (SubElement(item, "item") if len(parts) > 1 else item).text = part
    document: bytes = tostring(grammar, "utf-8", xml_declaration=True)
    return document


def turns_of(script: Script) -> list[str | tuple[str, ...]]:
    """All that the caller may say."""
    return [
        script.ask_for_long_answer,
        *(say for step in script.steps if (say := getattr(step, "say", None))),
    ]


def presses_keys(script: Script) -> bool:
    return any(getattr(step, "press", None) for step in script.steps)


# The words in a recogniser's result.


def words_in(result: bytes) -> str:
    """What the best interpretation heard, or failing that what it meant. Raises MessageError."""
    try:
        root = ElementTree.fromstring(result.strip(b" \t\r\n\0"))
    except (ParseError, ValueError, LookupError) as error:  # also entities, and unknown encodings
        raise MessageError(f"a result that cannot be read as XML ({str(error)[:80]})") from error
    # Servers differ over the namespace. Interpretations come best first.
    if root.tag.rpartition("}")[2] != "result":
        raise MessageError(f"a result whose root is {root.tag[:60]!r}, and NLSML's is 'result'")
    best = root.find("{*}interpretation")
    if best is None or any(best.find(f".//{{*}}{name}") is not None for name in ("nomatch", "noinput")):
        return ""
    parts = (part for name in ("input", "instance") for part in best.findall(f"{{*}}{name}"))
    texts = (" ".join(" ".join(part.itertext()).split()) for part in parts)
    return next(filter(None, texts), "")


# The platform's use of the recogniser: one RECOGNIZE is open at all times.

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
