"""What each value of an axis becomes in a route's text."""

from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import quote

from orchestrator.plan.axes import Axis
from orchestrator.plan.placeholders import fits_a_header
from orchestrator.plan.routes import axis_of
from orchestrator.plan.values import text_bytes
from presets.model import Range


@dataclass(frozen=True)
class Extremes:
    """The worst that can be said of some values of a placeholder."""

    chars: int
    bytes: int
    missing: bool
    breaks_a_header: bool


class Fillings(dict[tuple[str, bool], tuple[str, ...]]):
    """By placeholder, and whether it stands in a URL: what is sent for each value of its axis."""

    def __init__(self, axes: dict[str, Axis]) -> None:
        self._axes = axes
        self._measures: dict[tuple[str, bool], list[tuple[int, int, bool, bool]]] = {}

    def __missing__(self, key: tuple[str, bool]) -> tuple[str, ...]:
        placeholder, in_url = key
        texts = self._axes[axis_of(placeholder)].labels
        if placeholder == "endpointing_s":
            texts = tuple(str(Decimal(text) / 1000) for text in texts)
        self[key] = tuple(quote(text, safe="") for text in texts) if in_url else texts
        return self[key]

    def extremes(self, placeholder: str, in_url: bool, indexes: list[int]) -> Extremes:
        key = placeholder, in_url
        if key not in self._measures:
            self._measures[key] = [
                (len(text), text_bytes(text), isinstance(value, Range | None), not fits_a_header(text))
                for text, value in zip(self[key], self._axes[axis_of(placeholder)].values, strict=True)
            ]
        return Extremes(*map(max, zip(*map(self._measures[key].__getitem__, indexes), strict=True)))
