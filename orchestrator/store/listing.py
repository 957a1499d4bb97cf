"""Runs and calls, a page at a time. A page starts after a row's id, so new rows never shift it."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, bindparam, column, func, select, table

from orchestrator.errors import InputError
from orchestrator.plan.problems import child, nearest, refusal, shown
from orchestrator.plan.spec import Spec
from orchestrator.store.database import clock
from orchestrator.store.filters import Pairs, call_conditions, grouped, require_choice
from orchestrator.store.specs import read_spec
from orchestrator.store.tables import AttemptStatus, RunStatus, attempts, calls, runs
from orchestrator.store.transitions import AnyRow
from orchestrator.store.views import call_results, check_results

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
