"""The receptionist in writing: it looks a record up, reads its number back, and only then changes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reference_agent.comprehension import Request, Wish, understand
from reference_agent.dialogue import ToolCall
from reference_agent.faults import Fault
from reference_agent.wording import FORMATTED, WORDINGS, Topic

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
