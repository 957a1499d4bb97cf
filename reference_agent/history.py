"""What has been said so far: the caller's turns, and as much of each prompt as the caller heard."""

from collections import deque

from reference_agent.faults import Fault
from reference_agent.settings import CallSettings
from reference_agent.trace import Trace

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
