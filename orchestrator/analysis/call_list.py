"""The calls that a run's page lists. Its filters are the API's, `unset=AXIS` and `talked_on=true`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Select, func, select

from orchestrator.analysis.axes import of_run, run_axes
from orchestrator.plan.problems import nearest, refusal, shown
from orchestrator.plan.spec import version_named
from orchestrator.store.filters import Condition, Pairs, call_conditions, grouped, require_choice
from orchestrator.store.runs import Run
from orchestrator.store.tables import CallKind, calls, part_factors, runs
from orchestrator.store.transitions import AnyRow
from orchestrator.store.views import call_results
from scenarios.verdict import Outcome

UNSET, _TALKED_ON = "unset", "talked_on"
CALL_FILTERS = (*call_results.c.keys(), UNSET, _TALKED_ON)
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
    usual = [pair for pair in filters if pair[0] not in (UNSET, _TALKED_ON)]
    conditions = call_conditions(connection, usual, run_id)
    for text in grouped(filters).get(_TALKED_ON, []):
        require_choice(_TALKED_ON, text, ["true"])
        conditions.append(calls.c.talked_on & (calls.c.outcome != Outcome.ERROR))
    unset = grouped(filters).get(UNSET, [])
    known = [axis.name for axis in run_axes(connection, run_id)] if unset else []
    for name in unset:
        if name not in known:
            raise refusal(UNSET, f"this run has no axis {shown(name)}", nearest(name, known))
        is_column = name in calls.c
        conditions.append(
            calls.c[name].is_(None) if is_column else calls.c.settings_part.not_in(_parts_with(run_id, name))
        )
    return conditions


def _parts_with(run_id: str, setting: str) -> Select[int]:
    return select(part_factors.c.part).where(part_factors.c.run_id == run_id, part_factors.c.name == setting)
