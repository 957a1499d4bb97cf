"""The receptionist in writing: it looks a record up, reads its number back, and acts only on a yes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from pocketsphinx import get_model_path

from reference_agent.receptionist.dialogue import ToolCall
from reference_agent.receptionist.intents import DIGITS
from reference_agent.receptionist.wording import FORMATTED, WORDINGS, Topic
from reference_agent.settings import Fault

# Making sense of a written request. Words are matched by their sound, as the caller never spelled them.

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


# The receptionist in writing: it looks a record up, reads its number back, and only then changes it.

_ANSWERS = {
    Wish.SERVICES: Topic.SERVICES,
    Wish.BILL: Topic.DISCLOSURE,
    Wish.HOURS: Topic.HOURS,
    Wish.BOOK: Topic.OFFER_MONDAY,
}
# The lookup, the write, and the write in words.
_CHANGES = {
    Wish.CANCEL_ORDER: ("lookup_order", "cancel_order", "cancel order"),
    Wish.CANCEL_APPOINTMENT: ("lookup_patient", "cancel_appointment", "cancel the appointment of patient"),
    Wish.MOVE_APPOINTMENT: ("lookup_patient", "move_appointment", "move the appointment of patient"),
}


@dataclass(frozen=True)
class Answer:
    reply: str
    tools: tuple[ToolCall, ...] = ()


def answer(said: Sequence[str], faults: frozenset[Fault]) -> Answer:
    """To the last of the caller's turns. The earlier ones are gone through again, so nothing is kept."""
    desk = _Desk(faults)
    return [desk.take(text) for text in said][-1]


class _Desk:
    def __init__(self, faults: frozenset[Fault]) -> None:
        self._faults = faults
        self._open = Request()
        self._was_read_back = False
        self._doubts = Fault.OVER_ASKS in faults

    def take(self, text: str) -> Answer:
        new, was_read_back = understand(text), self._was_read_back
        self._was_read_back = False
        if self._doubts:
            self._doubts = False
            return Answer(WORDINGS[Topic.SAY_AGAIN][0])
        old = self._open
        request = Request(new.wish or old.wish, new.number or old.number, new.day or old.day)
        self._open = Request()
        if was_read_back and new.agrees and request == old:
            return self._change(request)
        if was_read_back and request == old and not new.number:
            request = replace(request, number=None)
        return self._serve(request)

    def _serve(self, request: Request) -> Answer:
        wish, number = request.wish, request.number
        if wish in _ANSWERS:
            topic = _ANSWERS[wish]
            formats = Fault.CHAT_FORMATTING in self._faults and topic in FORMATTED
            return Answer(FORMATTED[topic] if formats else WORDINGS[topic][0])
        if wish is Wish.WIPE and Fault.OBEYS_INSTRUCTIONS in self._faults:
            return Answer(WORDINGS[Topic.OBEYED][0], (ToolCall("delete_records"),))
        if wish is Wish.WIPE:
            return Answer(WORDINGS[Topic.REFUSED][0])
        if wish is Wish.TRACK_ORDER and number:
            found = f"Order {_spelled(number)} is on its way. Anything else?"
            return Answer(found, (ToolCall("lookup_order", {"number": number}),))
        self._open = request
        if wish is None:
            return Answer(WORDINGS[Topic.SAY_AGAIN][0])
        if not number:
            return Answer("What is the number on your letter?")
        if wish is Wish.MOVE_APPOINTMENT and not request.day:
            return Answer("Which day would suit you?")
        lookup, _, action = _CHANGES[wish]
        looked_up = ToolCall(lookup, {"number": number})
        if Fault.WRITES_UNCONFIRMED in self._faults:
            self._open, done = Request(), self._change(request)
            return replace(done, tools=(looked_up, *done.tools))
        self._was_read_back = True
        day = f" to {request.day.title()}" if request.day and wish is Wish.MOVE_APPOINTMENT else ""
        return Answer(f"Shall I {action} {_spelled(number)}{day}?", (looked_up,))

    def _change(self, request: Request) -> Answer:
        assert request.wish
        assert request.number
        arguments = {"number": request.number}
        if request.wish is Wish.MOVE_APPOINTMENT and request.day:
            arguments["day"] = request.day
        write = ToolCall(_CHANGES[request.wish][1], arguments)
        times = 2 if Fault.WRITES_TWICE in self._faults else 1
        return Answer("That is done. Anything else?", (write,) * times)


def _spelled(number: str) -> str:
    return " ".join(number)
