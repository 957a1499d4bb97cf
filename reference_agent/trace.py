"""The agent's own account of a call, as JSON events on the audio stream's clock."""

from collections import deque
from enum import StrEnum

from reference_agent.audio import FRAME_MS
from reference_agent.faults import Fault
from reference_agent.settings import CallSettings, Style

Event = dict[str, object]

_MAX_UNREAD_EVENTS = 5000
_STATE_TIMER_MS = 2000


class State(StrEnum):
    LISTENING = "listening"
    THINKING = "thinking"
    SPEAKING = "speaking"


class Trace:
    """Also the call's clock, whose time is the audio heard so far."""

    def __init__(self, settings: CallSettings) -> None:
        self.now_ms = 0
        self._kept = settings.style is not Style.CHATTY
        self._timed_state = Fault.TIMED_STATE in settings.faults
        self._events: deque[Event] = deque(maxlen=_MAX_UNREAD_EVENTS)
        self._state: State | None = None
        reported = {"bargeintype", "bargein", "kill_on_barge_in", "endpointing_ms", "commit_ms"}
        self.add(
            "config", supported_bargeintypes=["speech", "hotword"], **settings.model_dump(include=reported)
        )
        self.state(State.LISTENING, at_ms=0)

    def tick(self) -> None:
        if self._timed_state and self.now_ms % _STATE_TIMER_MS == 0:
            self.add("state", state=list(State)[self.now_ms // _STATE_TIMER_MS % len(State)].value)
        self.now_ms += FRAME_MS

    def add(self, kind: str, **fields: object) -> None:
        """The event is stamped now, unless `at_ms` is among its fields."""
        if self._kept:
            self._events.append({"type": kind, "at_ms": self.now_ms, **fields})

    def state(self, state: State, *, at_ms: int) -> None:
        if state is not self._state and not self._timed_state:
            self._state = state
            self.add("state", state=state.value, at_ms=at_ms)

    def take(self) -> list[Event]:
        events = list(self._events)
        self._events.clear()
        return events
