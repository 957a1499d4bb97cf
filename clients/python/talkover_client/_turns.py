"""Who has the floor, told as trace events. This is the part that every framework shares."""

from talkover_client._trace import Trace


class Turns:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._state = ""
        self._caller_speaks = self._caller_came_in = False
        self._prompts = 0

    def state(self, state: str, unix_ms: float) -> None:
        if state != self._state:
            self._state = state
            self._trace.send("state", state=state, unix_ms=unix_ms)
            if state == "speaking":
                self._caller_came_in = self._caller_speaks

    def caller_speaks(self, speaks: bool, unix_ms: float) -> None:
        if speaks != self._caller_speaks:
            self._caller_speaks = speaks
            self._caller_came_in |= speaks
            self._trace.send("speech_started" if speaks else "speech_ended", unix_ms=unix_ms)

    def transcript(self, text: str, final: bool, unix_ms: float) -> None:
        self._caller_came_in = True
        self._trace.send("transcript", text=text, final=final, unix_ms=unix_ms)

    def stops(self, unix_ms: float) -> None:
        """An agent's own code can stop a prompt too, as can a hang-up, and those are no barge-in."""
        if self._caller_came_in:
            self._trace.send("barge_in", unix_ms=unix_ms)

    def prompt_started(self, bargein: bool, unix_ms: float) -> None:
        self._prompts += 1
        self._trace.send("prompt_started", id=str(self._prompts), bargein=bargein, unix_ms=unix_ms)

    def prompt_text(self, text: str) -> None:
        self._trace.send("prompt_text", id=str(self._prompts), text=text)

    def prompt_ended(self, interrupted: bool, unix_ms: float) -> None:
        self._trace.send("prompt_ended", id=str(self._prompts), interrupted=interrupted, unix_ms=unix_ms)
