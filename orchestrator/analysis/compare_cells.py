"""Pairs the cells of two runs, or of two versions in one run, and finds what differs besides the build."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from orchestrator.analysis.axes import Axis, of_run, run_axes, value_text
from orchestrator.store.specs import read_parts
from orchestrator.store.tables import calls, scorings
from presets.model import Conditions
from scenarios.verdict import Outcome

Key = tuple[str, ...]
Changes = dict[str, tuple[str, str]]

_ALWAYS = ("scenario", "persona", "preset")
_PATH = tuple(name for name in Conditions.model_fields if name != "name")
_PARTS = ("metadata_part", "limits_part", "script_part", "persona_part")
_JUDGED = calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))
_UNSET = value_text(None)


@dataclass(frozen=True)
class Side:
    run_id: str
    version: str | None = None
    """If given, only the run's calls to this version."""

    def calls(self) -> ColumnElement[bool]:
        every = of_run(self.run_id)
        return every if self.version is None else every & (calls.c.agent_version == self.version)

    def __str__(self) -> str:
        return f"run {self.run_id}" if self.version is None else f"version {self.version}"


@dataclass(frozen=True)
class Pair:
    """A cell in which both sides have judged calls. Each tuple holds the baseline's, then the candidate's."""

    key: Key
    levels: dict[str, str]
    """Its axes' values, and what its preset fixes, such as the codec."""
    judged: tuple[int, int]
    failed: tuple[int, int]
    changes: Changes


@dataclass(frozen=True)
class Matching:
    axes: tuple[list[Axis], list[Axis]]
    """What makes a cell's key, as each side stores it."""
    pairs: list[Pair]
    unmatched: tuple[int, int]


@dataclass
class _Cell:
    groups: list[Any] = field(default_factory=list)
    judged: int = 0
    failed: int = 0


def match_cells(connection: Connection, baseline: Side, candidate: Side) -> Matching:
    sides = baseline, candidate
    found = [{axis.name: axis for axis in run_axes(connection, side.run_id)} for side in sides]
    # Two versions in one run are reached by routes of different names, so the protocol stands in.
    left_out = {"agent_version", "route"} if baseline.version is not None else {"agent_version"}
    known = {"protocol": Axis("protocol", calls.c.protocol)} | found[1] | found[0]
    names = [name for name in (*found[0] | found[1], "protocol") if name not in left_out]
    old, new = (
        _Reading(connection, side, [own.get(name) or _absent(known[name]) for name in names])
        for side, own in zip(sides, found, strict=True)
    )
    # What has one value on each side is the run's configuration, and does not tell cells apart.
    keyed = [name for name in names if name in _ALWAYS or old.varies(name) or new.varies(name)]
    old.divide(keyed)
    new.divide(keyed)
    pairs = []
    for key in sorted(old.cells.keys() & new.cells.keys()):
        a, b = old.cells[key], new.cells[key]
        same_audio = _seeds(a) == _seeds(b)
        was, now = old.configuration(a, same_audio), new.configuration(b, same_audio)
        changes = {
            name: (was.get(name, _UNSET), now.get(name, _UNSET))
            for name in (was | now if was != now else ())
            if was.get(name, _UNSET) != now.get(name, _UNSET)
        }
        levels = dict(zip(keyed, key, strict=True))
        fixed = {name: _span(b, name) for name in ("device", "room", "noise", "codec") if name not in levels}
        pairs.append(Pair(key, levels | fixed, (a.judged, b.judged), (a.failed, b.failed), changes))
    unmatched = len(old.cells) - len(pairs), len(new.cells) - len(pairs)
    return Matching((old.key_axes, new.key_axes), pairs, unmatched)


def key_of(axes: list[Axis], row: Any) -> Key:
    return tuple(value_text(axis.value(row[axis.column.name])) for axis in axes)


def _absent(other: Axis) -> Axis:
    """The other run's axis, as this one has it. Its parts' numbers mean nothing here."""
    return Axis(other.name, other.column, lambda _: None) if other.name.startswith("settings.") else other


class _Reading:
    """One side's calls, counted by the database."""

    def __init__(self, connection: Connection, side: Side, axes: list[Axis]) -> None:
        self._axes = {axis.name: axis for axis in axes}
        by = calls.c[tuple(dict.fromkeys([*(axis.column.name for axis in axes), "agent", *_PARTS]))]
        spans = {name: calls.c[name] for name in (*_PATH, "seed", "wire_codec")}
        ends = {**spans, "rules_version": case((_JUDGED, scorings.c.rules_version))}
        query = select(
            *by,
            func.count().label("planned"),
            func.count(case((_JUDGED, 1))).label("judged"),
            func.count(case((calls.c.outcome == Outcome.FAIL, 1))).label("failed"),
            *(func.min(column).label(f"min_{name}") for name, column in ends.items()),
            *(func.max(column).label(f"max_{name}") for name, column in ends.items()),
        ).outerjoin_from(calls, scorings, scorings.c.id == calls.c.scoring_id)
        result = connection.execute(query.where(side.calls()).group_by(*by))
        columns = list(result.keys())
        self._groups = [dict(zip(columns, row, strict=True)) for row in result]
        bodies = read_parts(connection, side.run_id, {row[part] for row in self._groups for part in _PARTS})
        self._part = cache(lambda prefix, number: dict(_leaves(prefix, bodies[number])))

    def varies(self, name: str) -> bool:
        axis = self._axes[name]
        stored = {row[axis.column.name] for row in self._groups}
        return len({value_text(axis.value(each)) for each in stored}) > 1

    def divide(self, keyed: list[str]) -> None:
        self.key_axes = [self._axes[name] for name in keyed]
        self._constants = {
            name: key_of([axis], row)[0]
            for row in self._groups[:1]
            for name, axis in self._axes.items()
            if name not in (*keyed, *_PATH, "route")
        }
        self._path_axes = [axis for axis in self.key_axes if axis.name in ("preset", *_PATH)]
        cells, paths = defaultdict[Key, _Cell](_Cell), defaultdict[Key, _Cell](_Cell)
        for row in self._groups:
            cell = cells[key_of(self.key_axes, row)]
            cell.groups.append(row)
            cell.judged += row["judged"]
            cell.failed += row["failed"]
            paths[key_of(self._path_axes, row)].groups.append(row)
        self.cells = {key: cell for key, cell in cells.items() if cell.judged}
        self._fixed = {
            key: {name: _span(path, name) if len(_ends(path, name)) == 1 else None for name in _PATH}
            for key, path in paths.items()
        }

    def configuration(self, cell: _Cell, same_audio: bool) -> dict[str, str]:
        row = cell.groups[0]
        fixed = self._fixed[key_of(self._path_axes, row)]
        return {
            "agent": row["agent"],
            **self._part("metadata", row["metadata_part"]),
            **self._constants,
            "wire_codec": _span(cell, "wire_codec"),
            **self._part("limits", row["limits_part"]),
            **self._part(f"scenario.{row['scenario']}", row["script_part"]),
            **self._part(f"persona.{row['persona']}", row["persona_part"]),
            # Other seeds draw other values from the same range, which is no change of configuration.
            **{
                f"preset.{row['preset']}.{name}": value or (_span(cell, name) if same_audio else "varying")
                for name, value in fixed.items()
            },
            "rules_version": _span(cell, "rules_version", skip_unset=True),
        }


def _ends(cell: _Cell, name: str) -> set[Any]:
    low, high = f"min_{name}", f"max_{name}"
    return {value for row in cell.groups for value in (row[low], row[high])}


def _span(cell: _Cell, name: str, *, skip_unset: bool = False) -> str:
    ends = _ends(cell, name)
    values = sorted(ends - {None})
    shown = [*([None] if None in ends and not (skip_unset and values) else []), *values[:1], *values[1:][-1:]]
    return " to ".join(map(value_text, shown))


def _seeds(cell: _Cell) -> tuple[set[int], int]:
    return _ends(cell, "seed"), sum(row["planned"] for row in cell.groups)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "description" or name == "metadata":
                yield from _leaves(f"{name}.{key}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item)
    elif value is not None:
        # Text is quoted, so that "7" and 7 differ here as they do in `config_hash`.
        yield name, json.dumps(value, ensure_ascii=False).removesuffix(".0")
