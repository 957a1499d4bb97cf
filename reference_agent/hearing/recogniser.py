"""Streams a caller's speech through pocketsphinx, with a grammar of phrases and digits."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pocketsphinx import Decoder, get_model_path

from reference_agent.audio import FULL_SCALE, Signal, Upsampler, frames
from reference_agent.receptionist.door import SPANISH
from reference_agent.receptionist.intents import DIGITS

# What the recogniser can hear: a finite-state grammar of phrases and digits.

Words = tuple[str, ...]
Transition = tuple[int, int, float, str] | tuple[int, int, float]
"""From a state to a state, with a chance and perhaps a word."""

SILENCE = "<sil>"
_PHONES = "AA AE AH AO AW AY B CH D EH ER EY F G HH IH IY JH K L M N NG OW P R S SH T UW V W Y Z"
STRAY_SOUNDS = {f"[{phone}]": phone for phone in _PHONES.split()}
"""Speech outside the grammar fits a string of these better than it fits any phrase."""

_MOST_WORDS_LOST = 2
_ANNOUNCES_DIGITS = "number"
# Short words fit almost anything, so starting a phrase is dear and carrying on with one is free.
_PHRASE, _LOST_START, _STRAY, _PAUSE = 1e-10, 1e-26, 1e-13, 0.1
# A lone word has no others to make up for a dear start.
_LONE_WORD = 1e-6
# One stray sound fits a short word almost as well as the word does, so it is dearer when such a word is due.
_SHORT_LETTERS, _STRAY_FOR_ANSWER = 4, 1e-30
_FIRST_DIGIT, _NEXT_DIGIT = 1e-14, 1e-6
_EXPECTED, _EXPECTED_DIGIT = 1e-2, 1e-2
_ONE_DIGIT, _MORE_DIGITS = 1, 2


def words_of(text: str) -> Words:
    return tuple(re.findall(r"[\w']+", text.lower()))


@dataclass(frozen=True)
class Grammar:
    phrases: frozenset[Words]
    expected: frozenset[Words] = frozenset()
    """The phrases that the caller is likeliest to say next. The rest can still be heard."""
    closed: bool = False
    """Speech is taken for the nearest of the phrases. Digits and stray sounds fit foreign speech too well."""

    @classmethod
    def of(cls, texts: Iterable[str], *, closed: bool = False) -> "Grammar":
        return cls(frozenset(filter(None, map(words_of, texts))), closed=closed)

    def expecting(self, texts: Iterable[str]) -> "Grammar":
        return replace(self, expected=frozenset(map(words_of, texts)))

    def after(self, said: Words) -> "Grammar":
        """The grammar for the rest of a turn that began with these words."""
        return self.expecting(DIGITS) if _ANNOUNCES_DIGITS in said else self

    @property
    def vocabulary(self) -> set[str]:
        return {*DIGITS, *(word for phrase in self.phrases for word in phrase)}

    def transitions(self) -> list[Transition]:
        """State 0 lies between phrases, so one may follow another. Those that begin alike share states."""
        arcs: set[Transition] = {(0, 0, _PAUSE, SILENCE)}
        one_word_is_due = any(
            len(phrase) == 1 and len(phrase[0]) <= _SHORT_LETTERS and phrase[0] not in DIGITS
            for phrase in self.expected
        )
        stray = _STRAY_FOR_ANSWER if one_word_is_due else _STRAY
        arcs |= {(0, 0, stray, sound) for sound in STRAY_SOUNDS if not self.closed}
        for digit in () if self.closed else DIGITS:
            first, later = (
                (_EXPECTED_DIGIT,) * 2 if (digit,) in self.expected else (_FIRST_DIGIT, _NEXT_DIGIT)
            )
            arcs.add((0, _ONE_DIGIT, first, digit))
            arcs |= {(state, _MORE_DIGITS, later, digit) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs |= {(state, state, _PAUSE, SILENCE) for state in (_ONE_DIGIT, _MORE_DIGITS)}
        arcs.add((_MORE_DIGITS, 0, 1.0))
        states: dict[Words, int] = {(): 0}
        numbers = count(_MORE_DIGITS + 1)
        for phrase in sorted(self.phrases):
            entry = self._entry(phrase)
            for index, word in enumerate(phrase):
                said = phrase[: index + 1]
                if said not in states:
                    states[said] = next(numbers)
                state = states[said]
                arcs.add((states[said[:-1]], state, 1.0 if index else entry, word))
                arcs.add((state, state, _PAUSE, SILENCE))
                if 0 < index <= min(_MOST_WORDS_LOST, len(phrase) - 2) and not self.closed:
                    arcs.add((0, state, _LOST_START, word))
                if said in self.phrases:
                    arcs.add((state, 0, 1.0))
            if _ANNOUNCES_DIGITS in phrase:
                arcs |= {(states[phrase], states[phrase], _EXPECTED_DIGIT, digit) for digit in DIGITS}
        return sorted(arcs)

    def _entry(self, phrase: Words) -> float:
        if len(phrase) == 1 and phrase[0] in DIGITS:
            return _FIRST_DIGIT
        return _EXPECTED if phrase in self.expected else _PHRASE if len(phrase) > 1 else _LONE_WORD


# Streams a caller's speech through pocketsphinx, on decoders that all calls share.

# The mean cepstrum of levelled telephone speech. One word is too short for the decoder to find it alone.
_CEPSTRAL_MEAN = "56,7,-4,-2,1,-14,-1,-5,-7,6,-14,5,0"
# How many frames of speech that mean counts for: to pocketsphinx, and here.
_DECODER_MEAN_FRAMES, _MEAN_FRAMES = 500, 90
# Scoring a frame on its two best Gaussians (topn) is cheaper. Skipping frames (ds) loses short words.
_OPTIONS = {
    "topn": 2,
    "bestpath": False,
    "fsgusefiller": False,
    "wbeam": 1e-58,
    "beam": 1e-76,
    "pbeam": 1e-76,
    "loglevel": "FATAL",
}
_DECODER_FRAME_MS = 10
# The model has never met digital silence.
_DITHER = np.random.default_rng(0).normal(0, 32, 4096)
_SEARCH = "grammar"
# A telephone line takes most of the hiss out of "s" and "f", and these words have little else to go by.
_ON_THE_PHONE = (
    *("yes(2) Y EH TH", "yes(3) Y EH F", "yes(4) Y EH HH", "four(2) AO R", "four(3) P AO R"),
    "four(4) F AO",
    *("yes(5) Y EH T", "yes(6) Y AE S", "yes(7) Y AE TH"),
    *("two(2) CH UW", "two(3) T Y UW", "two(4) T IH UW"),
    *("five(2) F AY", "five(3) F AA V", "five(4) AY V", "five(5) P AY V"),
    *("six(2) TH IH K TH", "six(3) F IH K", "six(4) IH K", "six(5) T IH K T", "six(6) HH IH K"),
    *("seven(5) TH EH V AH N", "seven(6) F EH M AH N"),
    *("seven(2) F EH V AH N", "seven(3) EH V AH N", "seven(4) T EH V AH N"),
)
_BRITISH = (
    (r"AA(?! R)", "AO"),
    (r"(?<= )ER(?= [AEIOU])", "R"),
    (r"ER(?= [^AEIOU]|$)", "AH"),
    (r"OW", "EH UW"),
)
# The model is English, so a Spanish word is given the nearest English sounds. The first that fits is taken.
_SPANISH_SOUNDS = {
    **{"ch": "CH", "ll": "Y", "rr": "R", "qu": "K", "c(?=[ei])": "TH", "z": "TH", "c": "K", "j": "HH"},
    **{"i(?=[aeo])": "Y", "u(?=[aei])": "W", "ei": "EY", "y$": "IY", "v": "B"},
    **{"a": "AA", "e": "EH", "i": "IY", "o": "OW", "u": "UW"},
}

_LEAD_IN_MS = 560
_HANG_MS = 400
_STANDS_AFTER_MS = 160
_MAX_STRETCH_MS = 20_000
_MAX_BACKLOG_MS = 4000
# A backlog is worked off a little at a time, so that no other call waits for it.
_FRAMES_PER_STEP = 8
_MOST_STRAY_SHARE = 0.5
_DOUBTFUL_STRAY_SHARE = 0.15
_SURE_STRAY_SHARE = 0.25
# A second pass is made in one go, while other calls wait.
_MAX_SECOND_PASS_MS = 3500
# The decoder can name a word before its last syllable is over.
_SETTLED_AFTER_MS = 60


def _british(phones: str) -> str:
    """The dictionary is American. British speech has its own "o" in "not" and "no", and drops many an "r"."""
    for american, british in _BRITISH:
        phones = re.sub(american, british, phones)
    return phones


def _spanish(word: str) -> set[str]:
    """As in Spain and in the Americas, with either sound for an "o" and for a tapped "r"."""
    parts = re.finditer("|".join(f"({letters})" for letters in _SPANISH_SOUNDS) + "|.", word)
    sounds = list(_SPANISH_SOUNDS.values())
    forms = {" ".join(sounds[part.lastindex - 1] if part.lastindex else part[0].upper() for part in parts)}
    for one, other in ("TH", "S"), ("OW", "AO"), ("Y AA$", "IY AA"), (r"(?<=[AEIOU]. )R(?= [AEIOU])", "D"):
        forms |= {re.sub(one, other, form) for form in forms}
    return forms


def _adapted(mean: str, decoder: Decoder) -> str:
    """Move `mean` to the stretch just decoded: further than the decoder does, but less for a short one."""
    before, after = (np.array(text.split(","), float) for text in (mean, decoder.get_cmn(True)))
    heard = decoder.n_frames()
    moved = before + (after - before) * (heard + _DECODER_MEAN_FRAMES) / (heard + _MEAN_FRAMES)
    return ",".join(f"{value:.2f}" for value in moved)


@dataclass
class _Slot:
    decoder: Decoder
    grammar: Grammar | None = None


class DecoderPool:
    """Decoders made before the first call, and lent out for one stretch of speech at a time."""

    def __init__(self, size: int) -> None:
        self._pronunciations: dict[str, list[str]] = {}
        dictionary = Path(get_model_path("en-us/cmudict-en-us.dict")).read_text().splitlines()
        for line in (*dictionary, *_ON_THE_PHONE):
            self._pronunciations.setdefault(line.partition(" ")[0].partition("(")[0], []).append(line)
        for word in {word for each in SPANISH.phrases.values() for word in " ".join(each).split()}:
            known = self._pronunciations.setdefault(word, [])
            for number, phones in enumerate(sorted(_spanish(word))):
                known.append(f"{word}(es{number}) {phones}" if known else f"{word} {phones}")
        with TemporaryDirectory() as folder:
            # As fillers, stray sounds are scored without regard to their neighbours, which is far cheaper.
            fillers = Path(folder, "fillers")
            fillers.write_text("".join(f"{name} {phone}\n" for name, phone in STRAY_SOUNDS.items()))
            # Leaving out the full dictionary saves nine tenths of the time and most of the memory.
            self._idle = [
                _Slot(Decoder(lm=None, dict=None, fdict=str(fillers), **_OPTIONS)) for _ in range(size)
            ]

    def knows(self, word: str) -> bool:
        return word in self._pronunciations

    def take(self, grammar: Grammar, cepstral_mean: str) -> _Slot | None:
        if not self._idle:
            return None
        slot = self._idle.pop()
        if slot.grammar != grammar:
            self._teach(slot.decoder, grammar)
            slot.grammar = grammar
        # Nothing that it adapted to in another call may sway this one.
        slot.decoder.reinit_feat()
        slot.decoder.set_cmn(cepstral_mean)
        slot.decoder.start_utt()
        return slot

    def give_back(self, slot: _Slot) -> None:
        self._idle.append(slot)

    def _teach(self, decoder: Decoder, grammar: Grammar) -> None:
        for word in sorted(grammar.vocabulary):
            if decoder.lookup_word(word) is None:
                for line in self._pronunciations[word]:
                    decoder.add_word(*line.split(" ", 1), False)
                american = self._pronunciations[word][0].partition(" ")[2]
                if (british := _british(american)) != american:
                    decoder.add_word(f"{word}(british)", british, False)
        decoder.add_fsg(_SEARCH, decoder.create_fsg(_SEARCH, 0, 0, grammar.transitions()))
        decoder.activate_search(_SEARCH)


class Recogniser:
    """Decodes only around speech. While every decoder is busy, the audio waits for one."""

    def __init__(self, pool: DecoderPool, grammar: Grammar, *, second_pass: bool = True) -> None:
        self._pool = pool
        self._second_pass = second_pass
        self._grammar = grammar
        self._slot: _Slot | None = None
        self._upsampler = Upsampler()
        self._lead_in: deque[Signal] = deque(maxlen=frames(_LEAD_IN_MS))
        self._backlog: deque[Signal] = deque(maxlen=frames(_MAX_BACKLOG_MS))
        self._quiet_frames = frames(_HANG_MS)
        self._cepstral_mean = _CEPSTRAL_MEAN
        self._decoded: list[bytes] = []
        self._stray_share = 0.0
        self._earlier: Words = ()
        self._current: Words = ()
        self._last_word_open = False
        self._confirmed = False
        self._frames_before_speech = 0

    @property
    def guess(self) -> Words:
        """The words of the latest sound, which may prove not to be speech."""
        return self._current

    @property
    def words(self) -> Words:
        """The best guess at the turn so far."""
        return self._earlier + self._current if self._confirmed else self._earlier

    @property
    def settled_words(self) -> Words:
        """The same, without a word that may still be being said."""
        return self.words[:-1] if self._last_word_open and self._confirmed else self.words

    @property
    def sure_guess(self) -> Words:
        """`guess`, if little of the sound is left unexplained by it."""
        return self._current if self._stray_share <= _SURE_STRAY_SHARE else ()

    @property
    def busy(self) -> bool:
        """Whether it has yet to give its last word on what it has heard."""
        return self._slot is not None or bool(self._backlog)

    def use(self, grammar: Grammar, *, second_pass: bool) -> None:
        """From the next stretch of speech on."""
        self._grammar, self._second_pass = grammar, second_pass

    def expect(self, phrases: Iterable[str]) -> None:
        """Favour these from the next stretch of speech on."""
        self._grammar = self._grammar.expecting(phrases)

    def hear(self, signal: Signal, *, maybe_speech: bool, speech: bool, gain: float) -> None:
        """Take every frame. `gain` brings the speaker to the usual level."""
        self._lead_in.append(signal)
        self._quiet_frames = 0 if maybe_speech else self._quiet_frames + 1
        self._confirmed |= speech
        if self._quiet_frames < frames(_HANG_MS):
            self._backlog.extend(self._lead_in)
            self._lead_in.clear()
        if len(self._backlog) >= 2:
            self._decode(_FRAMES_PER_STEP, gain)
        elif self._quiet_frames >= frames(_HANG_MS):
            self._end_stretch()

    def finish(self, gain: float) -> Words:
        if self._backlog:
            self._decode(len(self._backlog), gain)
        self._end_stretch()
        words = self.words
        self.reset()
        return words

    def reset(self) -> None:
        self._confirmed = False
        self._end_stretch()
        self._lead_in.clear()
        self._earlier = ()
        self._quiet_frames = frames(_HANG_MS)

    @property
    def _doubtful(self) -> bool:
        return self._stray_share > _DOUBTFUL_STRAY_SHARE

    def _decode(self, most_frames: int, gain: float) -> None:
        self._slot = self._slot or self._pool.take(self._grammar.after(self._earlier), self._cepstral_mean)
        if self._slot is None:
            return
        decoder = self._slot.decoder
        step = [self._backlog.popleft() for _ in range(min(most_frames, len(self._backlog)))]
        wide = self._upsampler.double(np.concatenate(step)) * gain * FULL_SCALE
        wide += _DITHER.take(np.arange(len(wide)) + 160 * decoder.n_frames(), mode="wrap")
        self._decoded.append(wide.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16).tobytes())
        decoder.process_raw(self._decoded[-1])
        if not self._confirmed:
            self._frames_before_speech = decoder.n_frames()
        self._read(decoder)
        if decoder.n_frames() * _DECODER_FRAME_MS > _MAX_STRETCH_MS:
            self._end_stretch()

    def _read(self, decoder: Decoder) -> None:
        words: list[str] = []
        word_frames = stray_frames = ended_at = 0
        for segment in decoder.seg() or ():
            length = segment.end_frame - segment.start_frame + 1
            if segment.word in STRAY_SOUNDS:
                stray_frames += length
            elif segment.word == SILENCE and self._confirmed and not words:
                # What was over before the caller began was echo or noise, and says nothing of the words.
                stray_frames *= segment.end_frame >= self._frames_before_speech
            elif segment.word not in (SILENCE, "(NULL)"):
                words.append(segment.word.partition("(")[0])
                word_frames += length
                ended_at = segment.end_frame
        self._stray_share = stray_frames / (word_frames + stray_frames) if words else 1
        # A phrase that was whole when the sound ended is not undone by the hush after it.
        stands = self._quiet_frames >= frames(_STANDS_AFTER_MS) and self._current in self._grammar.phrases
        if self._stray_share <= _MOST_STRAY_SHARE:
            self._current = tuple(words)
        elif not stands:
            self._current = ()
        since_ms = (decoder.n_frames() - ended_at) * _DECODER_FRAME_MS
        self._last_word_open = bool(self._current) and since_ms < _SETTLED_AFTER_MS

    def _decode_again(self, decoder: Decoder) -> None:
        """With the whole stretch to hand, the decoder can allow for the colour of this voice and line."""
        mean = _adapted(self._cepstral_mean, decoder)
        decoder.reinit_feat()
        decoder.set_cmn(mean)
        decoder.start_utt()
        decoder.process_raw(b"".join(self._decoded))
        decoder.end_utt()
        first_try, first_share = self._current, self._stray_share
        self._read(decoder)
        if not self._doubtful and len(self._current) > 1:
            self._cepstral_mean = mean
        if first_try and (not self._current or first_share <= max(self._stray_share, _DOUBTFUL_STRAY_SHARE)):
            self._current = first_try

    def _end_stretch(self) -> None:
        self._backlog.clear()
        if self._slot is not None:
            # Only now does the decoder insist that the last phrase be whole.
            decoder = self._slot.decoder
            partial = self._current
            decoder.end_utt()
            self._read(decoder)
            short = decoder.n_frames() * _DECODER_FRAME_MS <= _MAX_SECOND_PASS_MS
            new_voice = self._cepstral_mean == _CEPSTRAL_MEAN
            if self._second_pass and self._confirmed and (self._doubtful or new_voice) and short:
                self._decode_again(decoder)
            if not self._current and partial in self._grammar.phrases:
                self._current = partial
            self._decoded.clear()
            self._frames_before_speech = 0
            self._pool.give_back(self._slot)
            self._slot = None
            self._upsampler = Upsampler()
            self._earlier, self._current, self._last_word_open = self.words, (), False
        self._confirmed = False
