"""Parts a matrix's cells into audio and text, and drops those that mean nothing on their route."""

from collections.abc import Mapping
from copy import copy
from functools import reduce
from operator import or_

from orchestrator.plan.axes import PRESET_FIELDS
from orchestrator.plan.grid import Grid
from orchestrator.plan.problems import child, refusal, shown
from orchestrator.plan.protocols.text import TEXT
from orchestrator.plan.routes import WrittenRoute
from orchestrator.plan.schema import MatrixFile

SOUND_AXES = ("persona", "preset", *PRESET_FIELDS)
_TEXT_SCENARIOS = "misheard-request, speakable-reply or spoken-injection"


def split_kinds(file: MatrixFile, grid: Grid, routes: Mapping[str, WrittenRoute]) -> tuple[Grid, Grid]:
    """The audio cells and the text cells, either of which may be none. Raises InputError."""
    axes, audio, text = grid.axes, copy(grid), copy(grid)
    on_text = _where(grid, "route", [routes[name].protocol == TEXT for name in axes["route"].values])
    in_words = _where(grid, "scenario", [s.suits_text for s in axes["scenario"].values])
    audio.kept, text.kept = grid.kept & ~on_text, grid.kept & on_text & in_words
    if file.sample is not None and on_text:
        raise refusal(
            "sample", "a text route runs every case", "remove it, or give text routes a matrix apart"
        )
    if not text.kept:
        has_route = any(route.protocol == TEXT for route in routes.values())
        _refuse_what_needs_text(file, has_route=has_route, has_audio=bool(audio.kept))
        return audio, text
    if "perturbation" in axes:
        audio.kept &= grid.where("perturbation", 0)
    if not audio.kept:
        _refuse_what_needs_audio(file, grid, in_words)
    # Cells that differ only in their sound are one cell in text.
    cells = grid.one_of_each(text.kept, [name for name in axes if name not in SOUND_AXES])
    text.kept = sum(1 << grid.number(cell) for cell in cells)
    return audio, text


def _where(grid: Grid, name: str, wanted: list[bool]) -> int:
    return reduce(or_, (grid.where(name, index) for index, is_so in enumerate(wanted) if is_so), 0)


def _refuse_what_needs_text(file: MatrixFile, *, has_route: bool, has_audio: bool) -> None:
    """An agent may have a text route that this matrix has no use for."""
    if not has_audio:
        raise refusal("matrix.scenario", "a text route has no sound to interrupt", f"use {_TEXT_SCENARIOS}")
    fix = (
        f"give cases, and the scenario {_TEXT_SCENARIOS}" if has_route else "add a route with protocol: text"
    )
    for field, value in {"matrix.perturbation": file.matrix.get("perturbation"), "cases": file.cases}.items():
        if value is not None:
            raise refusal(field, "this is for text calls, and the matrix makes none", f"{fix}, or remove it")


def _refuse_what_needs_audio(file: MatrixFile, grid: Grid, in_words: int) -> None:
    fix = "add a route that carries audio, or remove it"
    for name in SOUND_AXES:
        if name in grid.axes and len(grid.axes[name].values) > 1:
            raise refusal(child("matrix", name), "a text route has no sound to vary", fix)
    for index in grid.values_in(grid.kept & ~in_words, "scenario"):
        axis = grid.axes["scenario"]
        raise refusal(axis.fields[index], f"{shown(axis.labels[index])} needs audio", fix)
