"""Decides which calls a claim takes: within each agent's cap, and fairly between runs. It only reads."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, or_, select

from orchestrator.store.calls.transitions import AnyRow
from orchestrator.store.queue import waiting
from orchestrator.store.queue.pacing import may_start
from orchestrator.store.queue.routes import has_untried_settings
from orchestrator.store.schema.tables import AttemptStatus, CallKind, CallState, attempts, calls

_IS_LIVE, _IS_HELD = attempts.c.status == AttemptStatus.LIVE, attempts.c.lease_until > bindparam("now")
# The agent is still on these calls until their worker hears of the cancellation.
_HANGING_UP = (attempts.c.status == AttemptStatus.CANCELLED) & _IS_HELD
_LEASES = (
    select(
        attempts.c.run_id,
        func.count().filter(_IS_LIVE, _IS_HELD),
        func.count().filter(_IS_LIVE, ~_IS_HELD),
        func.count().filter(~_IS_LIVE),
        func.min(attempts.c.concurrent_calls).filter(_IS_LIVE),
    )
    .where(_IS_LIVE | _HANGING_UP)
    .group_by(attempts.c.run_id)
)
_NO_LEASES = 0, 0, 0, None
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
    in_long_line: bool = False
    """Its turn is then all that it can take, as each further run costs a claim more queries."""
    probe_at: dict[str, datetime | None] = field(default_factory=dict)
    """By route: None while the route answers, else when it may next be tried."""
    awaiting_controls: set[str] = field(default_factory=set)
    """The routes on which only control calls may be dialled."""
    unreachable: set[str] = field(default_factory=set)
    calls_per_s: float | None = None
    """The lowest rate among the agent's runs that are dialling, or whose turn has come."""
    live: int = 0
    expired: int = 0
    least_load: int | None = None
    """The lowest `concurrent_calls` of the calls that it had live before this claim."""
    due: deque[AnyRow] | None = None
    """None until its turn comes, which for most runs it does not."""
    taken: list[AnyRow] = field(default_factory=list)
    agent_live: int = 0
    """The agent's calls in all runs, once this claim's are dialled."""
    crowded_out: bool = False
    """It has calls to dial, and another process's runs hold slots that it could use."""


class Look(NamedTuple):
    """What a claim saw before it took the locks of `agents`."""

    shares: Sequence[Share]
    agents: set[str]


def share_out(
    connection: Connection,
    now: datetime,
    *,
    slots: int,
    run_id: str | None,
    kind: CallKind = CallKind.AUDIO,
    again: Look | None = None,
) -> list[Share]:
    """The shares of the runs that bear on a claim, which takes one `kind`.

    `again` keeps to the agents that are locked, and reads their leases and calls anew, but not the line.
    """
    sharing = _Sharing(connection, now, run_id, slots, again)
    if slots > 0:
        sharing.allot(kind)
        sharing.note_crowding()
    return [*sharing.shares.values()]


class _Sharing:
    def __init__(
        self,
        connection: Connection,
        now: datetime,
        run_id: str | None,
        slots: int,
        again: Look | None,
    ) -> None:
        self._connection, self._now, self._run_id, self._slots = connection, now, run_id, slots
        self._agents = again.agents if again else None
        self._reads_line = run_id is None and again is None
        earlier = {share.run.id: share for share in again.shares} if again else {}
        self.shares: dict[str, Share] = {}
        self._caps: dict[str, int] = {}
        self._rates: dict[str, float] = {}
        self._may_start: dict[str, int] = {}
        self._started: Counter[str] = Counter()
        leases = {leased: counts for leased, *counts in connection.execute(_LEASES, {"now": now})}
        self._live = Counter[str]()
        unknown = {*leases, *filter(None, [run_id])} - earlier.keys()
        found = waiting.engaged(connection, now, unknown) if unknown or not again else ()
        rows = {run.id: run for run in (*(share.run for share in earlier.values()), *found)}
        for share in self._add(rows.values()):
            share.in_long_line = share.run.id in earlier and earlier[share.run.id].in_long_line
            share.live, share.expired, hanging_up, share.least_load = leases.get(share.run.id, _NO_LEASES)
            self._live[share.run.agent] += share.live + hanging_up
            if share.live:
                self._heed_cap(share)

    def allot(self, kind: CallKind) -> None:
        slots, dialled = self._slots, self._live.copy()
        page: list[Share] = []
        has_more = self._reads_line
        while slots > 0:
            if has_more and not any(self._is_able(share) and not share.live for share in page):
                # Past the first page, the runs of the other kind's dialler would only be in the way.
                page = self._next_in_line(full=self._full(), kinds=[kind] if page else [*CallKind])
                has_more = len(page) == waiting.PAGE_RUNS
                for share in page:
                    share.in_long_line = has_more
                continue
            our_agents = {share.run.agent for share in self.shares.values() if share.ours}
            able = [s for s in self.shares.values() if s.run.agent in our_agents and self._is_able(s)]
            if not able:
                break
            share = min(able, key=lambda s: (s.live, s.run.claimed_at or self._now, s.run.number))
            for call in self._turn(share, slots if share.in_long_line else 1):
                # A slot that falls to another process's run, or to the other kind's dialler, is left for it.
                if share.ours and call.kind == kind:
                    share.taken.append(call)
                    dialled[share.run.agent] += 1
                    slots -= 1
        for share in self.shares.values():
            share.agent_live, share.calls_per_s = dialled[share.run.agent], self._rates.get(share.run.agent)

    def note_crowding(self) -> None:
        for agent in {share.run.agent for share in self.shares.values() if share.live and not share.ours}:
            ours = [share for share in self.shares.values() if share.ours and share.run.agent == agent]
            if self._reads_line and not any(map(self._due_of, ours)):
                ours += self._next_in_line(agent=agent)
            for share in ours:
                share.crowded_out = bool(self._due_of(share))

    def _turn(self, share: Share, most: int) -> list[AnyRow]:
        if not (due := self._due_of(share)):
            return []
        self._heed_cap(share)
        agent = share.run.agent
        turn = [due.popleft() for _ in range(min(most, len(due), self._room(agent)))]
        share.live += len(turn)
        self._live[agent] += len(turn)
        self._started[agent] += len(turn)
        return turn

    def _due_of(self, share: Share) -> deque[AnyRow]:
        if share.due is None:
            limit = min(self._slots, share.run.max_concurrent_calls)
            for route in waiting.routes_to_dial(self._connection, share.run):
                share.probe_at[route.route] = route.probe_at
                if route.awaits_controls:
                    share.awaiting_controls.add(route.route)
                if route.unreachable_since:
                    share.unreachable.add(route.route)
            share.due = _due(self._connection, self._now, share, limit)
        return share.due

    def _is_able(self, share: Share) -> bool:
        # Another process's run competes only while that process asks, since it may have been killed.
        asks = share.ours or (share.run.waiting_until or self._now) > self._now
        return asks and (share.due is None or bool(share.due)) and not self._is_full(share.run.agent)

    def _is_full(self, agent: str) -> bool:
        return agent in self._caps and self._room(agent) <= 0

    def _room(self, agent: str) -> int:
        room = self._caps[agent] - self._live[agent]
        return min(room, self._may_start[agent] - self._started[agent]) if agent in self._rates else room

    def _full(self) -> list[str]:
        return [*filter(self._is_full, self._caps)]

    def _heed_cap(self, share: Share) -> None:
        agent, cap = share.run.agent, share.run.max_concurrent_calls
        self._caps[agent] = min(cap, self._caps.get(agent, cap))
        if (rate := share.run.max_calls_per_s) and rate < self._rates.get(agent, inf):
            self._rates[agent] = rate
            self._may_start[agent] = may_start(self._connection, self._now, agent, rate)

    def _next_in_line(
        self,
        *,
        full: Sequence[str] = (),
        agent: str | None = None,
        kinds: Sequence[CallKind] = tuple(CallKind),
    ) -> list[Share]:
        return self._add(
            waiting.next_in_line(
                self._connection, self._now, seen=self.shares, full=full, agent=agent, kinds=kinds
            )
        )

    def _add(self, found: Iterable[AnyRow]) -> list[Share]:
        added = [
            Share(run, ours=not run.local if self._run_id is None else run.id == self._run_id)
            for run in found
            if self._agents is None or run.agent in self._agents
        ]
        self.shares |= {share.run.id: share for share in added}
        return added


def _due(connection: Connection, now: datetime, share: Share, limit: int) -> deque[AnyRow]:
    asked = {"run_id": share.run.id, "now": now}
    due: list[AnyRow] = []
    answering = {route for route, probe_at in share.probe_at.items() if probe_at is None}
    awaiting = share.awaiting_controls
    for query, routes in (_DUE_CONTROLS, answering & awaiting), (_DUE, answering - awaiting):
        if routes:
            due += connection.execute(query, {**asked, "routes": [*routes], "limit": limit})
    for route, probe_at in share.probe_at.items():
        if probe_at is not None and probe_at <= now:
            # An untried call makes the better probe: the agent may be refusing only some calls' settings.
            query = _DUE_CONTROLS if route in awaiting else _DUE
            choices = [query.where(calls.c.attempts == 0), query]
            if route in share.unreachable:
                # Those may be the control calls' own, so this one probe does not wait for them.
                choices.insert(0, _DUE.where(has_untried_settings(share.run.id, route)))
            one = {**asked, "routes": [route], "limit": 1}
            due += next(filter(None, (connection.execute(each, one).all() for each in choices)), ())
    return deque(sorted(due, key=lambda call: call.position))
