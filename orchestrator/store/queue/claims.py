"""Hands ready calls to a worker, each under a lease."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic

from sqlalchemy import bindparam, func, insert, update

from orchestrator.spec import SpecT
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.calls.transitions import Locked, lock_runs
from orchestrator.store.db.database import Database, clock
from orchestrator.store.evidence.timelines import read_profiles
from orchestrator.store.queue.attempts import requeue_expired
from orchestrator.store.queue.pacing import note_started
from orchestrator.store.queue.routes import PROBE_EVERY, set_health
from orchestrator.store.queue.shares import Look, Share, share_out
from orchestrator.store.schema.columns import UtcTime
from orchestrator.store.schema.factors import Source, factor_names
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallKind,
    CallState,
    RunStatus,
    attempts,
    calls,
    runs,
)
from scenarios.timeline.profile import Profile

# How long other processes leave room for a run after its own process last asked for some.
_WAIT_NOTICE = timedelta(seconds=2)
_ADD_ATTEMPT = insert(attempts).values(status=AttemptStatus.LIVE)
_DIALLING = (
    update(calls)
    .where(calls.c.id == bindparam("call_id"))
    .values(state=CallState.DIALLING, recording=None, **dict.fromkeys(factor_names(Source.ATTEMPT)))
)
_NOW = bindparam("now", type_=UtcTime)
_RUNNING = (
    update(runs)
    .where(runs.c.id == bindparam("run_id"))
    .values(status=RunStatus.RUNNING, started_at=func.coalesce(runs.c.started_at, _NOW), claimed_at=_NOW)
)
# The first calls of a ramp bear the same load as the last.
_RAISE_LOAD = [
    update(table)
    .where(table.c.run_id == bindparam("of_run"), is_live, table.c.concurrent_calls < bindparam("load"))
    .values(concurrent_calls=bindparam("load"))
    for table, is_live in (
        (attempts, attempts.c.status == AttemptStatus.LIVE),
        (calls, calls.c.state == CallState.DIALLING),
    )
]


@dataclass(frozen=True)
class Claim(Generic[SpecT]):
    attempt_id: str
    call_id: str
    run_id: str
    number: int
    spec: SpecT
    profile: Profile | None = None
    """Its route's. A control call has none, so that it is the same call in any order."""


def claim(
    db: Database,
    *,
    worker: str,
    slots: int,
    lease_s: float,
    run_id: str | None = None,
    kind: CallKind = CallKind.AUDIO,
) -> list[Claim[Any]]:
    """Takes up to `slots` calls of one kind, after requeueing those whose lease ran out."""
    with db.read() as connection:
        now = clock(connection)
        shares = share_out(connection, now, slots=slots, run_id=run_id, kind=kind)
    expired = [share.run.id for share in shares if share.ours and share.expired]
    changing = [s.run for s in shares if s.taken or s.run.id in expired or _must_give_notice(s, now)]
    if not changing:
        return []
    look = Look(shares, {run.agent for run in changing})
    claims = []
    with lock_runs(db, [run.id for run in changing]) as locked:
        if expired:
            requeue_expired(locked, expired)
        shares = share_out(locked.connection, locked.now, slots=slots, run_id=run_id, kind=kind, again=look)
        for share in shares:
            if _must_give_notice(share, locked.now):
                waiting = update(runs).where(runs.c.id == share.run.id)
                locked.connection.execute(waiting.values(waiting_until=locked.now + _WAIT_NOTICE))
            if share.taken:
                claims += _dial(locked, share, worker, lease_s)
            if share.least_load is not None and share.least_load < share.agent_live:
                for statement in _RAISE_LOAD:
                    locked.connection.execute(statement, {"of_run": share.run.id, "load": share.agent_live})
    return claims


def _must_give_notice(share: Share, now: datetime) -> bool:
    if not share.crowded_out:
        return False
    return share.run.waiting_until is None or share.run.waiting_until < now + _WAIT_NOTICE / 2


def _dial(locked: Locked, share: Share, worker: str, lease_s: float) -> list[Claim[Any]]:
    connection, run_id = locked.connection, share.run.id
    specs = read_specs(connection, [call.id for call in share.taken])
    profiles = read_profiles(connection, run_id)
    claims = []
    for call in share.taken:
        number = call.attempts + 1
        profile = None if call.route in share.awaiting_controls else profiles.get(call.route)
        claims.append(Claim(f"{call.id}-{number}", call.id, run_id, number, specs[call.id], profile))
    start = {"worker": worker, "started_at": locked.now, "concurrent_calls": share.agent_live}
    lease = start | {"run_id": run_id, "lease_until": locked.now + timedelta(seconds=lease_s)}
    connection.execute(
        _ADD_ATTEMPT,
        [
            {"id": each.attempt_id, "call_id": each.call_id, "number": each.number, "route": call.route}
            | lease
            for each, call in zip(claims, share.taken, strict=True)
        ],
    )
    connection.execute(
        _DIALLING,
        [{"call_id": c.call_id, "attempt_id": c.attempt_id, "attempts": c.number} | start for c in claims],
    )
    connection.execute(_RUNNING, {"run_id": run_id, "now": locked.now})
    if share.calls_per_s:
        note_started(locked, share.run.agent, len(claims), share.calls_per_s)
    for call in share.taken:
        if share.probe_at[call.route] is not None:
            set_health(locked, run_id, call.route, probe_at=locked.now + PROBE_EVERY)
    return claims
