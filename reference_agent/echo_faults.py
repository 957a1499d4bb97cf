"""The faults by which echo that the gate rejected still gets into the agent's account of the call."""

from reference_agent.audio import FRAME_MS
from reference_agent.ears import Heard
from reference_agent.faults import Fault
from reference_agent.history import History
from reference_agent.settings import CallSettings
from reference_agent.trace import Trace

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
