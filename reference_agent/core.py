"""Turn-taking for one call. It has no I/O, no protocol and no clock: its time is the audio it has heard."""

from collections import deque
from enum import Enum, auto

import numpy as np

from reference_agent.audio import FRAME_MS, FRAME_SAMPLES, Samples
from reference_agent.detector import SETTLE_MS, Hearing, SpeechDetector
from reference_agent.dialogue import Prompt, dialogue_for
from reference_agent.faults import Fault
from reference_agent.hotword import HotwordSpotter
from reference_agent.playback import Output, Playback
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings

_NUDGE_AFTER_MS = 6000


class _State(Enum):
    CONNECTING = auto()
    LISTENING = auto()
    THINKING = auto()
    SPEAKING = auto()
    """From the first prompt of a response to the end of its last, pauses included."""


class Agent:
    """A protocol's session feeds it the caller's audio and keys, and sends on what it gives back."""

    def __init__(self, resources: Resources, settings: CallSettings, *, call_id: str) -> None:
        self._settings = settings
        self._clips = resources.clips
        self._dialogue = dialogue_for(
            settings.style, seed=call_id if settings.seed is None else str(settings.seed)
        )
        self._detector = SpeechDetector(settings)
        self._spotter = HotwordSpotter(resources.decoders)
        self._playback = Playback(settings)
        self._partial_frame: Samples = np.zeros(0, np.int16)
        self._state = _State.CONNECTING
        self._prompts: deque[Prompt] = deque()
        self._turn_open = False
        self._now_ms = 0
        self._caller_heard_ms = 0
        self._waiting_since_ms = 0

    def hear(self, samples: Samples) -> list[Output]:
        """Take any amount of the caller's audio, at 8 kHz."""
        pending = np.concatenate((self._partial_frame, samples))
        whole = len(pending) - len(pending) % FRAME_SAMPLES
        self._partial_frame = pending[whole:]
        return [
            output for frame in pending[:whole].reshape(-1, FRAME_SAMPLES) for output in self._step(frame)
        ]

    def key_pressed(self) -> list[Output]:
        """A key counts as speech, but it is not in the hotword's grammar."""
        if self._state is _State.CONNECTING:
            return []
        if self._state is _State.SPEAKING and not self._interrupted_by("speech"):
            return []
        self._caller_heard_ms = self._now_ms
        return self._give_way()

    def mark_returned(self, name: str) -> None:
        self._playback.mark_returned(name)

    def hang_up(self) -> None:
        self._spotter.reset()

    def _step(self, frame: Samples) -> list[Output]:
        self._now_ms += FRAME_MS
        hearing = self._detector.hear(
            frame, playing=self._playback.advance(), over_prompt=self._state is _State.SPEAKING
        )
        if hearing.voiced:
            self._caller_heard_ms = self._now_ms
        outputs = self._give_way() if self._caller_takes_turn(frame, hearing) else []
        if self._state is _State.CONNECTING and self._now_ms >= SETTLE_MS:
            self._respond(self._dialogue.greet())
        if self._state is _State.LISTENING:
            self._listen()
        if self._state in (_State.THINKING, _State.SPEAKING):
            self._speak()
        return outputs + self._playback.send()

    def _interrupted_by(self, bargeintype: str) -> bool:
        return self._settings.bargein and self._settings.bargeintype == bargeintype

    def _caller_takes_turn(self, frame: Samples, hearing: Hearing) -> bool:
        if self._state is not _State.SPEAKING:
            return hearing.committed
        if self._interrupted_by("hotword"):
            return self._spotter.hear(frame, voiced=hearing.voiced)
        return self._interrupted_by("speech") and hearing.committed

    def _give_way(self) -> list[Output]:
        self._turn_open = True
        speaking = self._state is _State.SPEAKING
        self._spotter.reset()
        if speaking and Fault.NEVER_STOPS in self._settings.faults:
            return []
        self._prompts.clear()
        self._state = _State.LISTENING
        return self._playback.stop() if speaking else []

    def _listen(self) -> None:
        if Fault.NEVER_REPLIES in self._settings.faults:
            return
        silence_ms = self._now_ms - self._caller_heard_ms
        if self._turn_open:
            if silence_ms >= self._settings.endpointing_ms:
                self._turn_open = False
                self._respond(self._dialogue.reply())
        elif min(silence_ms, self._now_ms - self._waiting_since_ms) >= _NUDGE_AFTER_MS:
            self._respond(self._dialogue.nudge())

    def _respond(self, prompts: list[Prompt]) -> None:
        self._waiting_since_ms = self._now_ms
        if prompts:
            self._prompts.extend(prompts)
            self._state = _State.THINKING

    def _speak(self) -> None:
        if self._playback.busy:
            self._waiting_since_ms = self._now_ms
        elif not self._prompts:
            # Sound that did not stop the prompt is dropped with it.
            self._detector.restart()
            self._spotter.reset()
            self._state = _State.LISTENING
        elif self._now_ms - self._waiting_since_ms >= self._prompts[0].wait_ms:
            self._playback.play(self._clips[self._prompts.popleft().text])
            self._state = _State.SPEAKING
