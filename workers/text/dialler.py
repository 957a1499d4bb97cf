"""Claims text calls as the agent's cap allows, places and judges them, and stores them in batches."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from orchestrator.errors import InputError
from orchestrator.service.hosts import require_model_allowed, require_route_allowed
from orchestrator.spec import TextSpec
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from orchestrator.store.evidence.conversations import Conversation
from orchestrator.store.schema.tables import CallKind
from orchestrator.store.turns import Judged, finish_texts, is_last_try
from scenarios.verdict import Outcome, Scoring
from workers.context import JobContext
from workers.leases import Leases
from workers.realtime.messages import Dropped, Failed
from workers.text.call import judge_text

if TYPE_CHECKING:
    from workers.text.endpoint import Endpoints

IDLE_POLL_S = 0.25
# Calls that end within this of one another share a transaction and a claim.
GATHER_S = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Refused:
    """Another try would not help."""

    id: str
    reason: str


_Ending = Judged | Failed | Dropped | _Refused


def dial_texts(context: JobContext, stopping: Callable[[], bool], worker: str, run_id: str | None) -> None:
    """Dials one run, or the service's. Returns when it is `stopping` and it holds no call."""
    leases = Leases[TextSpec](context.db, context.settings.lease_s)
    with leases.heartbeat():
        asyncio.run(_Dialler(context, leases, stopping, worker, run_id).run())


class _Dialler:
    def __init__(
        self,
        context: JobContext,
        leases: Leases[TextSpec],
        stopping: Callable[[], bool],
        worker: str,
        run_id: str | None,
    ) -> None:
        self._db, self._settings, self._leases = context.db, context.settings, leases
        self._stopping, self._worker, self._run_id = stopping, worker, run_id
        self._calls: dict[str, asyncio.Task[_Ending]] = {}
        self._endpoints: Endpoints | None = None
        self._served: dict[str, str] = {}
        """By route, the first turn of a call that it answered to the end."""

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            while self._calls or not self._stopping():
                try:
                    await self._store_ended()
                    for claim in await asyncio.to_thread(self._claim):
                        self._calls[claim.attempt_id] = asyncio.create_task(self._place(claim, stack))
                except Exception as error:
                    log.warning("text calls must wait: %r", error, exc_info=not isinstance(error, OUTAGES))
                    await asyncio.sleep(IDLE_POLL_S)
                await self._wait()

    async def _wait(self) -> None:
        if not self._calls:
            await asyncio.sleep(0 if self._stopping() else IDLE_POLL_S)
            return
        calls = self._calls.values()
        ended, _ = await asyncio.wait(calls, timeout=IDLE_POLL_S, return_when=asyncio.FIRST_COMPLETED)
        if ended:
            await asyncio.wait(calls, timeout=GATHER_S)
        for attempt_id, call in self._calls.items():
            if self._leases.has_lapsed(attempt_id):
                call.cancel()

    def _claim(self) -> list[queue.Claim[TextSpec]]:
        slots, asked_s = self._settings.calls_per_worker - len(self._leases), monotonic()
        if slots <= 0 or self._stopping():
            return []
        lease_s, run_id = self._settings.lease_s, self._run_id
        claims = queue.claim(
            self._db, worker=self._worker, slots=slots, lease_s=lease_s, run_id=run_id, kind=CallKind.TEXT
        )
        self._leases.hold(claims, asked_s)
        return claims

    async def _place(self, claim: queue.Claim[TextSpec], stack: AsyncExitStack) -> _Ending:
        # Only now, so that a worker with no text calls never loads an HTTP client.
        from workers.text.call import Crash, blame_or_excuse, place_text
        from workers.text.endpoint import Endpoints

        id_, spec = claim.attempt_id, claim.spec
        try:
            if self._run_id is None:
                require_route_allowed(spec.route, self._settings)
                require_model_allowed(spec.script.door, self._settings)
            self._endpoints = self._endpoints or await stack.enter_async_context(Endpoints())
            ended = await place_text(self._endpoints, spec, id_=id_, call_id=claim.call_id)
            route = f"{spec.agent.name} {spec.route.name}"
            if isinstance(ended, Crash) and await asyncio.to_thread(is_last_try, self._db, claim.call_id):
                ended = await blame_or_excuse(self._endpoints, claim, ended, self._served.get(route))
            if isinstance(ended, Conversation) and not ended.failure:
                self._served[route] = ended.turns[0].text
        except InputError as error:
            return _Refused(id_, str(error))
        except Exception as error:
            log.exception("placing attempt %s broke", id_)
            # The error's text may quote a secret.
            return Failed(id_, f"talkover broke while placing the call: {type(error).__name__}")
        return ended if isinstance(ended, Failed) else Judged(id_, ended, _judged(claim, ended))

    async def _store_ended(self) -> None:
        """In an outage they are kept for the next try, until their leases run out."""
        ended = {id_: call for id_, call in self._calls.items() if call.done()}
        kept: set[str] = set()
        try:
            if ended:
                endings = [Dropped(id_) if call.cancelled() else call.result() for id_, call in ended.items()]
                await asyncio.to_thread(self._store, endings)
        except OUTAGES:
            kept = {id_ for id_ in ended if not self._leases.has_lapsed(id_)}
            raise
        finally:
            for attempt_id in ended.keys() - kept:
                del self._calls[attempt_id]
                self._leases.forget(attempt_id)

    def _store(self, endings: list[_Ending]) -> None:
        # Answered calls go first, so that a route is not given up while it works.
        lost = finish_texts(self._db, [each for each in endings if isinstance(each, Judged)])
        queue.release(self._db, [*lost, *(each.id for each in endings if isinstance(each, Dropped))])
        for each in endings:
            if isinstance(each, Failed):
                queue.fail_attempt(self._db, each.id, reason=each.reason, unreachable=each.unreachable)
            elif isinstance(each, _Refused):
                queue.fail_attempt(self._db, each.id, reason=each.reason, retry=False)


def _judged(claim: queue.Claim[TextSpec], conversation: Conversation) -> Scoring:
    try:
        return judge_text(claim.spec.script, conversation)
    except Exception as error:
        log.exception("scoring attempt %s broke", claim.attempt_id)
        return Scoring(Outcome.ERROR, f"talkover broke while scoring the call: {error!r}")
