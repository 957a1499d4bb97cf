"""Named lines: a step writes "{name}", and the scenario or the agent's dialogue gives the text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, TypeAdapter

from presets.values import BadValue
from scenarios.steps import Resume, Step, TakeTurn

FROM_DIALOGUE = {"ask_for_long_answer": "ask_for_long_answer", "longest_hotword": "hotwords"}
"""Lines that every scenario has, and the key of `agent.dialogue` that each comes from."""

Place = tuple[str | int, ...]

_NAMED = re.compile(r"\{\s*(\w+)\s*\}")
_STEP: TypeAdapter[Step] = TypeAdapter(Step)


def _line_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise BadValue("this cannot name a line", "use up to 64 of a-z, 0-9 and _, a letter first")
    if name in FROM_DIALOGUE:
        raise BadValue("this line has a setting of its own", f"set agent.dialogue.{FROM_DIALOGUE[name]}")
    return name


LineName = Annotated[str, AfterValidator(_line_name)]


class Mention(NamedTuple):
    name: str
    place: Place
    """From the list of steps, such as (1, "expect", "reply_has", 0)."""
    alone: bool
    """Whether it is the whole text. Only then is it filled in."""


def mentions(steps: Sequence[Step]) -> Iterator[Mention]:
    return _mentions([step.model_dump() for step in steps], ())


def _mentions(value: object, place: Place) -> Iterator[Mention]:
    if isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _mentions(entry, (*place, key))
    elif isinstance(value, str) and (named := _NAMED.search(value)):
        yield Mention(named[1], place, named[0] == value)


def may_be_null(mention: Mention, steps: Sequence[Step]) -> bool:
    """Only the whole of a turn can be left out, as when the agent needs no asking."""
    step = steps[int(mention.place[0])]
    return isinstance(step, TakeTurn) and len(step.say) == 1 and mention.place[1] == "say"


def filled(steps: Sequence[Step], lines: Mapping[str, str | None]) -> Iterator[Step]:
    """A turn whose line is null is left out, with what resumes it."""
    left_out = False
    for step in steps:
        body = _filled(step.model_dump(), lines)
        if not isinstance(step, Resume):
            left_out = isinstance(step, TakeTurn) and None in body["say"]
        if not left_out:
            yield _STEP.validate_python(body)


def _filled(value: object, lines: Mapping[str, str | None]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(entry, lines) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [_filled(entry, lines) for entry in value]
    if isinstance(value, str) and (named := _NAMED.fullmatch(value)):
        return lines[named[1]]
    return value
