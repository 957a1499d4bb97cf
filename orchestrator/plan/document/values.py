"""The plain values that a matrix is made of, and the limits on them."""

import math
import re
from collections.abc import Mapping

import orjson

from orchestrator.problems import Problems, child, refusal

MAX_DEPTH = 20
MAX_VALUES = 50_000
MAX_TEXT_CHARS = 10_000
MAX_TOTAL_CHARS = 1_000_000
MAX_INTEGER = 2**53 - 1  # What JavaScript holds exactly.

_FIELD_BYTES = 100  # Making and storing a field costs about as much as this much text.
_NUMERAL = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_number(text: str) -> int | float | None:
    if not _NUMERAL.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def text_bytes(text: str) -> int:
    """In UTF-8, with JSON's escapes."""
    return len(orjson.dumps(text)) - 2


def stored_bytes(text: str) -> int:
    """What one field counts for in the size of a run."""
    return _FIELD_BYTES + text_bytes(text)


class Budget:
    """Ends a walk over input that is too deep or too large, however few bytes of aliases made it."""

    def __init__(self, filled_in: str = "aliases and files") -> None:
        self._filled_in = filled_in
        self._values = self._chars = 0

    def spend(self, field: str, depth: int, content: object) -> None:
        self._values += 1
        self._chars += len(content) if isinstance(content, str) else 0
        if depth > MAX_DEPTH:
            raise refusal(
                field,
                f"values are nested more than {MAX_DEPTH} deep",
                "flatten them, and look for an alias that contains itself",
            )
        if self._values > MAX_VALUES or self._chars > MAX_TOTAL_CHARS:
            raise refusal(
                field,
                f"with {self._filled_in} filled in, there are more than {MAX_VALUES:,} keys and values "
                f"or {MAX_TOTAL_CHARS:,} characters",
                "use fewer of them, or split the matrix",
            )


def plain(value: object, field: str = "", budget: Budget | None = None) -> object:
    """A copy that JSON and SQL can hold, with text for keys. Raises InputError for anything else."""
    budget, problems = budget or Budget(), Problems()

    def copy(value: object, field: str, depth: int) -> object:
        budget.spend(field, depth, value)
        if isinstance(value, Mapping):
            keys = [str(copy(as_text(key), field, depth)) for key in value]
            pairs = zip(keys, value.values(), strict=True)
            return {key: copy(item, child(field, key), depth + 1) for key, item in pairs}
        if isinstance(value, list | tuple):
            return [copy(item, child(field, index), depth + 1) for index, item in enumerate(value)]
        if fault := _fault(value):
            problems.add(field, *fault)
        return value

    copied = copy(value, field, 0)
    problems.raise_any()
    return copied


def _fault(value: object) -> tuple[str, str] | None:
    match value:
        case str() if len(value) > MAX_TEXT_CHARS:
            return f"the text is longer than {MAX_TEXT_CHARS:,} characters", "shorten it"
        case str() if found := _UNSTORABLE.search(value):
            return f"the text holds {found[0]!r}, which cannot be stored", "remove that character"
        case float() if not math.isfinite(value):
            return f"{value} is not a finite number", "write a number, or quote it to make it text"
        case int() if abs(value) > MAX_INTEGER:
            return f"the number is beyond {MAX_INTEGER:,}", "use a smaller one, or quote it to make it text"
        case str() | float() | int() | None:
            return None
    return f"a {type(value).__name__} has no place in a matrix", "write it as text"
