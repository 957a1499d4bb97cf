"""Filters on calls, written as pairs of text: `outcome=fail`, `min.stop_ms=500`, `metadata.model=x`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, Boolean, ColumnElement, Connection, Double, Integer, literal, select

from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.values import MAX_INTEGER, as_number
from orchestrator.store.columns import AnyText, UtcTime
from orchestrator.store.factors import FACTORS
from orchestrator.store.tables import calls, part_factors
from orchestrator.store.views import call_results
from scenarios.verdict import FailureKind, Outcome

MAX_FILTER_VALUES = 200
BOUNDS = ("min.", "max.")
CHOICES: dict[str, Sequence[str]] = {
    "outcome": [*map(str, Outcome)],
    "failure_kind": [*map(str, FailureKind)],
    **{factor.name: factor.choices for factor in FACTORS if factor.choices},
}
_PARTS = {"metadata.": calls.c.agent_part, "settings.": calls.c.settings_part}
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
    part = next(column for prefix, column in _PARTS.items() if factor.startswith(prefix))
    same_part = part_factors.c.run_id == calls.c.run_id, part_factors.c.part == part
    return select(part_factors).where(*same_part, part_factors.c.name == factor, matches).exists()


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
