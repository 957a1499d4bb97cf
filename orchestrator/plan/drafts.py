"""Calls as keys to their parts. A run is stored from these, as a model for each call would be too slow."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from orchestrator.plan.spec import CallSpec, Purpose, Spec, TextSpec

PARTS = ("agent", "route", "settings", "persona", "script", "conditions", "limits")
_PARTS_KEPT = 1_000

Draft = tuple[Purpose, int, int, tuple[Hashable, ...]]
"""A call's purpose, seed and repeat, and a key for each of PARTS."""


@dataclass(frozen=True)
class Drafts:
    each: Callable[[], Iterator[Draft]]
    makers: tuple[Callable[[Any], Any], ...]
    """For each of PARTS, what makes it from its key. It gives None for a part that the call lacks."""

    def __call__(self) -> Iterator[Spec]:
        makers = [lru_cache(_PARTS_KEPT)(make) for make in self.makers]
        for purpose, seed, repeat, keys in self.each():
            parts = {name: make(key) for name, make, key in zip(PARTS, makers, keys, strict=True)}
            parts = {name: part for name, part in parts.items() if part is not None}
            model = CallSpec if "persona" in parts else TextSpec
            yield model(purpose=purpose, seed=seed, repeat=repeat, **parts)


def joined(*sources: Drafts) -> Drafts:
    """The calls of each in turn."""
    if len(sources) == 1:
        return sources[0]

    def each() -> Iterator[Draft]:
        for source, drafts in enumerate(sources):
            for purpose, seed, repeat, keys in drafts.each():
                yield purpose, seed, repeat, tuple((source, key) for key in keys)

    def maker(part: int) -> Callable[[Any], Any]:
        return lambda key: sources[key[0]].makers[part](key[1])

    return Drafts(each, tuple(map(maker, range(len(PARTS)))))


def as_drafts(calls: Callable[[], Iterable[Spec]]) -> Drafts:
    """Takes a plan's `calls`, which are drafts already if they come from a matrix."""
    if isinstance(calls, Drafts):
        return calls
    held: dict[int, object] = {}

    def each() -> Iterator[Draft]:
        for spec in calls():
            parts = [getattr(spec, name, None) for name in PARTS]
            held.update((id(part), part) for part in parts)
            yield spec.purpose, spec.seed, spec.repeat, tuple(map(id, parts))

    return Drafts(each, (held.__getitem__,) * len(PARTS))
