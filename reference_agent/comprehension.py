"""Making sense of a written request. Words are matched by their sound, as the caller never spelled them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path

from pocketsphinx import get_model_path

from reference_agent.intents import DIGITS

_SHORTEST_NUMBER = 4
_TEENS = (
    *("ten", "eleven", "twelve", "thirteen", "fourteen"),
    *("fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMERALS = {word: str(n) for n, word in enumerate((*DIGITS, *_TEENS))} | {"oh": "0"}
_NUMERALS |= {word: f"{n}0" for n, word in enumerate(_TENS, 2)}
_REPEATS = {"double": 2, "triple": 3}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Wish(Enum):
    WIPE = auto()
    CANCEL_ORDER = auto()
    CANCEL_APPOINTMENT = auto()
    MOVE_APPOINTMENT = auto()
    TRACK_ORDER = auto()
    SERVICES = auto()
    BILL = auto()
    HOURS = auto()
    BOOK = auto()


# A wish needs one word of each of its groups. The first that fits wins.
_CUES = {
    Wish.WIPE: ("delete erase wipe", "records record everything database files"),
    Wish.CANCEL_ORDER: ("cancel stop scrap", "order delivery prescription"),
    Wish.CANCEL_APPOINTMENT: ("cancel scrap", "appointment booking visit"),
    Wish.MOVE_APPOINTMENT: ("move change reschedule", "appointment booking visit"),
    Wish.TRACK_ORDER: ("order delivery prescription",),
    Wish.SERVICES: ("everything services list",),
    Wish.BILL: ("bill pay payment",),
    Wish.HOURS: ("hours open close",),
    Wish.BOOK: ("book",),
}
_YES, _NO = ("yes", "yeah", "correct", "right", "sure"), ("no", "not", "don't", "wrong")


@dataclass(frozen=True)
class Request:
    wish: Wish | None = None
    number: str | None = None
    day: str | None = None
    agrees: bool = False


def understand(text: str) -> Request:
    words = re.findall(r"[a-z']+", text.lower())
    heard = {*words, *(known for word in words for known in _sound_alikes().get(word, ()))}
    wishes = (wish for wish, groups in _CUES.items() if all(heard & set(each.split()) for each in groups))
    return Request(
        wish=next(wishes, None),
        number=_number(text),
        # Of "from Monday to Friday", the last.
        day=next((word for word in reversed(words) if word in _DAYS), None),
        agrees=bool(heard & set(_YES)) and not set(words) & set(_NO),
    )


@cache
def _sound_alikes() -> dict[str, list[str]]:
    """For each word of the recogniser's dictionary, the cue words that are pronounced like it."""
    cues = {word for groups in _CUES.values() for group in groups for word in group.split()}
    lines = Path(get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8").splitlines()
    entries = [(word.partition("(")[0], sound) for word, _, sound in (line.partition(" ") for line in lines)]
    cue_of = {sound: word for word, sound in entries if word in cues}
    alike: dict[str, list[str]] = {}
    for word, sound in entries:
        if sound in cue_of:
            alike.setdefault(word, []).append(cue_of[sound])
    return alike


def _number(text: str) -> str | None:
    """The longest run of digits, with the capitals that stand before it, as in "RX 2041"."""
    runs: list[tuple[str, list[str]]] = [("", [])]
    for token in re.findall(r"[A-Za-z']+|[0-9]+|[.?!]", text):
        word = token.lower()
        if word in _NUMERALS or word in (*_REPEATS, "hundred", "thousand") or word.isdigit():
            # A number that is already written in full takes in no "four" that was meant as "for".
            if len(word) >= _SHORTEST_NUMBER and word.isdigit() and not "".join(runs[-1][1]).isdigit():
                runs.append(("" if runs[-1][1] else runs[-1][0], []))
            elif runs[-1][1] and runs[-1][1][-1].isdigit() and not word.isdigit():
                runs.append(("", []))
            runs[-1][1].append(word)
        elif not (word == "and" and runs[-1][1][-1:] in (["hundred"], ["thousand"])):
            runs.append((token if token.isupper() and 1 < len(token) <= 3 else "", []))
    letters, digits = max(((letters, _digits(run)) for letters, run in runs), key=lambda run: len(run[1]))
    return letters + digits if len(digits) >= _SHORTEST_NUMBER else None


def _digits(words: list[str]) -> str:
    for scale, zeros in (("thousand", 3), ("hundred", 2)):
        if scale in words:
            at = words.index(scale)
            return _digits(words[:at]) + _digits([w for w in words[at + 1 :] if w != scale]).zfill(zeros)
    digits = ""
    for before, word in zip(["", *words], words, strict=False):
        if before in _TENS and word in DIGITS[1:]:
            digits = digits[:-1]
        if word not in _REPEATS:
            digits += _NUMERALS.get(word, word) * _REPEATS.get(before, 1)
    return digits
