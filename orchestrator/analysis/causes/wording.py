"""A term as data, as words and as SQL, all from one reading of it, so that the three agree."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, Context

import numpy as np

from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes.factors import NULL_MEANS, TIME, Term
from orchestrator.analysis.causes.model import Factors, Range, Scope
from orchestrator.spec import Scalar
from orchestrator.store.schema.columns import storable


def factors_of(terms: Sequence[Term]) -> Factors:
    return {term.factor.name: _values(term) for term in terms}


def _values(term: Term) -> list[Scalar | None] | Range:
    name, numbers = term.factor.name, term.factor.numbers
    if numbers is None:
        return sorted((term.factor.levels[n] for n in term.bins), key=value_text)
    if math.isnan(term.low) or term.low == math.inf or term.high == -math.inf:
        return [None]
    if name == TIME:
        ends = (term.low, 0), (term.high, 999_999)
        first, last = (
            datetime.fromtimestamp(s, UTC).replace(microsecond=us).isoformat() if math.isfinite(s) else None
            for s, us in ends
        )
        return Range(first, last, False)
    if term.low == term.high and not term.factor.is_drawn:
        return [term.low]
    below = float(np.max(numbers, where=numbers < term.low, initial=-math.inf))
    above = float(np.min(numbers, where=numbers > term.high, initial=math.inf))
    return Range(
        0.0 - _rounded_up(-term.low, -below) if math.isfinite(term.low) else None,
        _rounded_up(term.high, above) if math.isfinite(term.high) else None,
        name in NULL_MEANS and bool((term.mask() & np.isinf(numbers)).any()),
    )


def _rounded_up(edge: float, next_value: float) -> float:
    """A number short enough to read, and for any database to parse exactly, that picks the same calls."""
    if float(f"{edge:.6g}") == edge:
        return edge
    shorter = (float(Context(digits, ROUND_CEILING).create_decimal(edge)) for digits in range(3, 17))
    return next((number for number in shorter if number < next_value), edge)


def in_words(factors: Factors) -> str:
    return " and ".join(_words(name, values) for name, values in factors.items())


def _words(name: str, values: list[Scalar | None] | Range) -> str:
    null = NULL_MEANS[name].words if name in NULL_MEANS else f"{name} unset"
    if isinstance(values, list):
        return null if values == [None] else f"{name} {listed([value_text(v) for v in values], 'or')}"
    if name == TIME:
        first, last = (end and f"{str(end)[:19].replace('T', ' ')} UTC" for end in (values.min, values.max))
        return " ".join(
            ["a start", *([f"from {first}"] if first else []), *([f"up to {last}"] if last else [])]
        )
    low, high = value_text(values.min), value_text(values.max)
    if values.min is None:
        span = "set" if values.max is None else f"at most {high}"
    else:
        span = f"at least {low}" if values.max is None else f"from {low} to {high}"
    return f"{name} {span}" + (f" (or {null})" if values.or_null else "")


def listed(words: Sequence[str], last: str) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {last} {words[-1]}"


def as_sql(scope: Scope, kind: str, factors: Factors, among: Factors, earlier: Sequence[Factors]) -> str:
    """Two rows, `with` and `without`, from the public views."""
    users = dict.fromkeys(name for each in (factors, *earlier) for name in each if "." in name)
    aliases = {name: f"f{n}" for n, name in enumerate(users, 1)}

    def meets(each: Factors) -> str:
        return " AND ".join(_meets(name, values, aliases.get(name)) for name, values in each.items())

    where = ["c.outcome IN ('pass', 'fail')"]
    where += [f"c.run_id = {_literal(scope.run_id)}"] if scope.run_id is not None else []
    where += [f"c.agent = {_literal(scope.agent)}"] if scope.agent is not None else []
    where += [_started(scope.since, is_from=True)] if scope.since else []
    where += [_started(scope.until, is_from=False)] if scope.until else []
    where += [meets(among)] if among else []
    where += [f"({meets(each)}) IS NOT TRUE" for each in earlier]
    lines = [
        f"SELECT CASE WHEN {meets(factors)} THEN 'with' ELSE 'without' END AS cause,",
        f"  count(CASE WHEN c.failure_kind = {_literal(kind)} THEN 1 END) AS failures, count(*) AS calls",
        "FROM call_results c",
        *(
            f"LEFT JOIN (SELECT * FROM call_factors WHERE name = {_literal(name)}) {alias}"
            f" ON {alias}.call_id = c.call_id"
            for name, alias in aliases.items()
        ),
        f"WHERE {' AND '.join(where)}",
        "GROUP BY 1 ORDER BY 1",
    ]
    return "\n".join(lines)


def _meets(name: str, values: list[Scalar | None] | Range, alias: str | None) -> str:
    """A name goes into the query bare only if it is one of our columns. A user's has an `alias`."""
    text, number, present = (
        (f"{alias}.{column}" for column in ("text_value", "number_value", "name"))
        if alias
        else [f"c.{name}"] * 3
    )
    if isinstance(values, list):
        texts = [v for v in values if isinstance(v, str)]
        others = [v for v in values if v is not None and not isinstance(v, str)]
        options = [
            f"{column} IN ({', '.join(map(_literal, some))})"
            for column, some in ((text, texts), (number, others))
            if some
        ]
        or_null = None in values
    else:
        ends = [(sign, end) for sign, end in ((">=", values.min), ("<=", values.max)) if end is not None]
        bounds = [
            _time_bound(sign, str(end)) if name == TIME else f"{number} {sign} {_literal(end)}"
            for sign, end in ends
        ]
        options, or_null = [" AND ".join(bounds) or f"{present} IS NOT NULL"], values.or_null
    options += [f"{present} IS NULL"] if or_null else []
    return options[0] if len(options) == 1 else f"({' OR '.join(options)})"


def _time_bound(sign: str, end: str) -> str:
    step = timedelta(microseconds=sign == "<=")
    return _started(datetime.fromisoformat(end) + step, is_from=sign == ">=")


def _started(moment: datetime, *, is_from: bool) -> str:
    """From the moment on, or before it.

    SQLite compares times as text, in which a stored time sorts before the same time with a zone. So a
    moment with a fraction is put in terms of the microsecond before it. A whole second sorts rightly.
    """
    moment, sign = moment.astimezone(UTC), ">=" if is_from else "<"
    if moment.microsecond:
        before = (moment - timedelta(microseconds=1)).isoformat(" ", "microseconds")
        return f"c.started_at {'>' if is_from else '<='} '{before}'"
    return f"c.started_at {sign} '{moment.isoformat(' ')}'"


def _literal(value: Scalar) -> str:
    return "'" + storable(value).replace("'", "''") + "'" if isinstance(value, str) else value_text(value)
