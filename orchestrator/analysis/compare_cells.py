"""Pairs the cells of two runs, or of two versions in one run, and finds what differs besides the build."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from orchestrator.analysis.axes import PATH_FIELDS, Axis, run_axes, value_text
from orchestrator.analysis.changes import changes_between
from orchestrator.analysis.compare_sides import UNSET, Key, Reading, Setup, Side, spans_of
from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.store.tables import CallKind, calls

Changes = dict[str, tuple[str, str]]
_ALWAYS = ("scenario", "persona", "preset")
_OF_SOUND = ("persona", "preset", *PATH_FIELDS)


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
        pairs.append(Pair(key, axes, levels, (a.judged, b.judged), (a.failed, b.failed), differing))
    unmatched = len(old.cells) - len(pairs), len(new.cells) - len(pairs)
    left_out_failures = sum(cell.failed for key, cell in new.cells.items() if key not in old.cells)
    due = old.cells.keys() & new.planned.keys()
    unjudged = _unjudged(old, due), _unjudged(new, due)
    axes_of_sides = old.key_axes, new.key_axes
    return Matching(axes_of_sides, pairs, unmatched, left_out_failures, unjudged, len(due) - len(pairs))


def _unjudged(side: Reading, keys: set[Key]) -> Rate:
    planned = sum(side.planned[key] for key in keys)
    return rate_of(planned - sum(side.cells[key].judged for key in keys & side.cells.keys()), planned)


def key_of(axes: list[Axis], row: Any) -> Key:
    return tuple(value_text(axis.value(row[axis.column.name])) for axis in axes)


def _absent(other: Axis) -> Axis:
    """The other run's axis, as this one has it. Its parts' numbers mean nothing here."""
    return Axis(other.name, other.column, lambda _: None) if other.name.startswith("settings.") else other
