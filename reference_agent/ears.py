"""The agent's hearing: what one frame of the caller's audio means."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reference_agent.audio import FRAME_MS, Bands, Samples
from reference_agent.hearing.detector import SpeechDetector
from reference_agent.hearing.recogniser import Grammar, Recogniser, Words, words_of
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, Fault, SettingsError

# A cough can pass for a short word, but hardly for a long one, and an awaited answer needs less proof.
TELLING_LETTERS = 6
# The decoder's best guess passes through words that were never said.
_HOTWORD_HOLD_MS = 160
# The decoder may stretch a last word over the hush that follows it.
_WORD_OVER_MS = 100
# Until the echo gate has learnt the line, it takes a quiet caller for echo. A hotword shows which it was.
_GATE_LEARNS_MS = 1400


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
    decoding: bool = False
    """The recogniser has not finished with the latest sound."""
    hotword: str | None = None
    """The hotword that the turn holds, once all of it has been said."""


class Ears:
    """One call's hearing. `phrases` are what it can recognise, besides digits and the call's hotwords."""

    def __init__(self, resources: Resources, settings: CallSettings, phrases: Iterable[str]) -> None:
        # The others are keys.
        self._hotwords = {text: words_of(text) for text in settings.hotwords if any(map(str.isalpha, text))}
        for word in (word for words in self._hotwords.values() for word in words):
            if not resources.decoders.knows(word):
                raise SettingsError(f"hotwords: should be English words, which {word[:40]!r} is not")
        self._faults, self._foreign = settings.faults, settings.language != "en"
        self._detector = SpeechDetector(resources.speech_model, settings)
        self._recogniser = Recogniser(resources.decoders, Grammar.of(()))
        self._partial: Words = ()
        self._stable_ms = self._hotword_ms = self._hushed_ms = self._played_ms = 0
        self._callers_turn = False
        self._awaited = tuple(self._hotwords) if settings.bargeintype == "hotword" else ()
        self.listen_for(phrases if settings.understands else ())

    def listen_for(self, phrases: Iterable[str]) -> None:
        """With no phrases, it recognises only hotwords."""
        phrases = tuple(phrases)
        self._understands = bool(phrases)
        closed = self._foreign and self._understands
        grammar = Grammar.of([*phrases, *(() if closed else self._hotwords)], closed=closed)
        self._recogniser.use(grammar, second_pass=self._understands)
        self.expect(())

    def expect(self, answers: Iterable[str]) -> None:
        """Listen above all for these, and for the hotwords if only they can stop a prompt."""
        self._answers = tuple(answers)
        self._recogniser.expect([*self._answers, *self._awaited])

    def hear(
        self,
        frame: Samples,
        *,
        playing: Bands,
        over_prompt: bool,
        sent: Samples | None = None,
        lag_ms: int = 0,
    ) -> Heard:
        """Take every 20 ms frame of the call.

        `playing` is the spectrum of what the caller heard meanwhile. `sent` is what was due to play,
        and reaches the caller `lag_ms` later.
        """
        worded = any(len(word) >= TELLING_LETTERS or word in self._answers for word in self._recogniser.guess)
        # In the silence after a question, what could be speech most likely is.
        self._callers_turn |= over_prompt
        answering = self._answers or (self._callers_turn and self._recogniser.sure_guess)
        worded |= bool(answering) and not over_prompt
        sound = self._detector.hear(
            frame, playing, sent, lag_ms=lag_ms, over_prompt=over_prompt, worded=worded
        )
        signal = sound.energy.signal
        if Fault.WRONG_INPUT_RATE in self._faults:
            # Taken for 16 kHz audio and halved again, so that it is twice as fast and an octave higher.
            signal = np.ascontiguousarray(signal[::2])
        decoded = sound.maybe_speech and (self._understands or (over_prompt and bool(self._awaited)))
        self._played_ms += FRAME_MS * over_prompt
        spotting = over_prompt and bool(self._awaited) and self._played_ms <= _GATE_LEARNS_MS
        decoded |= spotting and sound.energy.echo
        spotted = spotting and self._recogniser.sure_guess in self._hotwords.values()
        self._recogniser.hear(
            signal, maybe_speech=decoded, speech=sound.speech or spotted, gain=self._detector.gain
        )
        self._hushed_ms = 0 if sound.energy.loud else self._hushed_ms + FRAME_MS
        words = self._recogniser.words
        self._stable_ms = self._stable_ms + FRAME_MS if words == self._partial else 0
        self._partial = words
        hotword = self._hotword() if words else None
        self._hotword_ms = self._hotword_ms + FRAME_MS if hotword else 0
        decoding = self._recogniser.busy
        held = decoding and self._hotword_ms < _HOTWORD_HOLD_MS and Fault.MATCHES_PREFIX not in self._faults
        return Heard(
            loud=sound.energy.loud,
            echo=sound.energy.echo,
            voiced=sound.voiced,
            committed=sound.committed,
            started_ms=self._detector.started_ms,
            partial=" ".join(words),
            stable_ms=self._stable_ms,
            decoding=decoding,
            hotword=None if held else hotword,
        )

    def finish(self) -> str | None:
        """End the turn and give its final transcript, which is empty for speech outside the grammar.

        As with some real recognisers, a turn of one word gets None: that word was only ever a partial.
        """
        words = self._recogniser.finish(self._detector.gain)
        self._callers_turn = False
        self.reset()
        return None if len(words) == 1 else " ".join(words)

    def reset(self) -> None:
        """Forget the turn so far, so that only what follows counts."""
        self._detector.restart()
        self._recogniser.reset()

    def close(self) -> None:
        """Give back what the call borrowed."""
        self.reset()

    def _hotword(self) -> str | None:
        hasty = Fault.MATCHES_PREFIX in self._faults
        over = hasty or self._hushed_ms >= _WORD_OVER_MS
        said = self._recogniser.words if over else self._recogniser.settled_words
        for text, words in self._hotwords.items():
            wanted = words[:1] if hasty else words
            if any(said[at : at + len(wanted)] == wanted for at in range(len(said))):
                return text
        return None
