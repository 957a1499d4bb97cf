"""From a Pipecat pipeline's frames to trace events."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.processors.aggregators.llm_response_universal import (
    AssistantTurnStoppedMessage,
    LLMAssistantAggregator,
    LLMUserAggregator,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.transports.base_output import BaseOutputTransport

from talkover_client._trace import Trace, now_ms
from talkover_client._turns import Turns

# A prompt is reported, with its true start, once this much has played. By then a strategy that mutes the
# caller has done so, and the scrap of audio that can follow an interruption is never taken for a prompt.
_SETTLED_S = 0.2


@dataclass
class _Prompt:
    start_ms: float
    played_s: float = 0
    interruptible: bool = True
    is_reported: bool = False
    is_cut: bool = False


class PipecatObserver(BaseObserver):  # type: ignore[misc]
    def __init__(self, trace: Trace, pipeline: FrameProcessor) -> None:
        super().__init__()
        self._trace, self._turns = trace, Turns(trace)
        self._see = trace.guarded(self._on_push)
        self._prompt: _Prompt | None = None
        self._texts: list[frames.AggregatedTextFrame] = []
        self._begun_contexts: set[str | None] = set()
        self._tools: set[str] = set()
        self._cut_messages: list[object] = []
        self._is_muted = False
        self._awaited = ""
        for each in _processors(pipeline):
            if isinstance(each, LLMUserAggregator):
                each.add_event_handler("on_user_turn_message_added", trace.guarded(self._send_history))
            elif isinstance(each, LLMAssistantAggregator):
                each.add_event_handler("on_assistant_turn_stopped", trace.guarded(self._on_assistant_turn))
        self._turns.state("listening", now_ms())

    async def on_push_frame(self, data: FramePushed) -> None:
        if data.first_push or _is_output(data.source) or _is_output(data.destination):
            self._see(data)

    def _on_push(self, data: FramePushed) -> None:
        # Observers are told through a queue, so on a busy machine the push was a while ago.
        unix_ms = now_ms() - (data.source.get_clock().get_time() - data.timestamp) / 1e6
        if data.first_push:
            self._on_made(data.frame, unix_ms, by_output=_is_output(data.source))
        if data.direction is FrameDirection.DOWNSTREAM:
            if _is_output(data.source):
                self._on_played(data.frame, unix_ms)
            elif _is_output(data.destination) and isinstance(data.frame, frames.InterruptionFrame):
                self._on_interruption(unix_ms)

    def _on_made(self, frame: frames.Frame, unix_ms: float, *, by_output: bool) -> None:
        """A broadcast frame is made twice, once for each direction."""
        match frame:
            case frames.InputAudioRawFrame():
                pass
            case frames.UserStartedSpeakingFrame():
                self._awaited = ""
                self._turns.caller_speaks(True, unix_ms)
                if not self._prompt:
                    self._turns.state("listening", unix_ms)
            case frames.UserStoppedSpeakingFrame() if not self._awaited:
                self._turns.caller_speaks(False, unix_ms)
                self._time("endpoint", unix_ms, then="first_token")
                if not self._prompt:
                    self._turns.state("thinking", unix_ms)
            case frames.LLMTextFrame() if self._awaited == "first_token":
                self._time("first_token", unix_ms, then="first_audio")
            case frames.TTSAudioRawFrame() if self._awaited == "first_audio" and not by_output:
                self._time("first_audio", unix_ms, then="next turn")
            case frames.TranscriptionFrame() | frames.InterimTranscriptionFrame():
                self._turns.transcript(frame.text, isinstance(frame, frames.TranscriptionFrame), unix_ms)
            case frames.UserMuteStartedFrame() | frames.UserMuteStoppedFrame():
                self._is_muted = isinstance(frame, frames.UserMuteStartedFrame)
            case frames.FunctionCallInProgressFrame() if frame.tool_call_id not in self._tools:
                self._tools.add(frame.tool_call_id)
                name, arguments = frame.function_name, frame.arguments
                self._trace.send("tool_call", name=name, arguments=arguments, unix_ms=unix_ms)
            case frames.FunctionCallResultFrame() | frames.FunctionCallCancelFrame():
                self._tools.discard(frame.tool_call_id)

    def _time(self, event: str, unix_ms: float, *, then: str) -> None:
        self._trace.send(event, unix_ms=unix_ms)
        self._awaited = then

    def _on_played(self, frame: frames.Frame, unix_ms: float) -> None:
        """The output transport passes frames on in step with its audio."""
        prompt = self._prompt
        match frame:
            case frames.BotStartedSpeakingFrame() if not prompt:
                self._prompt = _Prompt(unix_ms)
                self._turns.state("speaking", unix_ms)
            case frames.TTSAudioRawFrame() | frames.SpeechOutputAudioRawFrame() if prompt:
                prompt.played_s += frame.num_frames / frame.sample_rate
                prompt.interruptible = frame.interruptible
                if prompt.played_s >= _SETTLED_S:
                    self._report(prompt)
            case frames.TTSStartedFrame():
                self._begun_contexts.add(frame.context_id)
            case frames.TTSTextFrame():
                pass
            case frames.AggregatedTextFrame() if frame.will_be_spoken:
                self._texts.append(frame)
            case frames.BotStoppedSpeakingFrame() if prompt:
                if prompt.is_reported or self._texts:
                    self._report(prompt)
                    self._turns.prompt_ended(prompt.is_cut, unix_ms)
                self._prompt = None
                self._turns.state("thinking" if self._tools and not prompt.is_cut else "listening", unix_ms)

    def _report(self, prompt: _Prompt) -> None:
        if not prompt.is_reported:
            prompt.is_reported = True
            # A mute for a tool's sake may be lifted in the middle of the prompt.
            is_protected = not prompt.interruptible or (self._is_muted and not self._tools)
            self._turns.prompt_started(not is_protected, prompt.start_ms)
        # With word timestamps, a sentence can be announced while the prompt before it still plays.
        for text in [each for each in self._texts if each.context_id in self._begun_contexts]:
            self._texts.remove(text)
            self._turns.prompt_text(text.text)

    def _on_interruption(self, unix_ms: float) -> None:
        if (prompt := self._prompt) and prompt.interruptible and not prompt.is_cut:
            prompt.is_cut = True
            self._turns.stops(unix_ms)
            if self._texts:
                self._report(prompt)
        self._texts = [each for each in self._texts if not each.interruptible]

    def _on_assistant_turn(self, memory: LLMAssistantAggregator, turn: AssistantTurnStoppedMessage) -> None:
        if turn.interrupted and turn.content:
            own = [each for each in _spoken(memory) if each["role"] == "assistant"]
            self._cut_messages += own[-1:]
        self._send_history(memory)

    def _send_history(self, memory: LLMUserAggregator | LLMAssistantAggregator, *_: object) -> None:
        cut = set(map(id, self._cut_messages))
        messages = [
            {"role": m["role"], "text": _text(m), "interrupted": id(m) in cut} for m in _spoken(memory)
        ]
        self._trace.send("history", messages=messages)


def _is_output(processor: FrameProcessor) -> bool:
    return isinstance(processor, BaseOutputTransport)


def _processors(processor: FrameProcessor) -> Iterator[FrameProcessor]:
    yield processor
    for each in processor.processors:
        yield from _processors(each)


def _spoken(memory: LLMUserAggregator | LLMAssistantAggregator) -> list[dict[str, Any]]:
    """Instructions and tools' results stay with the agent."""
    messages: list[Any] = memory.context.get_messages()
    return [
        m for m in messages if isinstance(m, dict) and m.get("role") in ("user", "assistant") and _text(m)
    ]


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return (
        content if isinstance(content, str) else " ".join(part["text"] for part in content if "text" in part)
    )
