"""How planning words what is wrong, and gathers it so that one try reports everything."""

import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from heapq import nsmallest

from orchestrator.errors import InputError, Problem
from personas.voices.base import VoiceError
from presets.model import BadValue

MAX_PROBLEMS = 50

_COMPARED_NAMES, _COMPARED_CHARS = 12, 40
_MAX_CAUSE_CHARS = 300

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 80


def refusal(field: str, cause: str, fix: str) -> InputError:
    return InputError(Problem(field, cause, fix))


def from_validator(field: str, error: ValueError) -> Problem:
    if isinstance(error, BadValue | VoiceError):
        cause, fix = error.cause, error.fix
    else:
        cause, fix = str(error), "correct the value"
    cause = cause if len(cause) <= _MAX_CAUSE_CHARS else f"{cause[:_MAX_CAUSE_CHARS]}..."
    return Problem(field, cause, fix)


def child(field: str, *steps: str | int) -> str:
    """The path of a key or an item, such as `matrix.preset[2].snr_db`."""
    for step in steps:
        if isinstance(step, int):
            field = f"{field}[{step}]"
        else:
            key = step if step.isprintable() and 0 < len(step) <= 80 else shown(step)
            field = f"{field}.{key}" if field else key
    return field


def shown(value: object) -> str:
    """A user's value as a message quotes it: short, and with control characters escaped."""
    if value is None:
        return "an empty value"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return str(value).lower() if isinstance(value, bool) else _BRIEF.repr(value)


def nearest(name: object, valid: Iterable[str]) -> str:
    """The fix for an unknown name."""
    names = list(valid)
    # difflib is slow, so it sees only the starts of the few names that are made of the most similar letters.
    wanted = str(name)[:_COMPARED_CHARS].lower()
    starts, letters = {each[:_COMPARED_CHARS]: each for each in names}, set(wanted)
    likely = nsmallest(_COMPARED_NAMES, starts, key=lambda start: len(letters.symmetric_difference(start)))
    if close := get_close_matches(wanted, likely):
        return f"use {' or '.join(child('', starts[start]) for start in close)}"
    return f"use one of {', '.join(child('', name) for name in names[:30])}"


class Problems:
    def __init__(self) -> None:
        self.found: dict[Problem, None] = {}
        self._count = 0

    def add(self, field: str, cause: str, fix: str) -> None:
        self.extend([Problem(field, cause, fix)])

    def extend(self, problems: Iterable[Problem]) -> None:
        # Repeats count too, since each took work to find.
        for problem in problems:
            self.found[problem] = None
            self._count += 1
        if self._count >= MAX_PROBLEMS:
            self.raise_any()

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Notes an InputError and carries on after the block."""
        try:
            yield
        except InputError as error:
            self.extend(error.problems)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*list(self.found)[:MAX_PROBLEMS])
