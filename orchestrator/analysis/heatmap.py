"""A run's outcomes over any two of its axes."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import Axis, of_run, run_axes
from orchestrator.analysis.summary import sort_key
from orchestrator.plan.problems import nearest, refusal, shown
from orchestrator.plan.spec import Scalar
from orchestrator.store.tables import calls
from presets.model import Conditions
from scenarios.verdict import Outcome

MAX_ROWS, MAX_COLUMNS = 60, 24
_PREFERRED = ("scenario", "preset")
_CALLER = {"scenario", "persona", "preset"}
_Key = tuple[int, Scalar | None]


@dataclass(frozen=True)
class Swept:
    axis: Axis
    values: list[Scalar | None]


@dataclass(frozen=True)
class Tally:
    calls: int
    failed: int
    judged: int


@dataclass(frozen=True)
class Heatmap:
    row_axis: str
    column_axis: str | None
    rows: list[Scalar | None]
    columns: list[Scalar | None]
    """With no column axis, one column whose value is None."""
    cells: list[list[Tally]]
    rows_left_out: int
    columns_left_out: int
    """Past the limits, those with the lowest failure rates are left out."""


def read_axes(connection: Connection, run_id: str) -> dict[str, Swept]:
    """Every axis with its values, in order. Empty for a run with no test calls."""
    axes = run_axes(connection, run_id)
    names = {axis.column.name for axis in axes}
    path = names & Conditions.model_fields.keys()
    stored: dict[str, set[object]] = {}
    # A scan for each column is slow, and so is one for all, which may give a row for every call.
    for group in map(sorted, filter(None, (_CALLER, path, names - _CALLER - path))):
        rows = connection.execute(select(*(calls.c[n] for n in group)).where(of_run(run_id)).distinct()).all()
        stored |= {name: {row[n] for row in rows} for n, name in enumerate(group)}
    keys = (
        (axis, sorted({sort_key(axis.value(each)) for each in stored[axis.column.name]})) for axis in axes
    )
    return {axis.name: Swept(axis, [key[-1] for key in some]) for axis, some in keys if some}


def read_heatmap(
    connection: Connection, run_id: str, axes: Mapping[str, Swept], rows: str | None, columns: str | None
) -> Heatmap:
    """An axis that is not named is chosen from those that vary. Naming one twice gives a single column."""
    for field, name in (("rows", rows), ("columns", columns)):
        if name is not None and name not in axes:
            raise refusal(field, f"this run has no axis {shown(name)}", nearest(name, axes))
    free = [name for name in dict.fromkeys([*_PREFERRED, *axes]) if len(axes[name].values) > 1]
    rows = rows or next((name for name in free if name != columns), "scenario")
    columns = columns or next((name for name in free if name != rows), rows)
    down, across = axes[rows].axis, axes[columns].axis if columns != rows else None
    groups = down.column, (across or down).column
    failed, judged = calls.c.outcome == Outcome.FAIL, calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))
    counted = select(*groups, func.count(), func.count().filter(failed), func.count().filter(judged))
    found: dict[tuple[_Key, _Key], Tally] = defaultdict(lambda: Tally(0, 0, 0))
    for row, column, *counts in connection.execute(counted.where(of_run(run_id)).group_by(*groups)):
        key = sort_key(down.value(row)), sort_key(across.value(column) if across else None)
        was = found[key]
        found[key] = Tally(was.calls + counts[0], was.failed + counts[1], was.judged + counts[2])
    (row_keys, more_rows), (column_keys, more_columns) = (
        _worst(found, 0, MAX_ROWS),
        _worst(found, 1, MAX_COLUMNS),
    )
    return Heatmap(
        rows,
        across.name if across else None,
        [key[-1] for key in row_keys],
        [key[-1] for key in column_keys],
        [[found[row, column] for column in column_keys] for row in row_keys],
        more_rows,
        more_columns,
    )


def _worst(found: Mapping[tuple[_Key, _Key], Tally], side: int, limit: int) -> tuple[list[_Key], int]:
    failed: Counter[_Key] = Counter()
    judged: Counter[_Key] = Counter()
    for keys, tally in found.items():
        failed[keys[side]] += tally.failed
        judged[keys[side]] += tally.judged
    kept = sorted(sorted(judged), key=lambda key: -failed[key] / max(judged[key], 1))[:limit]
    return sorted(kept), len(judged) - len(kept)
