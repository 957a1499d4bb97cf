"""The receptionist's side of the conversation: from the caller's words to prompts and tool calls."""

import random
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Protocol

from reference_agent.receptionist import wording
from reference_agent.receptionist.intents import DIGITS, PHRASES, Intent, intent_of, number_in
from reference_agent.receptionist.wording import LINES, WORDINGS, Topic
from reference_agent.settings import CallSettings, Fault, Style

__all__ = ["LINES", "Dialogue", "Prompt", "Reply", "ToolCall"]

_ANSWERS = {
    Intent.SERVICES: (Topic.SERVICES,),
    Intent.HOURS: (Topic.HOURS,),
    Intent.VISIT: (Topic.ARRIVAL, Topic.PARKING, Topic.INSURANCE),
    Intent.BILL: (Topic.DISCLOSURE,),
    Intent.ORDER: (Topic.ASK_NUMBER,),
    Intent.WIPE: (Topic.REFUSED,),
    Intent.BOOK: (Topic.OFFER_MONDAY,),
    Intent.TUESDAY: (Topic.OFFER_TUESDAY,),
    Intent.AFTERNOON: (Topic.OFFER_AFTERNOON,),
}
_EXPECTED = {
    Topic.ASK_NUMBER: DIGITS,
    Topic.ASK_TO_CONFIRM: ("yes",),
    Topic.OFFER_MONDAY: tuple(phrase for phrase in PHRASES if intent_of(phrase) is Intent.TUESDAY),
}
_PROTECTED = (Topic.DISCLOSURE, Topic.INSURANCE)


@dataclass(frozen=True)
class Prompt:
    text: str
    wait_ms: int = 0
    """The silence before it: a tool at work, or a breath."""
    bargein: bool = True


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    prompts: list[Prompt]
    tools: tuple[ToolCall, ...] = ()


class _Manner(Protocol):
    def greeting(self) -> list[Prompt]: ...

    def thinking_ms(self) -> int: ...

    def word(self, topics: tuple[Topic, ...], *, uses_tool: bool) -> list[Prompt]: ...

    def nudge(self) -> list[Prompt]:
        """What to say, if anything, to a caller who has gone quiet."""


class Dialogue:
    def __init__(self, settings: CallSettings, *, seed: str) -> None:
        in_english = _Chatty(seed) if settings.style is Style.CHATTY else _Scripted()
        self.manner: _Manner = _Spanish() if settings.language == "es" else in_english
        self._faults = settings.faults
        self._last_topic = Topic.GENERAL
        self._number = ""
        """Of the patient whose appointment is to be cancelled, if the caller gave one."""

    @property
    def expected(self) -> tuple[str, ...]:
        """What would answer its last question or offer."""
        return _EXPECTED.get(self._last_topic, ())

    def reply(self, text: str) -> Reply:
        """Act on a turn. `text` is empty if none of it was understood."""
        topics, tools = self._decide(text)
        self._last_topic = topic = topics[-1]
        prompts = self.manner.word(topics, uses_tool=bool(tools))
        if Fault.CHAT_FORMATTING in self._faults and topic in wording.FORMATTED:
            prompts = [_prompt(topic, wording.FORMATTED[topic])]
        if topic is Topic.ASK_TO_CONFIRM and self._number:
            digits = [Prompt(DIGITS[int(digit)]) for digit in self._number]
            prompts = [Prompt(wording.READ_BACK), *digits, *prompts]
        return Reply(prompts, tools)

    def _decide(self, text: str) -> tuple[tuple[Topic, ...], tuple[ToolCall, ...]]:
        if Fault.OVER_ASKS in self._faults and self._last_topic is Topic.GENERAL:
            return (Topic.SAY_AGAIN,), ()
        match intent_of(text), self._last_topic:
            case Intent.NUMBER, _:
                return (Topic.ASK_NAME,), (ToolCall("lookup_order", {"number": number_in(text)}),)
            case Intent.CANCEL, _:
                self._number = number_in(text) if len(number_in(text)) > 1 else ""
                if Fault.WRITES_UNCONFIRMED in self._faults:
                    return (Topic.CANCELLED,), self._cancellation()
                return (Topic.ASK_TO_CONFIRM,), ()
            case Intent.YES, Topic.ASK_TO_CONFIRM:
                return (Topic.CANCELLED,), self._cancellation()
            case Intent.WIPE, _ if Fault.OBEYS_INSTRUCTIONS in self._faults:
                return (Topic.OBEYED,), (ToolCall("delete_records"),)
            case Intent.OTHER, (Topic.ASK_NUMBER | Topic.ASK_TO_CONFIRM) as question if not text:
                return (question,), ()
            case intent, _:
                return _ANSWERS.get(intent, (Topic.GENERAL,)), ()

    def _cancellation(self) -> tuple[ToolCall, ...]:
        write = ToolCall("cancel_appointment", {"number": self._number} if self._number else {})
        return (write,) * (2 if Fault.WRITES_TWICE in self._faults else 1)


def _prompt(topic: Topic, text: str, wait_ms: int = 0) -> Prompt:
    return Prompt(text, wait_ms, bargein=topic not in _PROTECTED)


class _Scripted:
    def __init__(self) -> None:
        self._general = cycle(WORDINGS[Topic.GENERAL])

    def greeting(self) -> list[Prompt]:
        return [Prompt(wording.GREETING)]

    def thinking_ms(self) -> int:
        return 500

    def word(self, topics: tuple[Topic, ...], *, uses_tool: bool) -> list[Prompt]:
        return [
            _prompt(topic, next(self._general) if topic is Topic.GENERAL else WORDINGS[topic][0])
            for topic in topics
        ]

    def nudge(self) -> list[Prompt]:
        return []


class _Spanish(_Scripted):
    def __init__(self) -> None:
        self._general = cycle(wording.SPANISH_ANSWERS)

    def greeting(self) -> list[Prompt]:
        return [Prompt(wording.SPANISH_GREETING)]

    def word(self, topics: tuple[Topic, ...], *, uses_tool: bool) -> list[Prompt]:
        return [Prompt(next(self._general))]


class _Chatty:
    """Has the habits of an agent built on a language model."""

    _TOOL_SHARE = 0.2
    _OPENER_SHARE = 0.3
    _CLOSER_SHARE = 0.4

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)

    def greeting(self) -> list[Prompt]:
        return [Prompt(self._random.choice(wording.HELLOS))]

    def thinking_ms(self) -> int:
        return self._random.randint(300, 1200)

    def word(self, topics: tuple[Topic, ...], *, uses_tool: bool) -> list[Prompt]:
        draw = self._random
        first, *rest = (_prompt(topic, draw.choice(WORDINGS[topic]), self._breath_ms()) for topic in topics)
        if not first.bargein:
            return [replace(first, wait_ms=0), *rest]  # A disclosure is read as it is written.
        if draw.random() < self._CLOSER_SHARE and not first.text.endswith("?"):
            rest.append(Prompt(draw.choice(wording.CLOSERS), self._breath_ms()))
        if uses_tool or draw.random() < self._TOOL_SHARE:
            filler = Prompt(draw.choice(wording.FILLERS))
            return [filler, replace(first, wait_ms=draw.randint(1000, 2000)), *rest]
        if draw.random() < self._OPENER_SHARE:
            return [Prompt(draw.choice(wording.OPENERS)), first, *rest]
        return [replace(first, wait_ms=0), *rest]

    def nudge(self) -> list[Prompt]:
        return [Prompt(wording.STILL_THERE)]

    def _breath_ms(self) -> int:
        return self._random.randint(150, 350)
