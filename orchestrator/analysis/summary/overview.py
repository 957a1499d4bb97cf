"""What a run's page and report read from every call: its figures, heatmap and list of calls."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection, and_, func, select, true

from orchestrator.analysis.axes import Axis, of_run, run_axes, value_text
from orchestrator.analysis.cache import Kept
from orchestrator.analysis.causes import Explanation, Range, Scope, explain
from orchestrator.analysis.causes.model import Factors
from orchestrator.analysis.measures.caveats import Reason, caveats, commonest_reasons
from orchestrator.analysis.measures.configuration import ConfigurationReport, report_configuration
from orchestrator.analysis.measures.rates import Metrics, WordErrorRate, measure, word_error_rates
from orchestrator.analysis.summary.figures import PerturbationRow, perturbation_table, sort_key
from orchestrator.analysis.summary.latency import Distribution, Growth, find_growth, read_distributions
from orchestrator.analysis.summary.tradeoffs import Tradeoff, find_tradeoffs
from orchestrator.problems import nearest, refusal, shown
from orchestrator.spec import Scalar, version_named
from orchestrator.store.calls.listing import (
    Condition,
    Pairs,
    call_conditions,
    grouped,
    part_of,
    require_choice,
)
from orchestrator.store.calls.runs import Run
from orchestrator.store.calls.transitions import AnyRow
from orchestrator.store.schema.tables import CallKind, calls, part_factors, runs
from orchestrator.store.schema.views import call_results
from presets.model import Conditions
from scenarios.verdict import Outcome

# The calls that a run's page lists. Its filters are the API's, `unset=AXIS`, `talked_on=true` and `cause=N`.

UNSET, _TALKED_ON, _CAUSE = "unset", "talked_on", "cause"
CALL_FILTERS = (*call_results.c.keys(), UNSET, _TALKED_ON, _CAUSE)
PAGE_CALLS = 50
_WITH_RESULTS = calls.join(call_results, call_results.c.call_id == calls.c.id)


@dataclass(frozen=True)
class CallPage:
    calls: Sequence[AnyRow]
    """Rows of the `calls` table."""
    number: int
    pages: int
    total: int


def read_page(connection: Connection, run_id: str, filters: Pairs, number: int) -> CallPage:
    """Failures first, then in the order of dialling. A number past the end gives the last page."""
    where = of_run(run_id), *_conditions(connection, run_id, filters)
    source = _WITH_RESULTS if filters else calls
    failed = calls.c.outcome == Outcome.FAIL
    counts = select(func.count(), func.count().filter(failed)).select_from(source).where(*where)
    kept = select(runs.c.total, runs.c.failed).where(runs.c.id == run_id)
    total, failures = connection.execute(counts if filters else kept).one()
    pages = max(1, -(-total // PAGE_CALLS))
    number = min(number, pages)
    # As two queries, each follows an index and stops early. One would sort the whole run.
    ordered = select(calls).select_from(source).where(*where).order_by(calls.c.position)
    start, found = (number - 1) * PAGE_CALLS, list[AnyRow]()
    for which, count in (
        (failed, failures),
        (calls.c.outcome.is_distinct_from(Outcome.FAIL), total - failures),
    ):
        if (wanted := min(PAGE_CALLS - len(found), count - start)) > 0:
            found += connection.execute(ordered.where(which).offset(start).limit(wanted))
        start = max(0, start - count)
    return CallPage(found, number, pages, total)


def every_match(connection: Connection, run_id: str, filters: Pairs) -> Iterator[AnyRow]:
    """Rows of `call_results`, in the order of dialling."""
    query = select(call_results).select_from(_WITH_RESULTS).order_by(calls.c.position)
    query = query.where(of_run(run_id), *_conditions(connection, run_id, filters))
    return iter(connection.execute(query.execution_options(yield_per=2000)))


def read_replays(connection: Connection, run_id: str) -> Sequence[AnyRow]:
    query = select(calls).where(calls.c.run_id == run_id, calls.c.purpose == "replay")
    return connection.execute(query.order_by(calls.c.position)).all()


def first_failures(connection: Connection, run_id: str, limit: int, *where: Condition) -> list[str]:
    query = select(calls.c.id).where(of_run(run_id), calls.c.outcome == Outcome.FAIL, *where)
    return list(connection.scalars(query.order_by(calls.c.position).limit(limit)))


def failure_to_hear(connection: Connection, run: Run, telling: Sequence[str]) -> str | None:
    """The first of `telling` that failed, or else the run's first. Never one of the baseline's version."""
    baseline = version_named(run.gate.baseline)
    on_trial = [] if baseline is None else [calls.c.agent_version != baseline]
    named = select(calls.c.id).where(calls.c.id.in_(telling), calls.c.outcome == Outcome.FAIL, *on_trial)
    failed = sorted(connection.scalars(named), key=telling.index)
    return next(iter(failed or first_failures(connection, run.id, 1, *on_trial)), None)


def text_calls(connection: Connection, call_ids: Iterable[str]) -> set[str]:
    is_one = calls.c.id.in_([*call_ids]), calls.c.kind == CallKind.TEXT
    return set(connection.scalars(select(calls.c.id).where(*is_one)))


def _conditions(connection: Connection, run_id: str, filters: Pairs) -> list[Condition]:
    usual = [pair for pair in filters if pair[0] not in (UNSET, _TALKED_ON, _CAUSE)]
    conditions = call_conditions(connection, usual, run_id)
    for text in grouped(filters).get(_TALKED_ON, []):
        require_choice(_TALKED_ON, text, ["true"])
        conditions.append(calls.c.talked_on & (calls.c.outcome != Outcome.ERROR))
    for text in grouped(filters).get(_CAUSE, []):
        conditions += _under_cause(connection, run_id, text)
    unset = grouped(filters).get(UNSET, [])
    known = [axis.name for axis in run_axes(connection, run_id)] if unset else []
    for name in unset:
        if name not in known:
            raise refusal(UNSET, f"this run has no axis {shown(name)}", nearest(name, known))
        conditions.append(_is_unset(run_id, name))
    return conditions


def _is_unset(run_id: str, name: str) -> Condition:
    if name in calls.c:
        return calls.c[name].is_(None)
    having = select(part_factors.c.part).where(part_factors.c.run_id == run_id, part_factors.c.name == name)
    return part_of(name).not_in(having)


def _under_cause(connection: Connection, run_id: str, number: str) -> list[Condition]:
    """The failures that the run's cause of this number counts, and so none that an earlier cause has."""
    causes = read_explanation(connection, run_id).causes
    if number not in map(str, range(1, len(causes) + 1)):
        raise refusal(_CAUSE, f"this run has no cause {shown(number)}", "follow a cause's link on its page")
    *earlier, cause = causes[: int(number)]

    def meets(factors: Factors) -> Condition:
        return and_(*(_has(connection, run_id, name, values) for name, values in factors.items()))

    alike = (
        each
        for each in earlier
        if (each.failure_kind, each.call_kind) == (cause.failure_kind, cause.call_kind)
    )
    return [
        calls.c.outcome == Outcome.FAIL,
        calls.c.failure_kind == cause.failure_kind,
        calls.c.kind == cause.call_kind,
        meets(cause.factors),
        *(meets(each.factors).is_not(true()) for each in alike),
    ]


def _has(connection: Connection, run_id: str, name: str, values: list[Scalar | None] | Range) -> Condition:
    unset = _is_unset(run_id, name)
    if isinstance(values, list):
        pairs, or_null = [(name, value_text(v)) for v in values if v is not None], None in values
    else:
        ends = (f"min.{name}", values.min), (f"max.{name}", values.max)
        pairs, or_null = [(bound, value_text(end)) for bound, end in ends if end is not None], values.or_null
    if values == [None]:
        return unset
    among = and_(~unset, *call_conditions(connection, pairs, run_id))
    return among | unset if or_null else among


# A run's outcomes over any two of its axes.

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


# What pages and reports read from every call. That of a large run is kept until a verdict changes.

T = TypeVar("T")
LARGE_RUN_CALLS = 5000
_PARTS_KEPT, _TO_LISTEN, _REASONS = 64, 3, 5

_kept, _kept_axes = Kept(_PARTS_KEPT), Kept(_PARTS_KEPT)


@dataclass(frozen=True)
class Diagnosis:
    explanation: Explanation
    listen: dict[str, list[str]]
    """Calls for each kind of failure that has no cause."""
    unjudged: list[Reason]
    configuration: ConfigurationReport


@dataclass(frozen=True)
class Measures:
    distributions: list[Distribution]
    metrics: Metrics
    tradeoffs: list[Tradeoff]
    perturbations: list[PerturbationRow]
    word_errors: list[WordErrorRate]
    caveats: list[str]
    latency_growth: list[Growth]


def read_explanation(connection: Connection, run_id: str) -> Explanation:
    return _keeping(_explanation, connection, run_id)


def read_tradeoffs(connection: Connection, run_id: str) -> list[Tradeoff]:
    return _keeping(find_tradeoffs, connection, run_id)


def read_diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    return _keeping(_diagnosis, connection, run_id)


def read_measures(connection: Connection, run_id: str) -> Measures:
    return _keeping(_measures, connection, run_id)


def read_swept(connection: Connection, run_id: str) -> dict[str, Swept]:
    """They come from the plan, which no scoring changes."""
    return _kept_axes.get(connection, [], run_id, lambda: read_axes(connection, run_id))


def _explanation(connection: Connection, run_id: str) -> Explanation:
    return explain(connection, Scope(run_id))


def _diagnosis(connection: Connection, run_id: str) -> Diagnosis:
    explanation = read_explanation(connection, run_id)
    unexplained = [kind.failure_kind for kind in explanation.kinds if kind.finding != "explained"]
    unjudged = calls.c.outcome.in_((Outcome.INCONCLUSIVE, Outcome.ERROR))
    return Diagnosis(
        explanation,
        {k: first_failures(connection, run_id, _TO_LISTEN, calls.c.failure_kind == k) for k in unexplained},
        commonest_reasons(connection, of_run(run_id), unjudged, limit=_REASONS),
        report_configuration(connection, run_id),
    )


def _measures(connection: Connection, run_id: str) -> Measures:
    return Measures(
        read_distributions(connection, run_id),
        measure(connection, run_id),
        read_tradeoffs(connection, run_id),
        perturbation_table(connection, run_id),
        word_error_rates(connection, run_id),
        caveats(connection, run_id),
        find_growth(connection, run_id),
    )


def _keeping(read: Callable[[Connection, str], T], connection: Connection, run_id: str) -> T:
    run = connection.execute(select(runs.c.total, runs.c.unfinished).where(runs.c.id == run_id)).one()
    if run.total <= LARGE_RUN_CALLS or run.unfinished:
        return read(connection, run_id)
    return _kept.get(connection, [run_id], read, lambda: read(connection, run_id))
