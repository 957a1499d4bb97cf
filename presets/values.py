"""The values that a preset's fields take: names from a catalogue, and numbers that may be ranges."""

import hashlib
from collections.abc import Collection
from difflib import get_close_matches
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class BadValue(ValueError):
    """What a model's validator raises. Planning adds the file and the field."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"{self.cause}. Fix: {self.fix}"


class Bounds(NamedTuple):
    low: float
    high: float
    step: float = 0.01
    """What a drawn value is rounded to."""


class Range(BaseModel):
    """A number drawn evenly for each call."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min: float
    max: float

    def draw(self, seed: int, field: str, step: float) -> float:
        """Each field has its own random stream, so ranging one never moves another."""
        digest = hashlib.blake2b(f"{seed}/{field}".encode(), digest_size=8).digest()
        value = self.min + int.from_bytes(digest) / 2**64 * (self.max - self.min)
        return min(max(round(round(value / step) * step, 2), self.min), self.max)


def lowest(value: float | Range) -> float:
    return value.min if isinstance(value, Range) else value


def number_or_range(value: object, bounds: Bounds) -> float | Range:
    if isinstance(value, Range):
        value = value.model_dump()
    if not isinstance(value, dict):
        return _number(value, bounds)
    if set(value) != {"min", "max"}:
        raise BadValue("a range has the keys min and max, and no others", "write {min: 20, max: 40}")
    low, high = _number(value["min"], bounds), _number(value["max"], bounds)
    if low > high:
        raise BadValue(f"min {low:g} is above max {high:g}", "swap them")
    return Range(min=low, max=high)


def known_name(kind: str, value: object, known: Collection[str]) -> str:
    if isinstance(value, str) and value in known:
        return value
    nearest = get_close_matches(str(value).lower(), known)
    fix = f"use {' or '.join(nearest)}" if nearest else f"use one of {', '.join(known)}"
    raise BadValue(f"there is no {kind} {value!r}", fix)


def _number(value: object, bounds: Bounds) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadValue(f"{value!r} is not a number", "write one with no unit or quotes, or {min, max}")
    if not bounds.low <= value <= bounds.high:
        fix = f"use a value from {bounds.low:g} to {bounds.high:g}"
        raise BadValue(f"{value} is outside what can be made", fix)
    return float(value)
