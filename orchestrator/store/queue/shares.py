"""Decides which calls a claim takes: within each agent's cap, and fairly between runs. It only reads."""

from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, or_, select

from orchestrator.store.queue.routes import AWAITS_CONTROLS
from orchestrator.store.tables import AttemptStatus, CallKind, CallState, attempts, calls, route_health, runs
from orchestrator.store.transitions import ACTIVE, AnyRow

_NEVER = datetime.min.replace(tzinfo=UTC)
_ACTIVE_ROUTES = (
    select(
        *runs.c["id", "number", "agent", "max_concurrent_calls", "claimed_at", "waiting_until", "local"],
        *route_health.c["route", "probe_at"],
        AWAITS_CONTROLS.label("awaits_controls"),
    )
    .join_from(runs, route_health)
    .where(runs.c.unfinished > 0, runs.c.status.in_(ACTIVE))
)
_LEASES = (
    select(attempts.c.run_id, func.count(), func.count().filter(attempts.c.lease_until <= bindparam("now")))
    .where(attempts.c.status == AttemptStatus.LIVE)
    .group_by(attempts.c.run_id)
)
# The agent is still on these calls until their worker hears of the cancellation.
_HANGING_UP = (
    select(runs.c.agent)
    .join_from(attempts, runs, runs.c.id == attempts.c.run_id)
    .where(attempts.c.status == AttemptStatus.CANCELLED, attempts.c.lease_until > bindparam("now"))
)
_DUE = (
    select(*calls.c["id", "run_id", "position", "route", "attempts", "kind"])
    .where(
        calls.c.run_id == bindparam("run_id"),
        calls.c.state == CallState.READY,
        calls.c.route.in_(bindparam("routes")),
        or_(calls.c.retry_at.is_(None), calls.c.retry_at <= bindparam("now")),
    )
    .order_by(calls.c.position)
    .limit(bindparam("limit"))
)
_DUE_CONTROLS = _DUE.where(calls.c.purpose == "control")


@dataclass
class Share:
    """One active run's standing, and what this claim would take from it."""

    run: AnyRow
    ours: bool
    probe_at: dict[str, datetime | None] = field(default_factory=dict)
    """By route: None while the route answers, else when it may next be tried."""
    awaiting_controls: set[str] = field(default_factory=set)
    """The routes on which only control calls may be dialled."""
    live: int = 0
    expired: int = 0
    due: deque[AnyRow] = field(default_factory=deque)
    taken: list[AnyRow] = field(default_factory=list)
    agent_live: int = 0
    """The agent's calls in all runs, once this claim's are dialled."""
    crowded_out: bool = False
    """It has calls to dial, and other runs hold slots that it could use."""


def share_out(
    connection: Connection,
    now: datetime,
    *,
    slots: int,
    run_id: str | None,
    agents: set[str] | None = None,
    kind: CallKind = CallKind.AUDIO,
) -> list[Share]:
    """The shares of the runs that this claim may touch, limited to `agents` if given. It takes one `kind`."""
    shares: dict[str, Share] = {}
    for row in connection.execute(_ACTIVE_ROUTES):
        if agents is None or row.agent in agents:
            ours = not row.local if run_id is None else row.id == run_id
            share = shares.setdefault(row.id, Share(row, ours))
            share.probe_at[row.route] = row.probe_at
            if row.awaits_controls:
                share.awaiting_controls.add(row.route)
    our_agents = {share.run.agent for share in shares.values() if share.ours}
    rivals = [share for share in shares.values() if share.run.agent in our_agents]
    if not rivals:
        return []
    for leased_run, leases, expired in connection.execute(_LEASES, {"now": now}):
        if leased_run in shares:
            shares[leased_run].live, shares[leased_run].expired = leases - expired, expired
    for share in rivals:
        # Another process's run competes only while that process asks, since it may have been killed.
        if slots > 0 and (share.ours or (share.run.waiting_until or _NEVER) > now):
            share.due = _due(connection, now, share, limit=min(slots, share.run.max_concurrent_calls))
    wanted = any(share.due for share in rivals)
    _allot(rivals, slots, kind, Counter(connection.scalars(_HANGING_UP, {"now": now}) if wanted else ()))
    return [share for share in rivals if share.ours]


def _due(connection: Connection, now: datetime, share: Share, limit: int) -> deque[AnyRow]:
    asked = {"run_id": share.run.id, "now": now}
    due: list[AnyRow] = []
    answering = {route for route, probe_at in share.probe_at.items() if probe_at is None}
    waiting = share.awaiting_controls
    for query, routes in (_DUE_CONTROLS, answering & waiting), (_DUE, answering - waiting):
        if routes:
            due += connection.execute(query, {**asked, "routes": [*routes], "limit": limit})
    for route, probe_at in share.probe_at.items():
        if probe_at is not None and probe_at <= now:
            # An untried call makes the better probe: the agent may be refusing only some calls' settings.
            one = {**asked, "routes": [route], "limit": 1}
            query = _DUE_CONTROLS if route in waiting else _DUE
            untried = connection.execute(query.where(calls.c.attempts == 0), one).all()
            due += untried or connection.execute(query, one).all()
    return deque(sorted(due, key=lambda call: call.position))


def _allot(shares: list[Share], slots: int, kind: CallKind, hanging_up: Counter[str]) -> None:
    live = hanging_up.copy()
    caps: dict[str, int] = {}
    for share in shares:
        agent, cap = share.run.agent, share.run.max_concurrent_calls
        live[agent] += share.live
        if share.live or share.due:
            caps[agent] = min(cap, caps.get(agent, cap))
    dialled = live.copy()
    while slots > 0 and (able := [s for s in shares if s.due and live[s.run.agent] < caps[s.run.agent]]):
        share = min(able, key=lambda s: (s.live, s.run.claimed_at or _NEVER, s.run.number))
        call = share.due.popleft()
        share.live += 1
        live[share.run.agent] += 1
        # A slot that falls to another process's run, or to the other kind's dialler, is left free for it.
        if share.ours and call.kind == kind:
            share.taken.append(call)
            dialled[share.run.agent] += 1
            slots -= 1
    for share in shares:
        share.agent_live = dialled[share.run.agent]
        share.crowded_out = bool(share.due) and live[share.run.agent] > share.live
