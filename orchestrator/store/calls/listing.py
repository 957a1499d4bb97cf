"""Runs and calls, a page at a time, with filters such as `outcome=fail` or `min.stop_ms=500`."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Integer,
    bindparam,
    column,
    func,
    literal,
    select,
    table,
)

from orchestrator.errors import InputError
from orchestrator.plan.document.values import MAX_INTEGER, as_number
from orchestrator.problems import Problems, child, nearest, refusal, shown
from orchestrator.spec import Spec
from orchestrator.store.calls.specs import read_spec
from orchestrator.store.calls.transitions import AnyRow
from orchestrator.store.db.database import clock
from orchestrator.store.schema.columns import AnyText, UtcTime
from orchestrator.store.schema.factors import FACTORS
from orchestrator.store.schema.tables import AttemptStatus, RunStatus, attempts, calls, part_factors, runs
from orchestrator.store.schema.views import call_results, check_results
from scenarios.verdict import FailureKind, Outcome

# Filters on calls, written as pairs of text: `outcome=fail`, `min.stop_ms=500`, `metadata.model=x`.

MAX_FILTER_VALUES = 200
BOUNDS = ("min.", "max.")
CHOICES: dict[str, Sequence[str]] = {
    "outcome": [*map(str, Outcome)],
    "failure_kind": [*map(str, FailureKind)],
    **{factor.name: factor.choices for factor in FACTORS if factor.choices},
}
_PARTS = {
    "metadata.": calls.c.agent_part,
    "settings.": calls.c.settings_part,
    "augment.": calls.c.conditions_part,
}
_KINDS = {Boolean: bool, Integer: int, Double: float, UtcTime: datetime}
_SQL_TYPES: dict[type, Any] = {bool: Boolean, int: BigInteger, float: Double, datetime: UtcTime, str: AnyText}

COLUMN_KINDS: dict[str, type] = {
    column.name: next((kind for sql, kind in _KINDS.items() if isinstance(column.type, sql)), str)
    for column in call_results.c
}
ORDERED = [name for name, kind in COLUMN_KINDS.items() if kind in (int, float, datetime)]

Pairs = Sequence[tuple[str, str]]
Condition = ColumnElement[bool]


def grouped(pairs: Pairs) -> dict[str, list[str]]:
    if len(pairs) > MAX_FILTER_VALUES:
        raise refusal("query", f"it has more than {MAX_FILTER_VALUES} filter values", "use fewer")
    values = defaultdict(list)
    for name, value in pairs:
        values[name].append(value)
    return values


def require_choice(name: str, text: str, choices: Collection[str]) -> None:
    if text not in choices:
        raise refusal(name, f"{shown(text)} is not known", nearest(text, choices))


def call_conditions(connection: Connection, pairs: Pairs, run_id: str | None) -> list[Condition]:
    """Conditions on `calls` joined to `call_results`. Values of one name are alternatives."""
    problems, conditions, filters = Problems(), [], grouped(pairs)
    factors = [] if filters.keys() <= COLUMN_KINDS.keys() else _factor_names(connection, run_id)
    for name, texts in filters.items():
        bound = name[:4] if name.startswith(BOUNDS) else ""
        subject = name.removeprefix(bound)
        with problems.gather():
            if bound and len(texts) > 1:
                raise refusal(child("", name), "it is given more than once", "give one bound")
            if subject in factors:
                conditions.append(_on_factor(subject, bound, texts))
            elif subject in (ORDERED if bound else COLUMN_KINDS):
                conditions.append(_on_column(subject, bound, texts))
            elif subject in COLUMN_KINDS:
                raise refusal(name, f"{subject} is not a number or a time", f"write {subject}=VALUE")
            else:
                is_factor = subject.startswith(tuple(_PARTS))
                cause = f"no call here has {shown(subject)}" if is_factor else "there is no such filter"
                ranges = [prefix + each for each in (*ORDERED, *factors) for prefix in BOUNDS]
                known = [*COLUMN_KINDS, *factors, *ranges, "limit", "after"]
                raise refusal(child("", name), cause, nearest(name, known))
    problems.raise_any()
    return conditions


def _factor_names(connection: Connection, run_id: str | None) -> list[str]:
    names = select(part_factors.c.name).distinct()
    return sorted(connection.scalars(names.where(part_factors.c.run_id == run_id) if run_id else names))


def _on_column(column: str, bound: str, texts: list[str]) -> Condition:
    kind = COLUMN_KINDS[column]
    for text in texts if column in CHOICES else ():
        require_choice(column, text, CHOICES[column])
    values = [literal(_read(bound + column, text, kind), _SQL_TYPES[kind]) for text in texts]
    return _compare(call_results.c[column], bound, values)


def _on_factor(factor: str, bound: str, texts: list[str]) -> Condition:
    """A user's factor is text on some calls and a number on others, and a query cannot say which it means."""
    if bound:
        matches = _compare(part_factors.c.number_value, bound, [_read(bound + factor, texts[0], float)])
    else:
        numbers = [float(n) for n in map(as_number, texts) if n is not None]
        matches = part_factors.c.text_value.in_(texts) | part_factors.c.number_value.in_(numbers)
    same_part = part_factors.c.run_id == calls.c.run_id, part_factors.c.part == part_of(factor)
    return select(part_factors).where(*same_part, part_factors.c.name == factor, matches).exists()


def part_of(factor: str) -> ColumnElement[int]:
    """The column that numbers the part in which a user's factor is kept."""
    return next(column for prefix, column in _PARTS.items() if factor.startswith(prefix))


def _compare(column: ColumnElement[Any], bound: str, values: Sequence[object]) -> Condition:
    if not bound:
        return column.in_(values)
    return column >= values[0] if bound == "min." else column <= values[0]


def _read(name: str, text: str, kind: type) -> object:
    number = as_number(text)
    if kind is str:
        return text
    if kind is bool and text in ("true", "false"):
        return text == "true"
    if kind is int and isinstance(number, int) and abs(number) <= MAX_INTEGER:
        return number
    if kind is float and number is not None:
        return float(number)
    if kind is datetime:
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    expected, fix = {
        bool: ("true or false", "write true or false"),
        int: (f"a whole number up to {MAX_INTEGER:,}", "write digits alone, with no unit"),
        float: ("a number", "write one such as 12.5, with no unit"),
        datetime: ("a time", "write one such as 2026-03-01T09:30:00Z; in a URL, + is %2B"),
    }[kind]
    raise refusal(child("", name), f"expected {expected}, found {shown(text)}", fix)


# Runs and calls, a page at a time. A page starts after a row's id, so new rows never shift it.

RUN_FILTERS = ("status", "agent", "name", "label")

_ALL_CALLS = table("all_calls", *(column(c.name, c.type) for c in call_results.c), column("purpose"))
_NEWEST_FIRST = runs.c.number.desc()


def list_run_ids(connection: Connection, pairs: Pairs, *, after: str | None, limit: int) -> list[str]:
    """Newest first."""
    filters = grouped(pairs)
    for name in filters:
        if name not in RUN_FILTERS:
            known = (*RUN_FILTERS, "limit", "after")
            raise refusal(child("", name), "there is no such filter", nearest(name, known))
    for status in filters.get("status", ()):
        require_choice("status", status, [*map(str, RunStatus)])
    wanted = grouped([_label(text) for text in filters.pop("label", ())])
    query = select(runs.c.id, runs.c.labels).where(*(runs.c[name].in_(filters[name]) for name in filters))
    if after is not None:
        number = connection.scalar(select(runs.c.number).where(runs.c.id == after))
        if number is None:
            raise unknown_cursor(after)
        query = query.where(runs.c.number < number)
    # Labels are matched here, since the two databases disagree on odd keys in a JSON path.
    with connection.execute(query.order_by(_NEWEST_FIRST).execution_options(yield_per=1000)) as rows:
        matching = (id_ for id_, labels in rows if all(labels.get(key) in wanted[key] for key in wanted))
        return list(islice(matching, limit))


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise refusal("label", f"{shown(text)} names no label and value", "write label=NAME=VALUE")
    return name, value


def read_run_rows(connection: Connection, run_ids: Sequence[str]) -> Sequence[AnyRow]:
    """Newest first, each with its number of `live` calls."""
    live = select(func.count()).where(
        attempts.c.status == AttemptStatus.LIVE,
        attempts.c.run_id == runs.c.id,
        attempts.c.lease_until > clock(connection),
    )
    columns = [each for each in runs.c if each is not runs.c.matrix]
    query = select(*columns, live.scalar_subquery().label("live")).where(runs.c.id.in_(run_ids))
    return connection.execute(query.order_by(_NEWEST_FIRST)).all()


def list_calls(
    connection: Connection, pairs: Pairs, *, run_id: str | None, after: str | None, limit: int
) -> list[dict[str, Any]]:
    """Rows of `call_results`: the newest run first, and a run's calls in the order of dialling."""
    query = (
        select(call_results)
        .join_from(calls, call_results, call_results.c.call_id == calls.c.id)
        .where(calls.c.run_id == bindparam("run"), calls.c.purpose == "test")
        .where(calls.c.position > bindparam("position"), *call_conditions(connection, pairs, run_id))
        .order_by(calls.c.position)
        .limit(bindparam("wanted"))
    )
    in_scope = select(runs.c.id).order_by(_NEWEST_FIRST)
    for run_ids in ([run_id] if run_id else None, grouped(pairs).get("run_id")):
        in_scope = in_scope.where(runs.c.id.in_(run_ids)) if run_ids else in_scope
    positions = {}
    if after is not None:
        last = in_scope.add_columns(runs.c.number, calls.c.position).join(calls, calls.c.run_id == runs.c.id)
        if (row := connection.execute(last.where(calls.c.id == after)).first()) is None:
            raise unknown_cursor(after)
        positions[row.id] = row.position
        in_scope = in_scope.where(runs.c.number <= row.number)
    found: list[dict[str, Any]] = []
    # Run by run, each query follows an index and stops early. One over all runs would sort every call.
    for run in connection.scalars(in_scope).all():
        place = {"run": run, "position": positions.get(run, -1), "wanted": limit - len(found)}
        found += map(_call, connection.execute(query, place))
        if len(found) == limit:
            break
    return found


def read_call(connection: Connection, call_id: str) -> dict[str, Any] | None:
    """A call of any purpose, with its checks, attempts and spec."""
    if connection.scalar(select(calls.c.id).where(calls.c.id == call_id)) is None:
        return None
    row = connection.execute(select(_ALL_CALLS).where(_ALL_CALLS.c.call_id == call_id)).one()
    checks = connection.execute(select(check_results).where(check_results.c.call_id == call_id))
    dialled = select(attempts, attempts.c.id.label("attempt_id"), attempts.c.number.label("attempt"))
    dialled = dialled.where(attempts.c.call_id == call_id).order_by(attempts.c.number)
    return _call(row) | {
        "checks": [check._asdict() for check in sorted(checks, key=lambda c: (c.check_name, c.occurrence))],
        "attempts": [attempt._asdict() for attempt in connection.execute(dialled)],
        "spec": read_spec(connection, call_id, Spec),
    }


def read_recording_key(connection: Connection, call_id: str) -> AnyRow | None:
    """The call's `kind`, `recording`, `attempt_id` and `was_recorded`, and its run's `audio_removed_at`."""
    # Lateness is stored with each recording, and outlasts it.
    was_recorded = calls.c.lateness_ms.is_not(None).label("was_recorded")
    query = select(*calls.c["kind", "recording", "attempt_id"], was_recorded, runs.c.audio_removed_at)
    query = query.where(calls.c.id == call_id)
    return connection.execute(query.join_from(calls, runs, runs.c.id == calls.c.run_id)).first()


def _call(row: AnyRow) -> dict[str, Any]:
    return row._asdict() | {"metadata": json.loads(row.metadata)}


def unknown_cursor(after: str) -> InputError:
    return refusal("after", f"{shown(after)} is not in this list", "pass `next` of the page before")
