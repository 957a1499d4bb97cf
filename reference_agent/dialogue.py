"""What the receptionist says. No line holds the hotword, which its own echo could otherwise match."""

import random
from dataclasses import dataclass
from itertools import cycle
from typing import Protocol

from reference_agent.settings import Style

_GREETING = (
    "Thank you for calling the Riverside Clinic where I can help you book or change an appointment today."
)
_ANSWERS = (
    "Of course I can help with that and I have several openings with the doctor later this week.",
    "The clinic is open from eight in the morning until six in the evening on every weekday.",
    "I have made a note of that and we will send you a message to confirm the new details.",
)

_HELLOS = ("Hello there.", "Riverside Clinic.", "How can I help?")
_FILLERS = ("Let me check.", "One moment.", "Let me look that up.")
_SHORT_ANSWERS = ("Yes of course.", "That is fine.", "Anything else?")
_SENTENCES = (
    *_ANSWERS,
    "We also have a nurse available on most mornings if that would suit you better.",
    "Please remember to bring your insurance card and a list of any medicines you take.",
    "There is free parking behind the building and the main entrance is on the ground floor.",
)
_STILL_THERE = "Are you still there?"

LINES = (_GREETING, *_HELLOS, *_FILLERS, *_SHORT_ANSWERS, *_SENTENCES, _STILL_THERE)


@dataclass(frozen=True)
class Prompt:
    text: str
    wait_ms: int = 0
    """The silence before it: thinking, a tool at work, or a breath."""


class Dialogue(Protocol):
    def greet(self) -> list[Prompt]: ...

    def reply(self) -> list[Prompt]: ...

    def nudge(self) -> list[Prompt]:
        """What to say, if anything, to a caller who has gone quiet."""


class _Scripted:
    def __init__(self) -> None:
        self._answers = cycle(_ANSWERS)

    def greet(self) -> list[Prompt]:
        return [Prompt(_GREETING)]

    def reply(self) -> list[Prompt]:
        return [Prompt(next(self._answers))]

    def nudge(self) -> list[Prompt]:
        return []


class _Chatty:
    """Has the habits of an agent built on a language model."""

    _SHORT_SHARE = 0.2
    _TOOL_SHARE = 0.3

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)

    def greet(self) -> list[Prompt]:
        return [Prompt(self._random.choice(_HELLOS))]

    def reply(self) -> list[Prompt]:
        draw = self._random
        thinking_ms = draw.randint(300, 1200)
        if draw.random() < self._SHORT_SHARE:
            return [Prompt(draw.choice(_SHORT_ANSWERS), thinking_ms)]
        first, second = draw.sample(_SENTENCES, 2)
        more = [Prompt(second, draw.randint(150, 350))] if draw.random() < 0.5 else []
        if draw.random() < self._TOOL_SHARE:
            return [
                Prompt(draw.choice(_FILLERS), thinking_ms),
                Prompt(first, draw.randint(1000, 2000)),
                *more,
            ]
        return [Prompt(first, thinking_ms), *more]

    def nudge(self) -> list[Prompt]:
        return [Prompt(_STILL_THERE)]


def dialogue_for(style: Style, *, seed: str) -> Dialogue:
    return _Chatty(seed) if style is Style.CHATTY else _Scripted()
