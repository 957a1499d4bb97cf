"""The prompt queue, by VoiceXML's rules, and the history of what has been said."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from reference_agent.audio import FRAME_MS, Clip
from reference_agent.playback import Playback
from reference_agent.receptionist.dialogue import Prompt
from reference_agent.settings import CallSettings, Fault
from reference_agent.trace import State, Trace

# What has been said so far: the caller's turns, and as much of each prompt as the caller heard.

_MAX_MESSAGES = 40


class History:
    def __init__(self, settings: CallSettings, trace: Trace) -> None:
        self._settings = settings
        self._trace = trace
        self._messages: deque[dict[str, object]] = deque(maxlen=_MAX_MESSAGES)

    def caller_said(self, text: str) -> None:
        self._add("user", text)

    def agent_said(self, text: str) -> None:
        self._add("assistant", text)

    def agent_was_cut(self, text: str, *, heard_share: float) -> None:
        faults = self._settings.faults
        heard = words_heard(text, heard_share)
        if Fault.REMEMBERS_WHOLE_REPLY in faults:
            self._add("assistant", text)
        elif Fault.FORGETS_CUT_MARK in faults:
            self._add("assistant", heard)
        elif heard and self._settings.cut_turn == "keep-heard":
            self._add("assistant", heard, interrupted=True)
        else:
            self._report()

    def _add(self, role: str, text: str, *, interrupted: bool = False) -> None:
        self._messages.append({"role": role, "text": text, "interrupted": interrupted})
        self._report()

    def _report(self) -> None:
        self._trace.add("history", messages=list(self._messages))


def words_heard(text: str, share: float) -> str:
    """The whole words in the first `share` of a prompt, taking its letters to be evenly paced."""
    spaced = f"{text} "
    return spaced[: int(len(spaced) * share)].rpartition(" ")[0]


# The prompt queue, by VoiceXML's rules: each prompt has its own `bargein`, and a barge-in ends them all.

_SURVIVOR_WAIT_MS = 900


class PromptQueue:
    """A prompt starts and ends when the caller hears it do so, not when its audio is sent."""

    def __init__(
        self,
        clips: Mapping[str, Clip],
        playback: Playback,
        history: History,
        settings: CallSettings,
        trace: Trace,
    ) -> None:
        self.protected = False
        """Whether the latest prompt may not be interrupted. It holds through the pause after it."""
        self._clips = clips
        self._playback = playback
        self._history = history
        self._settings = settings
        self._trace = trace
        self._waiting: deque[Prompt] = deque()
        self._current: Prompt | None = None
        self._announced = False
        self._count = 0
        self._idle_since_ms = 0

    @property
    def active(self) -> bool:
        """From the first prompt of a reply to the end of its last, pauses included."""
        return bool(self._current or self._waiting)

    @property
    def asking(self) -> bool:
        return self._current is not None and self._current.text.endswith("?")

    @property
    def heard_share(self) -> float:
        if not self._current:
            return 0
        return min(self._playback.heard_ms / (len(self._clips[self._current.text].samples) * FRAME_MS), 1)

    @property
    def said_so_far(self) -> str:
        return words_heard(self._current.text, self.heard_share) if self._current else ""

    def add(self, prompts: list[Prompt]) -> None:
        self._waiting.extend(prompts)
        self.advance()

    def advance(self) -> None:
        if self._current and self._playback.started:
            self._announce(self._current)
            if not self._playback.busy:
                self._end(self._current, interrupted=False)
        idle_ms = self._trace.now_ms - self._idle_since_ms
        if not self._current and self._waiting and idle_ms >= self._waiting[0].wait_ms:
            self._start(self._waiting.popleft())

    def cancel(self) -> None:
        """Stop the prompt and drop all behind it, protected ones too."""
        faults = self._settings.faults
        if Fault.KEEPS_QUEUE in faults and self._waiting:
            self._waiting[0] = replace(self._waiting[0], wait_ms=_SURVIVOR_WAIT_MS)
        else:
            self._waiting.clear()
        if self._current and Fault.FINISHES_SENTENCE not in faults:
            self._announce(self._current)
            self._end(self._current, interrupted=True)
            self._playback.stop()

    def _start(self, prompt: Prompt) -> None:
        faults = self._settings.faults
        stuck = self.protected and Fault.PROTECTION_STICKS in faults
        self.protected = stuck or not (prompt.bargein or Fault.IGNORES_PROTECTION in faults)
        self._current, self._announced = prompt, False
        self._count += 1
        self._playback.play(self._clips[prompt.text])

    def _announce(self, prompt: Prompt) -> None:
        if not self._announced:
            self._announced = True
            at_ms = self._trace.now_ms - self._playback.heard_ms
            bargein = prompt.bargein and self._settings.bargein
            self._trace.add(
                "prompt_started", at_ms=at_ms, id=str(self._count), text=prompt.text, bargein=bargein
            )
            self._trace.state(State.SPEAKING, at_ms=at_ms)

    def _end(self, prompt: Prompt, *, interrupted: bool) -> None:
        # The caller hears on until the order to stop has reached the carrier.
        at_ms = self._trace.now_ms + (self._playback.lag_ms if interrupted else 0)
        self._trace.add("prompt_ended", at_ms=at_ms, id=str(self._count), interrupted=interrupted)
        if interrupted:
            self._history.agent_was_cut(prompt.text, heard_share=self.heard_share)
        else:
            self._history.agent_said(prompt.text)
        if not self._waiting:
            self._trace.state(State.LISTENING, at_ms=at_ms)
        self._current = None
        self._idle_since_ms = self._trace.now_ms
