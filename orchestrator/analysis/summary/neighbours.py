"""Which calls are worth hearing, and which passing call is most like a given one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from sqlalchemy import BigInteger, Connection, case, cast, func, literal, select

from orchestrator.analysis.axes import of_run, run_axes, value_text
from orchestrator.analysis.causes import Cause
from orchestrator.analysis.summary.figures import sort_key
from orchestrator.spec import Spec
from orchestrator.store.schema.tables import calls, runs
from presets.model import Conditions
from scenarios.verdict import Outcome

# Each axis that differs is one step. Of calls as many steps away, one with the same caller is nearer.
_STEP = 1000
_STEPS = {
    "case_name": 10 * _STEP,
    "scenario": 100 * _STEP,
    "persona": _STEP + 100,
    "preset": _STEP + 100,
    "metadata_part": _STEP,
}
# A preset sets the path's columns, so those that are not swept only break ties.
_TIES = {**{name: 2 for name in Conditions.model_fields if name in calls.c}, "seed": 1}
_POSITIONS = 2**32
_REPLAYS_LISTED = 20


@dataclass(frozen=True)
class Difference:
    name: str
    here: str
    there: str


def nearest_pass(connection: Connection, call_id: str) -> str | None:
    """The test call of the same run and kind that passed and differs least."""
    call = connection.execute(select(calls).where(calls.c.id == call_id)).mappings().one()
    axes, part = run_axes(connection, call["run_id"]), calls.c.settings_part
    distances = _TIES | {axis.name: _STEP for axis in axes if axis.column is not part} | _STEPS
    apart = (case((calls.c[name] == call[name], 0), else_=far) for name, far in distances.items())
    rank = cast(sum(apart, literal(0)), BigInteger) * _POSITIONS + calls.c.position
    alike = of_run(call["run_id"]) & (calls.c.kind == call["kind"])
    passes = alike, calls.c.outcome == Outcome.PASS, calls.c.id != call_id
    # A user's own settings are no columns, so SQL finds the nearest for each set of them.
    own = [axis.value for axis in axes if axis.column is part]
    ranks = (
        least + _STEP * _POSITIONS * sum(sort_key(of(each)) != sort_key(of(call[part.name])) for of in own)
        for each, least in connection.execute(select(part, func.min(rank)).where(*passes).group_by(part))
    )
    if (best := min(ranks, default=None)) is None:
        return None
    found: str | None = connection.scalar(
        select(calls.c.id).where(*passes, calls.c.position == best % _POSITIONS)
    )
    return found


def differences(here: Spec, there: Spec) -> list[Difference]:
    ours, theirs = dict(flattened(here.factors())), dict(flattened(there.factors()))
    both = (Difference(name, ours.get(name, "unset"), theirs.get(name, "unset")) for name in ours | theirs)
    return [each for each in both if each.here != each.there]


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested JSON as dotted names, each with its value in words."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, list | tuple):
            yield prefix + name, value_text(round(value, 2) if isinstance(value, float) else value)
        elif all(isinstance(each, str) for each in value):
            yield prefix + name, ", ".join(value) or "none"
        else:
            yield prefix + name, json.dumps(value, ensure_ascii=False)


def telling_calls(connection: Connection, run_id: str, causes: Sequence[Cause]) -> list[str]:
    """Most telling first: a call for each cause, for each kind of failure, and then more for each cause.

    A call of each other outcome comes last, so that a run with no failure has something to hear too.
    """
    kind = func.coalesce(calls.c.failure_kind, calls.c.outcome)
    groups = (
        select(func.min(calls.c.position))
        .where(of_run(run_id), calls.c.outcome.is_not(None))
        .group_by(kind)
        .order_by(func.count().desc(), kind)
    )
    positions = connection.scalars(groups).all()
    found = select(*calls.c["id", "position", "failure_kind", "outcome"])
    rows = connection.execute(found.where(of_run(run_id), calls.c.position.in_(positions)))
    firsts = sorted(rows, key=lambda row: positions.index(row.position))
    explained = {cause.failure_kind for cause in causes if cause.listen}
    rounds = list(zip_longest(*(cause.listen for cause in causes)))
    any_failed = any(row.failure_kind for row in firsts)
    ranked = [
        *(rounds[0] if rounds else ()),
        *(row.id for row in firsts if row.failure_kind and row.failure_kind not in explained),
        *(call_id for later in rounds[1:] for call_id in later),
        *(row.id for row in firsts if row.outcome not in (Outcome.FAIL, Outcome.PASS)),
        *(row.id for row in firsts if row.outcome == Outcome.PASS and not any_failed),
    ]
    return [call_id for call_id in dict.fromkeys(ranked) if call_id]


def failures_by_kind(connection: Connection, run_id: str) -> dict[str, int]:
    """Commonest first."""
    counts = select(calls.c.failure_kind, func.count()).where(of_run(run_id), calls.c.outcome == Outcome.FAIL)
    counts = counts.group_by(calls.c.failure_kind).order_by(func.count().desc(), calls.c.failure_kind)
    return dict(connection.execute(counts).all())


@dataclass(frozen=True)
class Standing:
    """Where a call is in its life, and which calls repeat it."""

    run_name: str
    state: str
    replay_of: str | None
    replays: list[tuple[str, str | None]]
    """The id and outcome of the latest, newest first."""


def standing_of(connection: Connection, call_id: str) -> Standing:
    own = select(runs.c.name, calls.c.state, calls.c.replay_of, runs.c.number).where(calls.c.id == call_id)
    call = connection.execute(own.join_from(calls, runs, runs.c.id == calls.c.run_id)).one()
    # A replay's run has no test calls, which spares a scan of every call.
    later = select(runs.c.id).where(runs.c.number > call.number, runs.c.total == 0)
    replays = (
        select(calls.c.id, calls.c.outcome)
        .join_from(calls, runs, runs.c.id == calls.c.run_id)
        .where(calls.c.run_id.in_(later), calls.c.purpose == "replay", calls.c.replay_of == call_id)
        .order_by(runs.c.number.desc(), calls.c.position)
        .limit(_REPLAYS_LISTED)
    )
    found = [(row.id, row.outcome) for row in connection.execute(replays)]
    return Standing(call.name, call.state, call.replay_of, found)
