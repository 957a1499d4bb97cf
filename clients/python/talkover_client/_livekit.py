"""From a LiveKit session's events to trace events."""

import json
from typing import Any

from livekit.agents import (
    AgentSession,
    AgentStateChangedEvent,
    ConversationItemAddedEvent,
    UserInputTranscribedEvent,
    UserStateChangedEvent,
)
from livekit.agents.voice import SpeechHandle
from livekit.agents.voice.events import ToolExecutionUpdatedEvent
from livekit.agents.voice.io import AudioOutput, PlaybackFinishedEvent

from talkover_client._trace import Trace, now_ms
from talkover_client._turns import Turns


class SessionListener:
    def __init__(self, trace: Trace, session: AgentSession[Any]) -> None:
        self._trace, self._turns, self._session = trace, Turns(trace), session
        self._output: AudioOutput | None = None
        self._speech: SpeechHandle | None = None
        self._is_playing = False
        self._paused_ms: float | None = None
        session.on("agent_state_changed", trace.guarded(self._on_agent_state))
        session.on("user_state_changed", trace.guarded(self._on_user_state))
        session.on("user_input_transcribed", trace.guarded(self._on_transcript))
        session.on("conversation_item_added", trace.guarded(self._on_item))
        session.on("tool_execution_updated", trace.guarded(self._on_tool))

    def _on_agent_state(self, event: AgentStateChangedEvent) -> None:
        state, unix_ms = event.new_state, now_ms()
        if state == "speaking":
            self._on_speaking(unix_ms)
        elif event.old_state == "speaking" and self._is_playing:
            # LiveKit pauses for the caller first, and only later resumes the prompt or gives it up.
            self._paused_ms = unix_ms
            self._turns.stops(unix_ms)
        if state != "initializing":
            self._turns.state("listening" if state == "idle" else state, unix_ms)

    def _on_speaking(self, unix_ms: float) -> None:
        # The output exists only once the session has started.
        if (output := self._session.output.audio) and output is not self._output:
            self._output = output
            output.on("playback_finished", self._trace.guarded(self._on_played))
        if output and not self._is_playing:
            self._is_playing, self._speech = True, self._session.current_speech
            self._turns.prompt_started(not self._speech or self._speech.allow_interruptions, unix_ms)
        self._paused_ms = None

    def _on_played(self, event: PlaybackFinishedEvent) -> None:
        if self._is_playing:
            self._is_playing = False
            if event.interrupted and self._paused_ms is None:
                self._turns.stops(now_ms())
            self._turns.prompt_ended(event.interrupted, self._paused_ms or now_ms())

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        self._turns.caller_speaks(event.new_state == "speaking", now_ms())

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        self._turns.transcript(event.transcript, event.is_final, now_ms())

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        item = event.item
        if item.type != "message":
            return
        if item.role == "assistant" and item.text_content and self._speech is self._session.current_speech:
            self._turns.prompt_text(item.text_content)
        # The agent's context is what its model is given. The session's history is only a log.
        messages = [
            {"role": each.role, "text": each.text_content, "interrupted": each.interrupted}
            for each in self._session.current_agent.chat_ctx.items
            if each.type == "message" and each.role in ("user", "assistant") and each.text_content
        ]
        self._trace.send("history", messages=messages)

    def _on_tool(self, event: ToolExecutionUpdatedEvent) -> None:
        if event.update.type == "tool_call_started":
            call = event.update.function_call
            self._trace.send("tool_call", name=call.name, arguments=_parsed(call.arguments))


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments
