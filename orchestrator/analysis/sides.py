"""The two sides of a comparison, counted by cell and paired."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, select

from orchestrator.analysis.axes import PATH_FIELDS, Axis, comparable, run_axes, value_text
from orchestrator.analysis.changes import Values, changes_between, flatten
from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.phrasing import counted
from orchestrator.spec import Purpose
from orchestrator.store.calls.specs import read_parts
from orchestrator.store.retention import REMOVED, lasting_name
from orchestrator.store.schema.tables import CallKind, calls, scorings
from scenarios.verdict import Outcome

# One side of a comparison: its calls, counted by cell, and what each cell was configured with.

Key = tuple[str, ...]
_Ends = tuple[Any, ...]
"""The least and the greatest value of each of _SPANNED."""

_SPANNED = (*PATH_FIELDS, "wire_codec", "rules_version")
_PARTS = ("metadata_part", "limits_part", "script_part", "persona_part")
_SCRIPT = 1 + _PARTS.index("script_part")
_JUDGED = calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))
UNSET = value_text(None)


@dataclass(frozen=True)
class Side:
    run_id: str
    version: str | None = None
    """If given, only the run's calls to this version."""

    def calls(self, purpose: Purpose = "test") -> ColumnElement[bool]:
        every = (calls.c.run_id == self.run_id) & (calls.c.purpose == purpose)
        return every if self.version is None else every & (calls.c.agent_version == self.version)

    def __str__(self) -> str:
        return f"run {self.run_id}" if self.version is None else f"version {self.version}"


class _Group(NamedTuple):
    kind: str
    values: Key
    """On every axis, starting with scenario, persona and preset."""
    parts: tuple[Any, ...]
    ends: _Ends
    seeds: tuple[int, ...]
    planned: int
    judged: int
    failed: int


class Setup(NamedTuple):
    """All that a cell's configuration follows from."""

    parts: tuple[Any, ...]
    scenario: str
    persona: str
    preset: str
    ends: frozenset[_Ends]
    fixed: frozenset[str]
    """The preset's fields that have one value throughout the side."""
    kind: str
    cases: frozenset[int]
    """A text cell's script parts."""


class _Cell(NamedTuple):
    judged: int
    failed: int
    seeds: object
    setup: Setup


class Reading:
    """One side's calls, counted by the database. Groups share parts, as there may be one for each call."""

    def __init__(self, connection: Connection, side: Side, axes: list[Axis]) -> None:
        self._axes = axes
        by = [*(comparable(axis.column) for axis in axes), *calls.c[("kind", "agent", *_PARTS)]]
        spanned = [
            *map(comparable, calls.c[(*PATH_FIELDS, "wire_codec")]),
            case((_JUDGED, scorings.c.rules_version)),
        ]
        query = select(
            *by,
            *(end(column) for column in spanned for end in (func.min, func.max)),
            func.min(calls.c.seed),
            func.max(calls.c.seed),
            func.count(),
            func.count(case((_JUDGED, 1))),
            func.count(case((calls.c.outcome == Outcome.FAIL, 1))),
        ).outerjoin_from(calls, scorings, scorings.c.id == calls.c.scoring_id)
        query = query.where(side.calls()).group_by(*dict.fromkeys(by)).execution_options(yield_per=10_000)
        text_of = cache(lambda index, stored: value_text(axes[index].value(stored)))
        shared = cache(lambda part: part)
        self._groups = [
            _Group(
                row[len(axes)],
                tuple(map(text_of, range(len(axes)), row)),
                shared(row[len(axes) + 1 : len(by)]),
                shared(row[len(by) : -5]),
                row[-5:-3],
                *row[-3:],
            )
            for row in connection.execute(query)
        ]
        bodies = read_parts(connection, side.run_id, {n for g in self._groups for n in g.parts[1:]})
        self._part = cache(lambda name, number: _as_text(flatten(name, bodies.get(number))))
        self._case = lambda number: json.dumps(bodies[number]["case"], sort_keys=True)
        self.augmented = {number for number, body in bodies.items() if body.get("augment")}
        """The parts of the personas whose voice is drawn anew for each call."""
        self._case_name = lambda number: lasting_name(bodies[number]["case"])

    def varies(self, index: int) -> bool:
        values = {(group.kind, group.values[index]) for group in self._groups}
        return len(values) > len({kind for kind, _ in values})

    def protocol_of(self, kind: str) -> dict[str, str]:
        """Empty unless it is all that can name the calls of this kind."""
        protocol = self._constants[kind].get("protocol")
        return {"protocol": protocol} if protocol and len(self._constants) > 1 else {}

    def divide(self, keyed: list[int]) -> None:
        self.key_axes = [self._axes[index] for index in keyed]
        self._constants = {
            kind: {
                axis.name: group.values[index]
                for index, axis in enumerate(self._axes)
                if index not in keyed and axis.name not in (*PATH_FIELDS, "route")
            }
            for kind, group in {group.kind: group for group in self._groups}.items()
        }
        path_of = itemgetter(
            *(index for index in keyed if self._axes[index].name in ("preset", *PATH_FIELDS))
        )
        key_of_group = itemgetter(*keyed)
        cells, paths = defaultdict[Key, list[_Group]](list), defaultdict[object, set[_Ends]](set)
        for group in self._groups:
            cells[key_of_group(group.values)].append(group)
            paths[path_of(group.values)].add(group.ends)
        fixed = {path: _fixed(ends) for path, ends in paths.items()}
        self.planned = {key: sum(group.planned for group in groups) for key, groups in cells.items()}
        self.cells = {
            key: _Cell(
                judged,
                sum(group.failed for group in groups),
                (*sorted(group.seeds for group in groups), self.planned[key]),
                Setup(
                    groups[0].parts,
                    key[0],
                    key[1],
                    key[2],
                    frozenset(group.ends for group in groups),
                    fixed[path_of(groups[0].values)],
                    groups[0].kind,
                    frozenset(group.parts[_SCRIPT] for group in groups if group.kind == CallKind.TEXT),
                ),
            )
            for key, groups in cells.items()
            if (judged := sum(group.judged for group in groups))
        }

    def configuration(self, setup: Setup, same_audio: bool) -> dict[str, str]:
        agent, metadata, limits, script, persona = setup.parts
        spans = spans_of(setup.ends)
        return {
            "agent": agent,
            **self._part("metadata", metadata),
            **self._constants[setup.kind],
            **_named_cases({*map(self._case, setup.cases)}),
            "case_names": _digest({*map(self._case_name, setup.cases)}),
            "wire_codec": spans["wire_codec"],
            **self._part("limits", limits),
            **self._part(f"scenario.{setup.scenario}", script),
            **self._part(f"persona.{setup.persona}", persona),
            # Other seeds draw other values from the same range, which is no change of configuration.
            **{
                f"preset.{setup.preset}.{name}": spans[name]
                if same_audio or name in setup.fixed
                else "varying"
                for name in PATH_FIELDS
            },
            "rules_version": spans["rules_version"],
        }


def _named_cases(cases: set[str]) -> dict[str, str]:
    """Harder cases would otherwise pass for a worse build."""
    if any(REMOVED in case for case in cases):
        return {"cases": REMOVED}
    return {"cases": _digest(cases)} if cases else {}


def _digest(cases: set[str]) -> str:
    digest = hashlib.blake2b("".join(sorted(cases)).encode(), digest_size=3).hexdigest()
    return f"{counted(len(cases), 'case')} ({digest})"


def _by_name(ends: Collection[_Ends]) -> dict[str, set[Any]]:
    return {name: {v for each in ends for v in each[2 * n : 2 * n + 2]} for n, name in enumerate(_SPANNED)}


def _fixed(ends: Collection[_Ends]) -> frozenset[str]:
    return frozenset(name for name, values in _by_name(ends).items() if len(values) == 1)


@lru_cache(1_000)
def spans_of(ends: frozenset[_Ends]) -> dict[str, str]:
    ordered = {name: sorted(values - {None}) for name, values in _by_name(ends).items()}
    return {
        name: " to ".join(map(value_text, [*values[:1], *values[1:][-1:]])) or UNSET
        for name, values in ordered.items()
    }


def _as_text(values: Values) -> dict[str, str]:
    """Text is quoted, so that "7" and 7 differ here as they do in `config_hash`."""
    return {name: json.dumps(value, ensure_ascii=False).removesuffix(".0") for name, value in values.items()}


# Pairs the cells of two runs, or of two versions in one run, and finds what differs besides the build.

Changes = dict[str, tuple[str, str]]
_ALWAYS = ("scenario", "persona", "preset")
_OF_SOUND = ("persona", "preset", *PATH_FIELDS)


class Rechecks(NamedTuple):
    """The calls that the gate added to a cell. `placed` counts the candidate's."""

    placed: int = 0
    judged: tuple[int, int] = (0, 0)
    failed: tuple[int, int] = (0, 0)


_NO_RECHECKS = Rechecks()


@dataclass(frozen=True)
class Pair:
    """A cell in which both sides have judged calls. Each tuple holds the baseline's, then the candidate's."""

    key: Key
    axes: dict[str, str]
    levels: dict[str, str]
    """Its axes' values, and what its preset fixes, such as the codec."""
    judged: tuple[int, int]
    failed: tuple[int, int]
    changes: Changes
    rechecks: Rechecks = _NO_RECHECKS
    can_recheck: bool = True
    """Not if the sides drew other values from a range: a recheck would only repeat the candidate's."""

    @property
    def evidence(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """`failed` and `judged` with the rechecks, less the candidate's calls that raised the doubt."""
        failed, judged = self.rechecks.failed, self.rechecks.judged
        return (self.failed[0] + failed[0], failed[1]), (self.judged[0] + judged[0], judged[1])


@dataclass(frozen=True)
class Matching:
    axes: tuple[list[Axis], list[Axis]]
    """What makes a cell's key, as each side stores it."""
    pairs: list[Pair]
    unmatched: tuple[int, int]
    failures_left_out: int
    """The candidate's, in cells that the baseline did not judge."""
    unjudged: tuple[Rate, Rate]
    """Of the calls in the cells that the baseline judged and the candidate planned."""
    cells_gone_unjudged: int


def match_cells(connection: Connection, baseline: Side, candidate: Side) -> Matching:
    sides = baseline, candidate
    found = [{axis.name: axis for axis in run_axes(connection, side.run_id)} for side in sides]
    # Two versions in one run are reached by routes of different names, so the protocol stands in.
    left_out = {"agent_version", "route"} if baseline.version is not None else {"agent_version"}
    known = {"protocol": Axis("protocol", calls.c.protocol)} | found[1] | found[0]
    names = [
        name for name in dict.fromkeys([*_ALWAYS, *found[0], *found[1], "protocol"]) if name not in left_out
    ]
    old, new = (
        Reading(connection, side, [own.get(name) or _absent(known[name]) for name in names])
        for side, own in zip(sides, found, strict=True)
    )
    # What has one value in each side's calls of a kind is configuration, and does not tell cells apart.
    keyed = [n for n, name in enumerate(names) if name in _ALWAYS or old.varies(n) or new.varies(n)]
    old.divide(keyed)
    new.divide(keyed)

    @lru_cache(10_000)
    def changes(a: Setup, b: Setup, same_audio: bool) -> Changes:
        was, now = old.configuration(a, same_audio), new.configuration(b, same_audio)
        found = {each.name: (each.before, each.after) for each in changes_between(was, now, UNSET)}
        # Once retention has removed the cases' words, only their names can show that they differ.
        if names := found.pop("case_names", None):
            found.setdefault("cases", names)
        return found

    rechecks = _rechecks(connection, sides, (old.key_axes, new.key_axes))
    pairs = []
    for key in sorted(old.cells.keys() & new.cells.keys()):
        a, b = old.cells[key], new.cells[key]
        axes = {axis.name: value for axis, value in zip(old.key_axes, key, strict=True)}
        # Where kinds are mixed, a change in all calls of one is named by this, not by their only persona.
        levels = new.protocol_of(b.setup.kind)
        if b.setup.kind == CallKind.TEXT:
            axes = {name: value for name, value in axes.items() if name not in _OF_SOUND}
            levels |= axes
        else:
            spans = spans_of(b.setup.ends)
            levels |= axes | {n: spans[n] for n in ("device", "room", "noise", "codec") if n not in axes}
        differing = changes(a.setup, b.setup, a.seeds == b.seeds)
        counts = (a.judged, b.judged), (a.failed, b.failed)
        alike = a.seeds == b.seeds or (
            _paths(a.setup) == _paths(b.setup) and b.setup.parts[-1] not in new.augmented
        )
        pairs.append(Pair(key, axes, levels, *counts, differing, rechecks.get(key, _NO_RECHECKS), alike))
    unmatched = len(old.cells) - len(pairs), len(new.cells) - len(pairs)
    left_out_failures = sum(cell.failed for key, cell in new.cells.items() if key not in old.cells)
    due = old.cells.keys() & new.planned.keys()
    unjudged = _unjudged(old, due), _unjudged(new, due)
    axes_of_sides = old.key_axes, new.key_axes
    return Matching(axes_of_sides, pairs, unmatched, left_out_failures, unjudged, len(due) - len(pairs))


def _paths(setup: Setup) -> set[_Ends]:
    return {ends[: 2 * len(PATH_FIELDS)] for ends in setup.ends}


def _rechecks(
    connection: Connection, sides: tuple[Side, Side], axes: tuple[list[Axis], list[Axis]]
) -> dict[Key, Rechecks]:
    found = defaultdict[Key, Counter[tuple[int, str]]](Counter)
    for n, side in enumerate(sides):
        # Those of a stored baseline were about another comparison.
        if side.run_id == sides[1].run_id:
            query = select(*key_columns(axes[n]), calls.c.outcome).where(side.calls("recheck"))
            for row in connection.execute(query).mappings():
                found[key_of(axes[n], row)][n, row["outcome"]] += 1
    rechecks = {}
    for key, counts in found.items():
        old, new = (counts[n, Outcome.FAIL] for n in (0, 1))
        judged = old + counts[0, Outcome.PASS], new + counts[1, Outcome.PASS]
        placed = sum(count for (n, _), count in counts.items() if n)
        rechecks[key] = Rechecks(placed, judged, (old, new))
    return rechecks


def _unjudged(side: Reading, keys: set[Key]) -> Rate:
    planned = sum(side.planned[key] for key in keys)
    return rate_of(planned - sum(side.cells[key].judged for key in keys & side.cells.keys()), planned)


def key_columns(axes: list[Axis]) -> set[ColumnElement[Any]]:
    return {comparable(axis.column) for axis in axes}


def key_of(axes: list[Axis], row: Any) -> Key:
    return tuple(value_text(axis.value(row[axis.column.name])) for axis in axes)


def _absent(other: Axis) -> Axis:
    """The other run's axis, as this one has it. Its parts' numbers mean nothing here."""
    return Axis(other.name, other.column, lambda _: None) if other.name.startswith("settings.") else other
