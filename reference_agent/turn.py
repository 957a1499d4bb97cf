"""The caller's turn: when it is over, and what its words were."""

from reference_agent.ears import Ears, Heard
from reference_agent.faults import Fault
from reference_agent.intents import number_in
from reference_agent.settings import CallSettings
from reference_agent.trace import Trace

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
