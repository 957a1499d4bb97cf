"""Finds the axes of a run, and the value that each call has on them."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, case, literal_column, select

from orchestrator.spec import Purpose, Scalar
from orchestrator.store.schema.factors import Source, factor_names
from orchestrator.store.schema.tables import AUDIO_ONLY, CallKind, calls, part_factors, runs, spec_parts
from presets.model import Conditions
from scenarios.verdict import Outcome

_ALWAYS = ("scenario", "persona", "preset", "route", "agent_version", *factor_names(Source.SETTINGS))
# These also vary from preset to preset, so they are axes only where the matrix names them.
PATH_FIELDS = tuple(name for name in Conditions.model_fields if name in calls.c)


@dataclass(frozen=True)
class Axis:
    name: str
    column: Column[Any]
    value: Callable[[Any], Scalar | None] = lambda stored: stored
    """From what the column holds to the axis's value."""


def of_run(run_id: str, purpose: Purpose = "test") -> ColumnElement[bool]:
    """The calls that count toward the run's result."""
    return (calls.c.run_id == run_id) & (calls.c.purpose == purpose)


def measured_in(run_id: str, purpose: Purpose = "test") -> ColumnElement[bool]:
    """Those whose measures count. What we measured while we ourselves ran late says nothing."""
    return of_run(run_id, purpose) & (calls.c.outcome != Outcome.ERROR)


@cache
def comparable(column: Column[Any]) -> ColumnElement[Any]:
    """The column, null wherever it would be null today, whichever release stored the row."""
    # The kind is written out, since PostgreSQL cannot group by an expression with a parameter.
    is_audio = calls.c.kind == literal_column(f"'{CallKind.AUDIO}'")
    return case((is_audio, column)).label(column.name) if column.name in AUDIO_ONLY else column


def part_bodies(connection: Connection, run_id: str, used: Select[int]) -> dict[int, str]:
    """The JSON of each of the run's parts whose number is among `used`."""
    parts = select(spec_parts.c.number, spec_parts.c.body).where(
        spec_parts.c.run_id == run_id, spec_parts.c.number.in_(used)
    )
    return dict(connection.execute(parts).all())


def settings_parts(
    connection: Connection, run_id: str, purpose: Purpose = "test"
) -> dict[int, dict[str, Any]]:
    used = select(calls.c.settings_part).where(of_run(run_id, purpose))
    return {number: json.loads(body) for number, body in part_bodies(connection, run_id, used).items()}


def run_axes(connection: Connection, run_id: str) -> list[Axis]:
    """Every axis that may vary, less those drawn from a range, where each call has a value of its own."""
    submitted = connection.execute(select(runs.c.matrix).where(runs.c.id == run_id)).scalar_one()
    named = submitted.get("matrix", {})
    path = [name for name in PATH_FIELDS if name in named and not _has_range(named[name])]
    path += ["perturbation"] * ("perturbation" in named)
    return [*(Axis(name, calls.c[name]) for name in (*_ALWAYS, *path)), *_settings(connection, run_id)]


def _has_range(values: object) -> bool:
    return any(isinstance(value, dict) for value in (values if isinstance(values, list) else [values]))


def _settings(connection: Connection, run_id: str) -> list[Axis]:
    used = select(part_factors.c.part).where(
        part_factors.c.run_id == run_id, part_factors.c.name.startswith("settings.")
    )
    by_name: dict[str, dict[int, Scalar]] = defaultdict(dict)
    for number, body in part_bodies(connection, run_id, used).items():
        for name, value in json.loads(body)["custom"].items():
            by_name[name][number] = value
    return [Axis(f"settings.{name}", calls.c.settings_part, by_name[name].get) for name in sorted(by_name)]


def value_text(value: Scalar | None) -> str:
    """A value as a matrix file would write it."""
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
