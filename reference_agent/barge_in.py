"""Which input counts while a prompt plays."""

from reference_agent.audio import FRAME_MS
from reference_agent.ears import TELLING_LETTERS, Heard
from reference_agent.faults import Fault
from reference_agent.intents import BACKCHANNELS, DIGITS
from reference_agent.output_faults import SYNTHESIS_SPEED
from reference_agent.prompts import PromptQueue
from reference_agent.settings import CallSettings
from reference_agent.trace import Trace

_MIN_WORDS = 2
# Speech that lasts longer is no backchannel. One that was recognised as such may be drawn out.
_SHORT_SPEECH_MS, _LONGEST_BACKCHANNEL_MS = 540, 1100
_WORD_OVER_MS = 200
_STABLE_MS = 60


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
        return too_long or self._carried_words > 0 or (worded and heard.stable_ms >= _STABLE_MS)
