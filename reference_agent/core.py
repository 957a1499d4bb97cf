"""Turn-taking for one call. It has no I/O and no clock: its time is the audio that it has heard."""

from dataclasses import dataclass, replace

import numpy as np

from reference_agent.audio import FRAME_MS, FRAME_SAMPLES, Samples
from reference_agent.ears import TELLING_LETTERS, Ears, Heard
from reference_agent.hearing.detector import SETTLE_MS
from reference_agent.output_faults import SYNTHESIS_SPEED, FaultyPlayback
from reference_agent.playback import Output
from reference_agent.prompts import History, PromptQueue
from reference_agent.receptionist.dialogue import Dialogue, Prompt
from reference_agent.receptionist.door import Door
from reference_agent.receptionist.intents import BACKCHANNELS, DIGITS, PHRASES, number_in
from reference_agent.receptionist.wording import SPANISH_GREETING
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, Fault, SettingsError
from reference_agent.trace import Event, State, Trace

# Which input counts while a prompt plays.

_MIN_WORDS = 2
# Speech that lasts longer is no backchannel. One that was recognised as such may be drawn out.
_SHORT_SPEECH_MS, _LONGEST_BACKCHANNEL_MS = 540, 1100
_WORD_OVER_MS = 200
_STABLE_MATCH_MS = 60


class BargeIn:
    def __init__(self, prompts: PromptQueue, settings: CallSettings, trace: Trace) -> None:
        self._prompts = prompts
        self._settings = settings
        self._faults = settings.faults
        self._trace = trace
        self._passed_over = False
        self._quiet_ms = 0
        self._carried_words = 0

    @property
    def takes_any_speech(self) -> bool:
        return self._allowed and (
            self._settings.bargeintype == "speech" or Fault.HOTWORD_STOPS_ON_SPEECH in self._faults
        )

    def by_key(self, key: str) -> bool:
        if not self._allowed or Fault.KEYS_DO_NOT_STOP in self._faults:
            return False
        return self._settings.bargeintype == "speech" or key in self._settings.hotwords

    def by_speech(self, heard: Heard) -> bool:
        self._quiet_ms = 0 if heard.voiced else self._quiet_ms + FRAME_MS
        if not self.takes_any_speech:
            stops = self._allowed and heard.hotword is not None and Fault.IGNORES_MATCH not in self._faults
        elif self._settings.backchannel == "stop" or Fault.ANY_VOICE_STOPS in self._faults:
            stops = heard.committed
        else:
            stops = self._more_than_a_backchannel(heard)
        self._passed_over = (self._passed_over or heard.committed) and not stops
        return stops

    def speech_over(self) -> None:
        """Speech that did not stop the prompt is forgotten, with no event."""
        if self._passed_over and Fault.WORD_COUNT_CARRIES in self._faults:
            self._carried_words += 1
        if self._passed_over and Fault.RAISES_NO_MATCH in self._faults:
            self._trace.add("no_match")
        self._passed_over = False

    @property
    def _allowed(self) -> bool:
        synthesised = self._prompts.heard_share > 1 / SYNTHESIS_SPEED
        deaf = Fault.MUTES_MICROPHONE in self._faults or (
            Fault.DEAF_AFTER_SYNTHESIS in self._faults and synthesised
        )
        return self._settings.bargein and not self._prompts.protected and not deaf

    def _more_than_a_backchannel(self, heard: Heard) -> bool:
        words = heard.partial.split()
        # "Yes" answers a question. Over anything else it only shows that the caller is listening.
        idle = BACKCHANNELS if self._prompts.asking else (*BACKCHANNELS, "yes")
        # A short sound is easily taken for a digit, so digits prove nothing.
        meant = [word for word in words if word not in idle + DIGITS]
        if not heard.committed:
            # One short word is too easily misheard, so it counts only as an answer or a hotword.
            telling = bool(meant) and (self._prompts.asking or heard.hotword is not None)
            return self._passed_over and self._quiet_ms >= _WORD_OVER_MS and telling
        lasted_ms = self._trace.now_ms - (heard.started_ms or 0)
        recognised = bool(words) and all(word in idle for word in words)
        too_long = lasted_ms >= (_LONGEST_BACKCHANNEL_MS if recognised else _SHORT_SPEECH_MS)
        worded = len(meant) >= _MIN_WORDS or any(len(word) >= TELLING_LETTERS for word in meant)
        return too_long or self._carried_words > 0 or (worded and heard.stable_ms >= _STABLE_MATCH_MS)


# The caller's turn: when it is over, and what its words were.

_STABLE_MS = 400
_HARD_TIMEOUT_MS = 900
"""After this much silence, a partial transcript is taken as it stands."""
_HASTY_ENDPOINTING_MS, _DAWDLING_ENDPOINTING_MS = 100, 3000


class Turn:
    """Open from the moment that the agent takes the caller's speech, until the endpoint."""

    def __init__(self, ears: Ears, settings: CallSettings, trace: Trace) -> None:
        self.open = False
        self.hasty = False
        """Whether a fault ended the last turn early. The reply then comes at once."""
        self._ears = ears
        self._settings = settings
        self._faults = settings.faults
        self._trace = trace
        self._start_ms = 0
        self._over_prompt = False
        self._partial = ""
        self._lost_words = 0
        self._reset_ms = 0

    def begin(self, heard: Heard, *, over_prompt: bool) -> None:
        self.open, self._over_prompt, self._partial = True, over_prompt, ""
        self._start_ms = self._trace.now_ms if heard.started_ms is None else heard.started_ms
        self._lost_words = int(over_prompt and Fault.DROPS_FIRST_WORD in self._faults)
        self._trace.add("speech_started")

    def prompt_ended(self) -> None:
        if Fault.RESETS_AT_PROMPT_END in self._faults:
            self._reset_ms = self._trace.now_ms

    def hear(self, heard: Heard, *, silence_ms: int) -> str | None:
        """Give the turn's words once it is over. They are empty if it was not understood."""
        if self._start_ms < self._reset_ms:
            self._start_ms, self._lost_words = self._reset_ms, 1
        partial = heard.partial or heard.hotword or ""
        if partial and partial != self._partial:
            self._partial = partial
            self._transcribe(partial, final=False)
        if not self._is_over(heard, silence_ms):
            return None
        self.open = False
        self._trace.add("speech_ended")
        final = self._ears.finish()
        if final is None:
            ignored = {Fault.WAITS_FOR_FINAL, Fault.SWALLOWS_SHORT_WORDS} & self._faults
            return None if ignored else self._kept(self._partial)
        if not final:
            self._trace.add("no_match")
        self._transcribe(final, final=True)
        return self._kept(final)

    def _is_over(self, heard: Heard, silence_ms: int) -> bool:
        one_word = len(self._partial.split()) == 1
        self.hasty = (
            Fault.SHORT_ENDPOINTING in self._faults
            or (Fault.ENDS_AT_FIRST_GAP in self._faults and bool(number_in(self._partial)))
            or (Fault.TRUSTS_PARTIALS in self._faults and one_word)
        )
        if self.hasty:
            return silence_ms >= _HASTY_ENDPOINTING_MS
        if Fault.LONG_ENDPOINTING in self._faults:
            return silence_ms >= _DAWDLING_ENDPOINTING_MS
        # One word gets no final transcript, so its partial is held until it has stopped changing.
        settled = not one_word or heard.stable_ms >= _STABLE_MS or silence_ms >= _HARD_TIMEOUT_MS
        return settled and silence_ms >= self._settings.endpointing_ms

    def _kept(self, text: str) -> str:
        words = text.split()
        if self._over_prompt and Fault.DISCARDS_OVERLAP in self._faults:
            return ""
        if len(words) == 1 and Fault.SWALLOWS_SHORT_WORDS in self._faults:
            return ""
        return " ".join(words[self._lost_words :])

    def _transcribe(self, text: str, *, final: bool) -> None:
        if kept := self._kept(text):
            self._trace.add("transcript", text=kept, final=final, start_ms=self._start_ms)


# The faults by which echo that the gate rejected still gets into the agent's account of the call.

_ECHO_PER_TURN_MS = 1500


class EchoLeak:
    def __init__(self, history: History, settings: CallSettings, trace: Trace) -> None:
        self._history = history
        self._faults = settings.faults
        self._trace = trace
        self._echo_ms = 0

    def hear(self, heard: Heard, *, own_words: str) -> None:
        self._echo_ms += FRAME_MS * heard.echo
        if self._echo_ms < _ECHO_PER_TURN_MS or not own_words:
            return
        if Fault.LOGS_ECHO_AS_CALLER in self._faults:
            self._trace.add("speech_started")
            self._trace.add("barge_in")
        if Fault.TRANSCRIBES_ECHO in self._faults:
            # The grammar lacks the agent's own lines, so this stands in for a recogniser that has them.
            start_ms = self._trace.now_ms - self._echo_ms
            self._trace.add("transcript", text=own_words.lower(), final=True, start_ms=start_ms)
            self._history.caller_said(own_words.lower())
        self._echo_ms = 0


# Turn-taking for one call. It has no I/O, no protocol and no clock: its time is the audio it has heard.

_NUDGE_AFTER_MS = 6000
_FORGET_AFTER_MS = 400
"""Speech that did not become a turn is forgotten after this much silence, once it is decoded."""
_HOLD_MS, _LONGEST_HOLD_MS = 120, 400
"""A reply that is ready waits after a sound, which may yet prove to be the caller going on."""
_MAX_BUFFERED_KEYS = 32
_BREATH_MS = 250


@dataclass
class _Thought:
    """A reply in the making. Nothing is done or said until it is ready, so it can be dropped."""

    ready_ms: int
    held_until_ms: int = 0
    stale: bool = False


class Agent:
    """A protocol's session feeds it the caller's audio and keys, and sends on what it gives back."""

    def __init__(self, resources: Resources, settings: CallSettings, *, call_id: str) -> None:
        if settings.language == "es" and SPANISH_GREETING not in resources.clips:
            raise SettingsError("language: start the agent with --language es to have it speak Spanish")
        self.hung_up = False
        self._trace = trace = Trace(settings)
        self._settings = settings = settings.as_applied()
        self._faults = settings.faults
        self._dialogue = Dialogue(settings, seed=call_id if settings.seed is None else str(settings.seed))
        self._ears = Ears(resources, settings, PHRASES)
        self._door = Door(settings)
        if self._door.shut:
            self._ears.listen_for(self._door.phrases)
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
        heard = self._ears.hear(
            frame,
            playing=playing,
            over_prompt=speaking,
            sent=self._playback.due,
            lag_ms=self._playback.lag_ms,
        )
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
                if self._door.shut:
                    self._say_at_door(self._door.ask())
                else:
                    self._say(manner.greeting(), greeting=True)
        elif self._door.turned_away:
            self.hang_up()
        elif self._stalled and not self._door.shut:
            self._unanswered.clear()
        elif self._unanswered:
            if self._now_ms - self._key_ms >= self._settings.endpointing_ms:
                self._thought = _Thought(self._now_ms + (0 if self._turn.hasty else manner.thinking_ms()))
                self._trace.state(State.THINKING, at_ms=self._now_ms)
        elif self._buffered_keys:
            self._take_buffered_keys()
        elif self._now_ms - max(self._busy_ms, self._voice_ms) >= _NUDGE_AFTER_MS:
            if self._door.shut:
                self._say_at_door(self._door.ask())
            else:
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
        said = " ".join(filter(None, self._unanswered))
        self._unanswered.clear()
        if self._door.shut:
            self._say_at_door(self._door.take(said))
            return
        reply = self._dialogue.reply(said)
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

    def _say_at_door(self, lines: list[str]) -> None:
        """Once the door opens, the call begins as one without it would."""
        prompts = [Prompt(line) for line in lines]
        greets = self._settings.greets and not self._door.shut
        if self._door.shut:
            self._ears.listen_for(self._door.phrases)
        else:
            self._ears.listen_for(PHRASES if self._settings.understands else ())
        if greets:
            prompts += self._dialogue.manner.greeting()
        self._cuts = 0
        self._buffered_keys.clear()
        self._say([prompts[0], *(replace(each, wait_ms=_BREATH_MS) for each in prompts[1:])], greeting=greets)

    def _say(self, prompts: list[Prompt], *, greeting: bool = False) -> None:
        self._last_reply, self._greeting, self._cut = prompts, greeting, False
        self._busy_ms = self._now_ms
        self._prompts.add(prompts)
