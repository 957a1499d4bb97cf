"""The attempts that a dialler holds, and the heartbeat that keeps them. Nothing slow runs on its thread."""

import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Generic

from orchestrator.spec import SpecT
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES, Database
from workers.realtime.messages import Dial, Drop, Order, Renew
from workers.realtime.process import CallProcess

HEARTBEAT_S = 0.5
# We hang up this long before the lease ends, so that a redial never overlaps the call that it replaces.
HANG_UP_EARLY_S = 1
# A call process that has not reported a call this long after its time limit is stuck. No call takes so
# long to connect.
STUCK_AFTER_S = 200

log = logging.getLogger(__name__)


@dataclass
class _Lease(Generic[SpecT]):
    claim: queue.Claim[SpecT]
    until_s: float
    """When to hang up unless renewed; zero once the attempt is known to be no longer ours."""
    stuck_s: float | None = None
    """Set while the call is in the call process."""


class Leases(Generic[SpecT]):
    """An attempt is held from its claim until its end is stored. May be shared by threads."""

    def __init__(self, db: Database, lease_s: float) -> None:
        self._db, self._lease_s = db, lease_s
        self._held: dict[str, _Lease[SpecT]] = {}
        self._process: CallProcess | None = None
        self._lock = threading.Lock()
        # The pipe blocks while the call process starts or stalls.
        self._sender = ThreadPoolExecutor(1, "orders")

    def __len__(self) -> int:
        return len(self._held)

    def hold(self, claims: Sequence[queue.Claim[SpecT]], asked_s: float) -> None:
        with self._lock:
            self._held |= {claim.attempt_id: _Lease(claim, self._until_s(asked_s)) for claim in claims}

    def forget(self, attempt_id: str) -> None:
        with self._lock:
            del self._held[attempt_id]

    def claim_of(self, attempt_id: str) -> queue.Claim[SpecT]:
        return self._held[attempt_id].claim

    def claims(self) -> list[queue.Claim[SpecT]]:
        with self._lock:
            return [lease.claim for lease in self._held.values()]

    def has_lapsed(self, attempt_id: str) -> bool:
        return self._held[attempt_id].until_s <= monotonic()

    def dial(self, order: Dial) -> bool:
        """False if the lease was lost while the order was being prepared."""
        with self._lock:
            if self.has_lapsed(order.id) or self._process is None:
                return False
            lease = self._held[order.id]
            lease.stuck_s = monotonic() + order.rules.limits.max_call_s + STUCK_AFTER_S
            self._send(replace(order, until_s=lease.until_s))
            return True

    def hung_up(self, attempt_id: str) -> None:
        self._held[attempt_id].stuck_s = None

    def use(self, process: CallProcess | None) -> list[str]:
        """Changes the call process, and gives the attempts that were in the last one."""
        with self._lock:
            self._process = process
            cut_off = [id_ for id_, lease in self._held.items() if lease.stuck_s is not None]
            for attempt_id in cut_off:
                self.hung_up(attempt_id)
            return cut_off

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        stopped = threading.Event()
        threading.Thread(target=self._beat, args=[stopped], name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
            self.use(None)
            self._sender.shutdown(wait=False)

    def _beat(self, stopped: threading.Event) -> None:
        failing = False
        # Several beats must fit in the shortest lease.
        while not stopped.wait(min(HEARTBEAT_S, (self._lease_s - HANG_UP_EARLY_S) / 4)):
            try:
                self._renew()
                self._kill_if_stuck()
                failing = False
            except OUTAGES as error:
                if not failing:
                    log.warning("leases cannot be renewed: %s", error.orig)
                failing = True
            except Exception:
                log.exception("renewing leases broke")

    def _renew(self) -> None:
        with self._lock:
            leases = {id_: lease for id_, lease in self._held.items() if lease.until_s}
        if not leases:
            return
        until_s = self._until_s(monotonic())
        owned = queue.renew(self._db, list(leases), self._lease_s)
        with self._lock:
            for attempt_id, lease in leases.items():
                lease.until_s = until_s if attempt_id in owned else 0
            self._send(Renew(frozenset(owned), until_s))
            if lost := leases.keys() - owned:
                self._send(Drop(frozenset(lost)))

    def _kill_if_stuck(self) -> None:
        """Otherwise its leases would be renewed for ever."""
        with self._lock, suppress(ProcessLookupError):
            now_s = monotonic()
            if self._process and any((lease.stuck_s or now_s) < now_s for lease in self._held.values()):
                os.kill(self._process.pid, signal.SIGKILL)

    def _send(self, order: Order) -> None:
        # If the process has died, the dialler finds out when it next listens to it.
        if self._process:
            self._sender.submit(self._process.send, order)

    def _until_s(self, asked_s: float) -> float:
        return asked_s + self._lease_s - HANG_UP_EARLY_S
