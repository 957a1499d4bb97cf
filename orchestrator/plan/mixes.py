"""Calls that lie between two stored ones. Each is a matrix of one cell, and is planned like any other."""

import io
import json
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from orchestrator.plan.matrix.axes import AGENT_SETTINGS, CUSTOM
from orchestrator.spec import CallSpec
from presets.model import Conditions, Preset

Point = dict[str, Any]
"""All that a matrix sets for one call. A scenario, persona or preset is its place on the axis: no words."""

CLEAN_PATH = Conditions(name="clean").model_dump(mode="json", exclude={"name", "augment"})
_BY_PLACE = {"scenario": None, "persona": "calm", "preset": "clean"}
_OF_THE_WHOLE = ("exclude", "sample", "cases", "repeats", "labels", "gate", "webhook")


def point_of(spec: CallSpec, matrix: Mapping[str, Any], axes: Mapping[str, tuple[str, ...]]) -> Point:
    """`axes` are those of the matrix's plan. Raises ValueError if the call is not one of its own."""
    factors = spec.factors()
    # A preset is only its fields, unless a route sends its name.
    placed = [name for name in _BY_PLACE if name != "preset" or _is_sent(name, matrix)]
    settings = [name for name in axes if name in AGENT_SETTINGS or name.startswith(CUSTOM)]
    return (
        {name: axes[name].index(factors[name]) for name in placed}
        | {name: factors[name] for name in ("route", *settings)}
        | spec.conditions.model_dump(mode="json", exclude={"name", "augment"})
    )


def matrix_at(matrix: Mapping[str, Any], point: Point) -> dict[str, Any]:
    """The matrix narrowed to one cell, which need not be among its own."""
    route, axes = point["route"], dict[str, Any]()
    # Drawing resets what would do nothing, such as distortion with no echo.
    path = Preset(**{name: point[name] for name in CLEAN_PATH}).draw(0).model_dump(mode="json")
    for name, value in point.items():
        if name in _BY_PLACE:
            written = matrix["matrix"].get(name, _BY_PLACE[name])
            axes[name] = written[value] if isinstance(written, list) else written
        elif name == "noise":  # Said even when there is none, since a scenario may bring its own.
            axes[name] = [path[name]] if len(path[name]) > 1 else next(iter(path[name]), "none")
        elif name not in CLEAN_PATH:
            axes[name] = value
        elif path[name] != CLEAN_PATH[name] or "preset" in point or _is_sent(name, matrix):
            axes[name] = [None] if path[name] is None else path[name]
    routes = {route: matrix["agent"]["routes"][route]}
    kept = {key: value for key, value in matrix.items() if key not in _OF_THE_WHOLE}
    return kept | {"agent": matrix["agent"] | {"routes": routes}, "matrix": axes}


def as_yaml(matrix: Mapping[str, Any]) -> str:
    """For a file, in which `${` would otherwise begin a variable."""
    text, writer = io.StringIO(), YAML(typ="safe", pure=True)
    writer.sort_base_mapping_type_on_output, writer.width = False, 110  # type: ignore[assignment]
    writer.dump(json.loads(json.dumps(matrix).replace("${", "$${")), text)
    return text.getvalue()


def _is_sent(axis: str, matrix: Mapping[str, Any]) -> bool:
    return bool(re.search(rf'\{{{axis}\}}|"axis": "{axis}"', json.dumps(matrix["agent"]["routes"])))
