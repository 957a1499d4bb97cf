"""Turn-taking for one call. It has no I/O, no protocol and no clock: its time is the audio it has heard."""

from dataclasses import dataclass

import numpy as np

from reference_agent.audio import FRAME_SAMPLES, Samples
from reference_agent.barge_in import BargeIn
from reference_agent.detector import SETTLE_MS
from reference_agent.dialogue import Dialogue, Prompt
from reference_agent.ears import Ears, Heard
from reference_agent.echo_faults import EchoLeak
from reference_agent.faults import Fault
from reference_agent.history import History
from reference_agent.intents import PHRASES
from reference_agent.output_faults import FaultyPlayback
from reference_agent.playback import Output
from reference_agent.prompts import PromptQueue
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings
from reference_agent.trace import Event, State, Trace
from reference_agent.turn import Turn

_NUDGE_AFTER_MS = 6000
_FORGET_AFTER_MS = 400
"""Speech that did not become a turn is forgotten after this much silence, once it is decoded."""
_HOLD_MS, _LONGEST_HOLD_MS = 120, 400
"""A reply that is ready waits after a sound, which may yet prove to be the caller going on."""
_MAX_BUFFERED_KEYS = 32


@dataclass
class _Thought:
    """A reply in the making. Nothing is done or said until it is ready, so it can be dropped."""

    ready_ms: int
    held_until_ms: int = 0
    stale: bool = False


class Agent:
    """A protocol's session feeds it the caller's audio and keys, and sends on what it gives back."""

    def __init__(self, resources: Resources, settings: CallSettings, *, call_id: str) -> None:
        self.hung_up = False
        self._trace = trace = Trace(settings)
        self._settings = settings = settings.as_applied()
        self._faults = settings.faults
        self._dialogue = Dialogue(
            settings.style, seed=call_id if settings.seed is None else str(settings.seed), faults=self._faults
        )
        self._ears = Ears(resources, settings, PHRASES)
        self._turn = Turn(self._ears, settings, trace)
        self._history = History(settings, trace)
        self._playback = FaultyPlayback(settings)
        self._prompts = PromptQueue(resources.clips, self._playback, self._history, settings, trace)
        self._barge_in = BargeIn(self._prompts, settings, trace)
        self._echo_leak = EchoLeak(self._history, settings, trace)

        self._partial_frame: Samples = np.zeros(0, np.int16)
        self._unanswered: list[str] = []
        self._buffered_keys: list[str] = []
        self._thought: _Thought | None = None
        self._last_reply: list[Prompt] = []
        self._greeting = False
        self._cut = False
        self._cuts = 0
        self._locked_out = False
        self._stalled = Fault.NEVER_REPLIES in self._faults
        self._voice_ms = self._key_ms = self._busy_ms = self._forgot_ms = -_NUDGE_AFTER_MS

    def hear(self, samples: Samples) -> list[Output]:
        """Take any amount of the caller's audio, at 8 kHz."""
        pending = np.concatenate((self._partial_frame, samples))
        whole = len(pending) - len(pending) % FRAME_SAMPLES
        self._partial_frame = pending[whole:]
        return [
            output for frame in pending[:whole].reshape(-1, FRAME_SAMPLES) for output in self._step(frame)
        ]

    def key_pressed(self, key: str) -> list[Output]:
        """A key that comes before the agent is ready for it is buffered, as VoiceXML's type-ahead is."""
        if self._prompts.active and self._barge_in.by_key(key):
            self._give_way()
            self._take_key(key)
        elif not (self._prompts.active or self._thought or self._turn.open):
            self._take_key(key)
        elif not self._prompts.active or self._leaks_input:
            self._buffered_keys = [*self._buffered_keys, key][:_MAX_BUFFERED_KEYS]
        return self._playback.send()

    def mark_returned(self, name: str) -> None:
        self._playback.mark_returned(name)

    def take_trace(self) -> list[Event]:
        """The events since it was last asked."""
        return self._trace.take()

    def hang_up(self) -> None:
        if not self.hung_up:
            self.hung_up = True
            self._ears.close()

    @property
    def _now_ms(self) -> int:
        return self._trace.now_ms

    @property
    def _leaks_input(self) -> bool:
        return self._prompts.protected and Fault.BUFFERS_PROTECTED_INPUT in self._faults

    def _step(self, frame: Samples) -> list[Output]:
        if self.hung_up:
            return []
        self._trace.tick()
        speaking = self._prompts.active
        playing = self._playback.advance()
        heard = self._ears.hear(frame, playing=playing, over_prompt=speaking, sent=self._playback.due)
        if heard.voiced:
            self._voice_ms = self._now_ms
        self._echo_leak.hear(heard, own_words=self._prompts.said_so_far)
        self._listen(heard)
        self._prompts.advance()
        if speaking and not self._prompts.active:
            self._prompts_ended()
        if self._thought:
            self._think(self._thought, heard)
        elif self._prompts.active or self._turn.open:
            self._busy_ms = self._now_ms
        else:
            self._take_the_floor()
        return self._playback.send()

    def _listen(self, heard: Heard) -> None:
        silence_ms = self._now_ms - self._voice_ms
        if self._locked_out:
            self._locked_out = silence_ms < _FORGET_AFTER_MS
            if not self._locked_out:
                self._ears.reset()
        elif self._turn.open:
            if (words := self._turn.hear(heard, silence_ms=silence_ms)) is not None:
                self._forgot_ms = self._now_ms
                self._take_words(words)
        elif self._prompts.active and self._barge_in.by_speech(heard):
            self._turn.begin(heard, over_prompt=True)
            self._give_way()
        elif heard.committed and (not self._prompts.active or self._leaks_input):
            self._caller_speaks(heard)
        elif silence_ms >= _FORGET_AFTER_MS and self._forgot_ms < self._voice_ms and not heard.decoding:
            self._forgot_ms = self._now_ms
            self._barge_in.speech_over()
            self._ears.reset()

    def _caller_speaks(self, heard: Heard) -> None:
        """If the caller goes on while the agent thinks, the reply is dropped and one is made to the whole."""
        if self._thought and Fault.DEAF_WHILE_THINKING in self._faults:
            self._thought.stale = self._locked_out = True
            return
        self._turn.begin(heard, over_prompt=False)
        if self._thought and Fault.KEEPS_STALE_REPLY in self._faults:
            self._thought.stale = True
        elif self._thought:
            self._drop_thought()

    def _give_way(self) -> None:
        if Fault.NEVER_STOPS in self._faults:
            return
        self._trace.add("barge_in")
        if not self._settings.kill_on_barge_in:
            return
        self._prompts.cancel()
        self._cut = True
        self._cuts += 1
        if self._greeting and Fault.HANGS_UP_ON_CUT_GREETING in self._faults:
            self.hang_up()
        self._stalled |= self._greeting and Fault.STALLS_ON_CUT_GREETING in self._faults
        self._stalled |= self._cuts > 1 and Fault.DIES_AFTER_SECOND_CUT in self._faults

    def _prompts_ended(self) -> None:
        """Speech that began over the prompt runs on into a turn, if it could have stopped that prompt."""
        self._turn.prompt_ended()
        if not self._turn.open and not self._barge_in.takes_any_speech:
            self._barge_in.speech_over()
            self._ears.reset()

    def _take_words(self, words: str) -> None:
        self._unanswered.append(words)
        if words:
            self._history.caller_said(words)

    def _take_key(self, key: str) -> None:
        self._key_ms = self._now_ms
        self._trace.add("transcript", text=key, final=True, start_ms=self._now_ms)
        self._take_words(key)

    def _take_buffered_keys(self) -> None:
        for key in self._buffered_keys:
            self._take_key(key)
        self._buffered_keys = []

    def _take_the_floor(self) -> None:
        """Nobody is speaking: greet, answer, or ask after a caller who has gone quiet."""
        manner = self._dialogue.manner
        if self._now_ms <= SETTLE_MS:
            self._busy_ms = self._now_ms
            if self._now_ms == SETTLE_MS and self._settings.greets:
                self._say(manner.greeting(), greeting=True)
        elif self._stalled:
            self._unanswered.clear()
        elif self._unanswered:
            if self._now_ms - self._key_ms >= self._settings.endpointing_ms:
                self._thought = _Thought(self._now_ms + (0 if self._turn.hasty else manner.thinking_ms()))
                self._trace.state(State.THINKING, at_ms=self._now_ms)
        elif self._buffered_keys:
            self._take_buffered_keys()
        elif self._now_ms - max(self._busy_ms, self._voice_ms) >= _NUDGE_AFTER_MS:
            self._say(manner.nudge())

    def _think(self, thought: _Thought, heard: Heard) -> None:
        if heard.loud and Fault.COUGH_CANCELS_REPLY in self._faults:
            self._unanswered.clear()
            self._drop_thought()
            return
        if heard.loud or heard.voiced:
            thought.held_until_ms = self._now_ms + _HOLD_MS
        held = self._now_ms < thought.held_until_ms and not thought.stale
        if self._now_ms >= thought.ready_ms + (_LONGEST_HOLD_MS if held else 0):
            self._thought = None
            self._answer()

    def _drop_thought(self) -> None:
        self._thought = None
        self._trace.state(State.LISTENING, at_ms=self._now_ms)

    def _answer(self) -> None:
        reply = self._dialogue.reply(" ".join(filter(None, self._unanswered)))
        self._unanswered.clear()
        self._ears.expect(self._dialogue.expected)
        for tool in reply.tools:
            self._trace.add("tool_call", name=tool.name, arguments=tool.arguments)
        keeps_plan = self._cut and Fault.KEEPS_OLD_PLAN in self._faults
        self._say(self._last_reply if keeps_plan else reply.prompts)
        # Buffered keys barge in on a prompt that allows it, and any other deletes them.
        if any(map(self._barge_in.by_key, self._buffered_keys)):
            self._give_way()
            self._take_buffered_keys()
        elif Fault.KEEPS_BUFFERED_KEYS not in self._faults:
            self._buffered_keys.clear()

    def _say(self, prompts: list[Prompt], *, greeting: bool = False) -> None:
        self._last_reply, self._greeting, self._cut = prompts, greeting, False
        self._busy_ms = self._now_ms
        self._prompts.add(prompts)
