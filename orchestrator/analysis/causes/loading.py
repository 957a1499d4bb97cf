"""Reads the judged calls of a scope into arrays, a few bytes a call and factor, so that a million fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC
from itertools import count
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Integer,
    LargeBinary,
    String,
    and_,
    case,
    cast,
    func,
    literal,
    literal_column,
    select,
)
from sqlalchemy.types import NullType

from orchestrator.analysis.causes.factors import (
    NUMBERS,
    PLANNED,
    SEARCHED,
    TIME,
    BinnedFactor,
    Codes,
    Numbers,
    of_levels,
    of_numbers,
)
from orchestrator.analysis.causes.model import Scope
from orchestrator.spec import Scalar
from orchestrator.store.schema.columns import AnyText
from orchestrator.store.schema.tables import AUDIO_ONLY, CallKind, calls, part_factors, runs
from scenarios.verdict import Outcome

_BATCH_ROWS, _PACKED_ROWS = 2_000, 50_000
# PostgreSQL's text holds no zero byte, and UTF-8 never this one.
_PACKED_NULL = b"\xff"
_USERS_PARTS = {"metadata.": "agent_part", "settings.": "settings_part", "augment.": "conditions_part"}
_NAMES = (*SEARCHED, *_USERS_PARTS.values(), "run_id", "position", "seed", "failure_kind", "kind")


@dataclass(frozen=True)
class Labels:
    codes: Codes
    levels: list[Any]


@dataclass(frozen=True)
class Calls:
    kind: str
    """Of call."""
    factors: list[BinnedFactor]
    """Only those that vary."""
    kinds: Labels
    """None for a call that passed."""
    scenarios: Labels
    runs: Labels
    positions: Codes
    cells: Codes
    """The same for repeats of one combination."""
    audio: Codes
    """The same for calls in which the caller sounds the same, since they have one seed."""

    def __len__(self) -> int:
        return len(self.positions)


def load(connection: Connection, scope: Scope) -> list[Calls]:
    """One for each kind of call that was judged. Together, all that sets kinds apart would seem a cause."""
    where = _judged(scope)
    size, last, fixed = _survey(connection, where)
    if "kind" in fixed:
        return [_load(connection, where, size, last, fixed)]
    parts = (where & (calls.c.kind == kind) for kind in CallKind if size)
    surveyed = ((part, _survey(connection, part)) for part in parts)
    return [_load(connection, part, *survey) for part, survey in surveyed if survey[0]]


def _load(
    connection: Connection, where: ColumnElement[bool], size: int, last: int, fixed: dict[str, Any]
) -> Calls:
    # Each call may have a path of its own, and a million of those are worth reading only for their factors.
    drawn = select(part_factors.c.name).where(part_factors.c.name.startswith("augment.")).limit(1)
    if not connection.scalar(drawn.where(part_factors.c.run_id.in_(select(calls.c.run_id).where(where)))):
        fixed = fixed | {"conditions_part": None}
    read = _read(connection, where, [name for name in _NAMES if name not in fixed], size, last)
    size = len(read["position"][0])

    def labels(name: str) -> Labels:
        return Labels(np.zeros(size, np.uint8), [fixed[name]]) if name in fixed else Labels(*read[name])

    factors = [
        of_numbers(name, read.pop(name)[0]) if _is_number(name) else of_levels(name, *read[name])
        for name in SEARCHED
        if name in read and (fixed["kind"] == CallKind.AUDIO or name not in AUDIO_ONLY)
    ]
    for prefix, part in _USERS_PARTS.items():
        factors += _users_factors(connection, prefix, labels("run_id"), labels(part))
    factors = [factor for factor in factors if factor.bins > 1 and factor.terms]
    planned = [f for f in factors if (f.name in PLANNED or f.is_users) and not (f.is_drawn or f.is_augment)]
    seeds = read["seed"][0] if "seed" in read else np.zeros(size, np.int64)
    return Calls(
        fixed["kind"],
        factors,
        labels("failure_kind"),
        labels("scenario"),
        labels("run_id"),
        read["position"][0],
        combinations(planned, size),
        np.unique(seeds, return_inverse=True)[1],
    )


def combinations(factors: Iterable[BinnedFactor], size: int) -> Codes:
    """Numbers each call's combination of bins, from 0 and without gaps."""
    key, span = np.zeros(size, np.int64), 1
    for factor in factors:
        if span > 2**54:
            key, span = np.unique(key, return_inverse=True)[1], size
        key, span = key * factor.bins + factor.codes, span * factor.bins
    return np.unique(key, return_inverse=True)[1]


def _judged(scope: Scope) -> ColumnElement[bool]:
    conditions = [calls.c.purpose == "test", calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))]
    if scope.run_id is not None:
        conditions.append(calls.c.run_id == scope.run_id)
    if scope.agent is not None:
        conditions.append(calls.c.run_id.in_(select(runs.c.id).where(runs.c.agent == scope.agent)))
    if scope.since:
        conditions.append(calls.c.started_at >= scope.since.astimezone(UTC))
    if scope.until:
        conditions.append(calls.c.started_at < scope.until.astimezone(UTC))
    return and_(*conditions)


def _survey(connection: Connection, where: ColumnElement[bool]) -> tuple[int, int, dict[str, Any]]:
    """How many calls, their last position, and the columns that never vary and so need not be read."""
    names = [name for name in _NAMES if name != "position"]
    first = connection.execute(select(*calls.c[*names]).where(where).limit(200)).all()
    if not first:
        return 0, 0, {}
    columns = zip(names, zip(*first, strict=True), strict=True)
    seeming = {name: values[0] for name, values in columns if len(set(values)) == 1}
    differs = (
        func.count(case((calls.c[name].is_distinct_from(value), 1))) for name, value in seeming.items()
    )
    surveyed = select(func.count(), func.max(calls.c.position), *differs).where(where)
    size, last, *counts = connection.execute(surveyed).one()
    return size, last, {name: seeming[name] for name, n in zip(seeming, counts, strict=True) if not n}


def _is_number(name: str) -> bool:
    return name == TIME or name in NUMBERS


def _read(
    connection: Connection, where: ColumnElement[bool], names: Sequence[str], size: int, last: int
) -> dict[str, tuple[Any, list[Any]]]:
    """Each column as numbers, or as codes and the levels that they stand for."""
    types: dict[str, type] = {name: np.float64 for name in names if _is_number(name)}
    types |= {"position": np.int32, "seed": np.int64}
    known: dict[str, dict[Any, int]] = {name: defaultdict(count().__next__) for name in names}
    pieces: dict[str, list[Any]] = {name: [] for name in names}
    is_sqlite = connection.dialect.name == "sqlite"
    for batch in (
        _by_row(connection, where, names) if is_sqlite else _by_column(connection, where, names, size, last)
    ):
        for name, values in zip(names, batch, strict=True):
            if isinstance(values, bytes) and name in types:
                pieces[name].append(np.frombuffer(values, ">f8").astype(np.float64))
            else:
                each = values.split(b"\0") if isinstance(values, bytes) else values
                coded = each if name in types else map(known[name].__getitem__, each)
                pieces[name].append(np.fromiter(coded, types.get(name, np.int32), len(each)))
    return {name: (np.concatenate(pieces.pop(name)), [*map(_unpacked, known[name])]) for name in names}


def _unpacked(level: Any) -> Any:
    if not isinstance(level, bytes):
        return level
    return None if level == _PACKED_NULL else level.decode()


def _by_row(
    connection: Connection, where: ColumnElement[bool], names: Sequence[str]
) -> Iterator[Iterable[Any]]:
    seconds = cast(func.strftime("%s", func.substr(calls.c.started_at, 1, 19)), Integer)
    query = select(*(seconds if name == TIME else calls.c[name] for name in names)).where(where)
    for rows in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)).partitions():
        yield zip(*rows, strict=True)


def _by_column(
    connection: Connection, where: ColumnElement[bool], names: Sequence[str], size: int, last: int
) -> Iterator[Iterable[Any]]:
    """PostgreSQL can pack a column into one value, which is several times quicker to read than its rows."""

    def packed(name: str) -> ColumnElement[Any]:
        if isinstance(calls.c[name].type, AnyText | String):
            text = func.coalesce(func.textsend(calls.c[name]), _PACKED_NULL, type_=LargeBinary)
            return func.string_agg(text, literal(b"\0"))
        if not _is_number(name):
            return func.array_agg(calls.c[name], type_=NullType())
        number = func.floor(func.date_part("epoch", calls.c[name])) if name == TIME else calls.c[name]
        double = func.coalesce(cast(number, Double), literal_column("'NaN'"))
        return func.string_agg(func.float8send(double), literal_column("''"))

    step = max(1, last * _PACKED_ROWS // size)
    query = select(*map(packed, names)).where(where)
    position = calls.c.position
    parts = (query.where(position.between(n, min(last, n + step - 1))) for n in range(0, last + 1, step))
    # The server packs the next batch while this thread unpacks the last, which needs no connection.
    with ThreadPoolExecutor(1) as ahead:
        for result in ahead.map(connection.execute, parts):
            if (batch := result.one())[0] is not None:
                yield batch


def _users_factors(connection: Connection, prefix: str, run: Labels, part: Labels) -> Iterator[BinnedFactor]:
    keys, of_call = np.unique(run.codes.astype(np.int64) * len(part.levels) + part.codes, return_inverse=True)
    index = {
        (run.levels[key // len(part.levels)], part.levels[key % len(part.levels)]): n
        for n, key in enumerate(keys.tolist())
    }
    by_name: dict[str, list[Scalar | None]] = defaultdict(lambda: [None] * len(keys))
    stored = select(part_factors).where(part_factors.c.name.startswith(prefix))
    for start in range(0, len(run.levels), _BATCH_ROWS):
        of_runs = stored.where(part_factors.c.run_id.in_(run.levels[start : start + _BATCH_ROWS]))
        for run_id, number, name, text, value in connection.execute(of_runs):
            if (run_id, number) in index:
                by_name[name][index[run_id, number]] = value if text is None else text
    for name, values in sorted(by_name.items()):
        levels = {value: n for n, value in enumerate(dict.fromkeys(values))}
        if len(levels) == 1:
            continue
        if any(isinstance(level, str) for level in levels):
            yield of_levels(name, np.array([levels[value] for value in values])[of_call], list(levels))
        else:
            numbers: Numbers = np.array(values, np.float64)
            yield of_numbers(name, numbers[of_call])
