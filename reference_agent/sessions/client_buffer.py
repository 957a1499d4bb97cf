"""For protocols with no marks: what the client's playback buffer holds, reckoned from what was sent."""

from collections import deque

from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output

_SAMPLES_PER_MS = 8


class ClientBuffer:
    """Time is the audio heard. It returns the agent's marks as a carrier with no delay would."""

    def __init__(self) -> None:
        self.now_ms = self.end_ms = 0.0
        self._marks: deque[tuple[float, str]] = deque()

    @property
    def playing(self) -> bool:
        return self.now_ms < self.end_ms

    def advance(self, samples: int) -> None:
        self.now_ms += samples / _SAMPLES_PER_MS

    def follow(self, outputs: list[Output], agent: Agent) -> None:
        for output in outputs:
            match output:
                case Audio(samples):
                    self.end_ms = max(self.end_ms, self.now_ms) + len(samples) / _SAMPLES_PER_MS
                case Mark(name):
                    self._marks.append((self.end_ms, name))
                case Clear():
                    self.end_ms = min(self.end_ms, self.now_ms)
                    self._marks.clear()
        while self._marks and self._marks[0][0] <= self.now_ms:
            agent.mark_returned(self._marks.popleft()[1])
