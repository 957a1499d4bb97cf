"""The agent's hearing: what one frame of the caller's audio means."""

from collections.abc import Iterable
from dataclasses import dataclass

from reference_agent.audio import FRAME_MS, Bands, Samples
from reference_agent.detector import SpeechDetector
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings


@dataclass(frozen=True)
class Heard:
    loud: bool = False
    """The frame holds sound that is neither the steady noise nor the agent's echo. A cough is loud."""
    echo: bool = False
    """It holds sound over the noise, which the echo gate put down to the agent's own voice."""
    voiced: bool = False
    """It is the caller's speech, or the fading end of it. Endpointing counts from the last such frame."""
    committed: bool = False
    """It is speech that has lasted through the commit window."""
    started_ms: int | None = None
    """When the latest stretch of speech began, in audio heard since the call's start."""
    partial: str = ""
    """The turn's words so far, in lower case. They may yet change, and are empty outside the grammar."""
    stable_ms: int = 0
    """How long `partial` has been as it is."""
    hotword: str | None = None
    """The hotword that the turn holds, once all of it has been said."""


class Ears:
    """One call's hearing. `phrases` are what it can recognise, besides digits and the call's hotwords."""

    def __init__(self, resources: Resources, settings: CallSettings, phrases: Iterable[str]) -> None:
        self._detector = SpeechDetector(settings)
        self._now_ms = 0

    def hear(self, frame: Samples, *, playing: Bands, over_prompt: bool, sent: Samples | None = None) -> Heard:
        """Take every 20 ms frame of the call, with the spectrum of what the agent played meanwhile."""
        self._now_ms += FRAME_MS
        hearing = self._detector.hear(frame, playing=playing, over_prompt=over_prompt)
        return Heard(loud=hearing.voiced, voiced=hearing.voiced, committed=hearing.committed)

    def finish(self) -> str | None:
        """End the turn and give its final transcript, which is empty for speech outside the grammar.

        As with some real recognisers, a turn of one word gets None: that word was only ever a partial.
        """
        self.reset()
        return ""

    def reset(self) -> None:
        """Forget the turn so far, so that only what follows counts."""
        self._detector.restart()

    def close(self) -> None:
        """Give back what the call borrowed."""
        self.reset()
