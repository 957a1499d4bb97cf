"""What the sessions share that have no marks, and tell the agent's trace in their own messages."""

from abc import abstractmethod
from collections import deque
from collections.abc import Mapping

from reference_agent.audio import Samples
from reference_agent.core import Agent
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.resources import Resources
from reference_agent.sessions.base import Message, Session
from reference_agent.settings import CallSettings
from reference_agent.trace import Event

# For protocols with no marks: what the client's playback buffer holds, reckoned from what was sent.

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


# What the sessions that tell the agent's trace in their own messages have in common.

_MAX_UNREAD_EVENTS = 5000


class InBandSession(Session):
    def __init__(
        self,
        resources: Resources,
        defaults: CallSettings | None = None,
        query: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(resources, defaults, query)
        self._buffer = ClientBuffer()
        self._unposted: deque[Event] = deque(maxlen=_MAX_UNREAD_EVENTS)
        self._has_cut = False
        """Whether the step being told began with a cut."""
        self._prepare()

    def take_trace(self) -> list[Event]:
        events = list(self._unposted)
        self._unposted.clear()
        return events

    def _hear(self, agent: Agent, samples: Samples) -> list[Message]:
        self._buffer.advance(len(samples))
        return self._send(agent, agent.hear(samples))

    def _send(self, agent: Agent, outputs: list[Output]) -> list[Message]:
        """The events of a step are about what came before its audio."""
        events = agent.take_trace()
        self._unposted += events
        last_clear = max((n for n, output in enumerate(outputs) if isinstance(output, Clear)), default=-1)
        self._has_cut = last_clear >= 0
        messages = self._cut() if self._has_cut else []
        for event in events:
            messages += self._tell(event)
        for output in outputs[last_clear + 1 :]:
            if isinstance(output, Audio):
                messages += self._speak(output.samples)
        self._buffer.follow(outputs, agent)
        return messages

    @abstractmethod
    def _prepare(self) -> None:
        """Sets up the protocol's own state."""

    @abstractmethod
    def _cut(self) -> list[Message]: ...

    @abstractmethod
    def _tell(self, event: Event) -> list[Message]: ...

    @abstractmethod
    def _speak(self, samples: Samples) -> list[Message]: ...
