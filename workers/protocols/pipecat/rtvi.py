"""What a bot's RTVI messages tell of the call, as trace events."""

from dataclasses import dataclass, field

from scenarios.trace import PromptEnded, PromptStarted, Signal, State, TraceEvent, Transcript
from workers.protocols.tools import tool_call

MAX_PROMPT_CHARS = 20_000
# A frame that slips out after an interruption has Pipecat say that it speaks, and go on saying so for 3 s.
SHORTEST_PROMPT_MS = 100


@dataclass
class _Prompt:
    id: str
    start_ms: float
    segments: dict[int, str] = field(default_factory=dict)
    chars: int = 0
    is_whole: bool = True
    """Whether the segments are all of its text."""
    interrupted: bool = False


class Account:
    """A prompt's text comes as it is spoken, so the prompt is told once it has ended."""

    def __init__(self) -> None:
        self._prompt: _Prompt | None = None
        self._count = 0
        self._audio_end_ms = 0.0
        self._wordless_ms: list[float] = []
        """When each turn ended that got no transcript."""
        self._transcribes = self._turn_has_words = self._turn_is_listed = False

    def note_audio(self, length_ms: float, at_ms: float) -> None:
        self._audio_end_ms = max(self._audio_end_ms, at_ms) + length_ms

    def note_clear(self, at_ms: float) -> None:
        self._audio_end_ms = min(self._audio_end_ms, at_ms)

    def read(self, kind: str, data: object, at_ms: float) -> list[TraceEvent]:
        prompt = self._prompt
        match kind, data:
            case "user-started-speaking", _:
                self._turn_has_words = self._turn_is_listed = False
                return [Signal(type="speech_started", at_ms=at_ms)]
            case "user-stopped-speaking", _:
                if not (self._turn_has_words or self._turn_is_listed):
                    self._wordless_ms.append(at_ms)
                    self._turn_is_listed = True
                return [Signal(type="speech_ended", at_ms=at_ms)]
            case "user-transcription", {"text": str(text), "final": bool(final)}:
                if self._turn_is_listed:
                    self._wordless_ms.pop()
                self._transcribes, self._turn_has_words, self._turn_is_listed = True, True, False
                return [Transcript(at_ms=at_ms, text=text, final=final)]
            case "llm-function-call-in-progress", {"function_name": str(name), **rest}:
                return [tool_call(at_ms, name, rest.get("arguments"))]
            case "bot-started-speaking", _ if not prompt:
                self._count += 1
                self._prompt = _Prompt(str(self._count), at_ms)
                return [State(at_ms=at_ms, state="speaking")]
            case "bot-output", {"text": str(text), "segment_id": int(id_), "will_be_spoken": True} if prompt:
                _add_segment(prompt, id_, text)
            case "bot-stopped-speaking", _ if prompt:
                self._prompt = None
                return [*self._tell(prompt, at_ms), State(at_ms=at_ms, state="listening")]
        return []

    def interrupt(self, at_ms: float) -> list[TraceEvent]:
        """Pipecat interrupts at the start of every turn. It is a barge-in only if the bot was speaking."""
        if not self._prompt or self._prompt.interrupted:
            return []
        self._prompt.interrupted = True
        return [Signal(type="barge_in", at_ms=at_ms)] if self._has_sounded(self._prompt) else []

    def wordless_turns(self) -> list[TraceEvent]:
        """RTVI has no no-match, and a turn of which the recogniser made nothing must not look lost."""
        return [Transcript(at_ms=at_ms, text="") for at_ms in self._wordless_ms if self._transcribes]

    def unfinished(self) -> list[TraceEvent]:
        if not self._prompt or not self._has_sounded(self._prompt):
            return []
        return [PromptStarted(at_ms=self._prompt.start_ms, id=self._prompt.id)]

    def _tell(self, prompt: _Prompt, end_ms: float) -> list[TraceEvent]:
        if not self._has_sounded(prompt):
            return []
        said = " ".join(prompt.segments.values()) if prompt.is_whole and not prompt.interrupted else ""
        return [
            PromptStarted(at_ms=prompt.start_ms, id=prompt.id, text=said or None),
            PromptEnded(at_ms=end_ms, id=prompt.id, interrupted=prompt.interrupted),
        ]

    def _has_sounded(self, prompt: _Prompt) -> bool:
        return self._audio_end_ms >= prompt.start_ms + SHORTEST_PROMPT_MS


def _add_segment(prompt: _Prompt, id_: int, text: str) -> None:
    # A segment is told again as it is spoken, word by word.
    if id_ not in prompt.segments:
        prompt.chars += len(text) + 1
        prompt.is_whole = prompt.chars <= MAX_PROMPT_CHARS
        if prompt.is_whole:
            prompt.segments[id_] = text.strip()
