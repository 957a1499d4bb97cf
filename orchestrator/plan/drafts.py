"""Calls as keys to their parts. A run is stored from these, as a model for each call would be too slow."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from orchestrator.plan.spec import CallSpec, Purpose

PARTS = ("agent", "route", "settings", "persona", "script", "conditions", "limits")
_PARTS_KEPT = 1_000

Draft = tuple[Purpose, int, int, tuple[Hashable, ...]]
"""A call's purpose, seed and repeat, and a key for each of PARTS."""


@dataclass(frozen=True)
class Drafts:
    each: Callable[[], Iterator[Draft]]
    makers: tuple[Callable[[Any], Any], ...]
    """For each of PARTS, what makes it from its key."""

    def __call__(self) -> Iterator[CallSpec]:
        makers = [lru_cache(_PARTS_KEPT)(make) for make in self.makers]
        for purpose, seed, repeat, keys in self.each():
            parts = {name: make(key) for name, make, key in zip(PARTS, makers, keys, strict=True)}
            yield CallSpec(purpose=purpose, seed=seed, repeat=repeat, **parts)


def as_drafts(calls: Callable[[], Iterable[CallSpec]]) -> Drafts:
    """Takes a plan's `calls`, which are drafts already if they come from a matrix."""
    if isinstance(calls, Drafts):
        return calls
    held: dict[int, BaseModel] = {}

    def each() -> Iterator[Draft]:
        for spec in calls():
            parts = [getattr(spec, name) for name in PARTS]
            held.update((id(part), part) for part in parts)
            yield spec.purpose, spec.seed, spec.repeat, tuple(map(id, parts))

    return Drafts(each, (held.__getitem__,) * len(PARTS))
