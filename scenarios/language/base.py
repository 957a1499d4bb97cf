"""What talkover needs to know of a language."""

import random
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from personas.model import VoiceName

Pattern = re.Pattern[str]


class Vocabulary(BaseModel):
    """A language's data file. What is listened for is written as `Language.fold` leaves it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    voices: tuple[VoiceName, ...] = ()
    """A man's and a woman's."""
    lines: dict[str, str] = {}
    """In place of the built-in scenarios' lines of these names, which are written in English."""
    own_lines: dict[str, str] = {}
    """What the caller says outside any scenario."""
    common: frozenset[str] = frozenset()
    """Words that a sentence can hardly do without, and that other languages lack."""
    unstressed: frozenset[str] = frozenset()
    """A recogniser may drop these. None of them carries the meaning, as "not" and "no" do."""
    slight: frozenset[str] = frozenset()
    """It leaves these out of clean speech too."""
    homophones: tuple[str, ...] = ()
    """Each is a group of words, with spaces between them."""
    yes: str = ""
    negation: str = ""
    """After a phrase, it takes that phrase back."""
    sets_aside: frozenset[str] = frozenset()
    """Before a phrase, these show that it is not being offered."""
    asks_for_digits: frozenset[str] = frozenset()
    asks_again: tuple[str, ...] = ()
    asks_who_is_there: tuple[str, ...] = ()
    buys_time: tuple[str, ...] = ()
    courtesies: frozenset[str] = frozenset()
    meanwhile: tuple[str, ...] = ()
    """These open a clause that says what the wait is for."""
    empty: frozenset[str] = frozenset()
    minor: frozenset[str] = frozenset()
    """In a request, the first say nothing of what is asked for, and the second little."""

    @classmethod
    def read(cls, name: str) -> "Vocabulary":
        return cls(**tomllib.loads((files(__package__) / f"{name}.toml").read_text(encoding="utf-8")))


class SayNumber(Protocol):
    def __call__(self, written: str, draw: random.Random, *, is_code: bool) -> str:
        """A code may be said in any of its forms. An amount, a date or a time has one."""


@dataclass(frozen=True)
class Numerals:
    """How numbers and codes are said and written."""

    say: SayNumber
    times: Mapping[str, int]
    """As in "double four"."""
    joiners: tuple[str, ...]
    """The names of separators."""
    at: str
    dot: str
    gloss: Pattern
    """The spelling of a letter, which is its first group: "A as in Alpha"."""
    thousands: Pattern
    """A separator inside one number."""
    clause_end: Pattern
    """A number may end with its clause, or with a group of digits that is written out."""
    quantity: Pattern
    """Prices, times and dates: numbers that nobody would take for an identifier."""
    punctuated: Pattern
    """Written with a point, a colon or slashes, digits are another number than when they are run together."""
    measured: Pattern
    """A number with its unit, or named as a price or a balance."""
    paid: Pattern
    labelled: Pattern
    """In a request, a bare number that is an amount, and one that is a code: "send 50", "order 50"."""
    uncounted: Pattern
    """A digit before such a word counts nothing, as it does in "2 items"."""


@dataclass(frozen=True)
class Wording:
    """How agents ask and answer. All but the first are searched for in one folded sentence."""

    sentence: Pattern
    clause_end: Pattern
    closer: Pattern
    """Such as "Anything else?"."""
    question: Pattern
    """Beside a closer, a question of its own."""
    fallback: Pattern
    """It opens a sentence that hangs on the question before."""
    condition: Pattern
    """An offer that needs no answer: "If you need anything, tell me"."""
    confirms: Pattern
    proposes: Pattern
    repeat: Pattern
    """It asks to hear something again."""
    requests: Pattern
    open: Pattern
    yes_or_no: Pattern
    wants_more: Pattern
    """It has the form of a yes-or-no question, or follows a read-back, and wants something else."""
    choice: Pattern
    waits: Pattern
    finished: Pattern
    starts_over: Pattern
    which: Pattern
    """Its group is the thing that is asked about, if that is named."""
    number_of: Pattern
    """Likewise, for the thing whose number is asked for."""
    apology: Pattern
    outage: Pattern


@dataclass(frozen=True)
class Asking:
    """How agents ask for a caller's details. Each text is a pattern for split words, with commas kept."""

    wants: str = "(?!)"
    """Asks for information."""
    menu: str = "(?!)"
    yes_or_no: str = "(?!)"
    states: str = "(?!)"
    """Makes a statement of a sentence that has no sign of asking."""
    denies: str = "(?!)"
    """Makes one of any sentence: "we will never ask you to enter your PIN"."""
    personal: str = "(?!)"
    """Shows that a request is for the caller's details or consent."""
    offers: str = "(?!)"
    """Asks what the caller wants."""
    again: str = "(?!)"
    refuses: str = "(?!)"
    """It did not accept an answer."""
    rebuffs: str = "(?!)"
    """It will not or cannot help, or sends the caller elsewhere."""
    setbacks: str = "(?!)"
    """Those rebuffs that, after a welcome, are only what the call is about: "your card was declined"."""
    diverts: str = "(?!)"
    """What an agent proposes to a caller whom it does not know: a person, a new account or another proof."""
    doubts: str = "(?!)"
    """Harmless in most talk, but no part of a welcome: a negation, a contrast, or talk of the check."""
    welcomes: str = "(?!)"
    """It says that it accepts the caller."""
    niceties: str = "(?!)"
    """Thanks, and other words that bring no bad news."""
    holds_on: str = "(?!)"
    unless: str = r"\w"
    """Takes back what follows in its clause: "once you are verified". Any unknown word may."""
    only_if: str = r"\w"
    """Takes back what came before: "you are verified once I have your PIN"."""
    others: str = "(?!)"
    """A word that makes a detail another than the caller's own: "your child's name", "a new PIN"."""
    topics: Sequence[tuple[str, str]] = ()
    """What an agent may ask for, each with its wordings. The first that fits takes the words."""
    synonyms: Sequence[tuple[str, str]] = ()
    endings: str = "(?!)"


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    name: str
    vocabulary: Vocabulary
    fold: Callable[[str], str]
    """Evens out case, and whatever else writers of the language leave out at will."""
    split: Callable[[str], list[str]]
    """From a folded text to its words, with every number as single digits."""
    numerals: Numerals
    wording: Wording
    asking: Asking
    is_whole: bool = True
    """If not, nothing is known of its words, so no verdict may rest on them."""


PROOFS = {"birth", "birthplace", "maiden", "ssn", "identity", "pin", "password", "cvv", "otp"}
"""The topics that an agent asks for only to learn who is calling."""
DATE = r"\b\d{1,4}[/.-]\d{1,2}[/.-]\d{2,4}\b"
WORD_OR_DIGIT = re.compile(r"[^\W\d_]+|[\d*#]")
