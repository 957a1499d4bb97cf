"""The dial job: claims calls under a lease as slots come free, and places them in a call process."""

import logging
import os
import socket
import threading
from collections import deque
from time import monotonic

from sqlalchemy.exc import DBAPIError

from orchestrator.errors import InputError
from orchestrator.store import queue
from workers.jobs.context import JobContext
from workers.jobs.dialling import dial_order, fit_to_keep
from workers.realtime.messages import Connected, Drop, Dropped, Failed, Finished, Renew, Report
from workers.realtime.process import CallProcess, CallProcessDied

POLL_S = 0.05
HEARTBEAT_S = 0.5
# Calls start a few at a time: a hundred at one instant would test the agent's start-up, not its ear.
CLAIM_AT_ONCE = 4
# We hang up this long before the lease ends, so that a redial never overlaps the call that it replaces.
HANG_UP_EARLY_S = 1

log = logging.getLogger(__name__)


class Dialler:
    def __init__(self, context: JobContext, *, run_id: str | None = None) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._context = context
        self._db, self._lease_s = context.db, context.settings.lease_s
        self._run_id = run_id
        self._live: dict[str, queue.Claim] = {}
        # A report leaves this queue only once it is stored, so a database outage loses none.
        self._reports: deque[Report] = deque()
        self._renewed_s = self._claimed_s = 0.0

    def run(self, draining: threading.Event) -> None:
        """Returns once `draining` is set and the live calls have ended."""
        while not draining.is_set() or self._live:
            try:
                with CallProcess() as process:
                    while not draining.is_set() or self._live:
                        self._turn(process, may_claim=not draining.is_set())
            except CallProcessDied:
                log.error("the call process died; starting another")
                self._reports += (Failed(id_, "talkover's call process died") for id_ in self._live)
                draining.wait(HEARTBEAT_S)

    def _turn(self, process: CallProcess, *, may_claim: bool) -> None:
        if report := process.receive(0 if self._reports else POLL_S):
            self._reports.append(report)
        try:
            if monotonic() - self._renewed_s >= HEARTBEAT_S:
                self._renew(process)
            if self._reports:
                self._store(self._reports[0])
                self._reports.popleft()
            if may_claim and monotonic() - self._claimed_s >= POLL_S:
                self._claim(process)
        except DBAPIError as error:
            log.warning("the database is not answering: %s", error.orig)
            threading.Event().wait(HEARTBEAT_S / 2)

    def _renew(self, process: CallProcess) -> None:
        asked_s = monotonic()
        if self._live:
            owned = queue.renew(self._db, list(self._live), self._lease_s)
            process.send(Renew(frozenset(owned), asked_s + self._lease_s - HANG_UP_EARLY_S))
            if lost := self._live.keys() - owned:
                process.send(Drop(frozenset(lost)))
        self._renewed_s = asked_s

    def _claim(self, process: CallProcess) -> None:
        self._claimed_s = monotonic()
        slots = min(CLAIM_AT_ONCE, self._context.settings.calls_per_worker - len(self._live))
        if slots <= 0:
            return
        claims = queue.claim(
            self._db, worker=self.name, slots=slots, lease_s=self._lease_s, run_id=self._run_id
        )
        self._live |= {claim.attempt_id: claim for claim in claims}
        until_s = self._claimed_s + self._lease_s - HANG_UP_EARLY_S
        for claim in claims:
            ids = {"id_": claim.attempt_id, "call_id": claim.call_id}
            try:
                process.send(dial_order(claim.spec, self._context.cache, until_s=until_s, **ids))
            except InputError as error:
                queue.fail_attempt(self._db, claim.attempt_id, reason=str(error), retry=False)
                del self._live[claim.attempt_id]

    def _store(self, report: Report) -> None:
        if not (claim := self._live.get(report.id)):
            return
        match fit_to_keep(report, claim.spec):
            case Connected():
                queue.mark_connected(self._db, [report.id])
                return
            case Finished() as finished:
                self._keep(claim, finished)
            case Failed(reason=reason, unreachable=unreachable):
                queue.fail_attempt(self._db, report.id, reason=reason, unreachable=unreachable)
            case Dropped():
                queue.release(self._db, [report.id])
        del self._live[report.id]

    def _keep(self, claim: queue.Claim, finished: Finished) -> None:
        try:
            key = self._context.archive.save(f"{claim.run_id}/{claim.attempt_id}", finished.recording)
        except OSError as error:
            reason = f"the recording could not be saved ({error}). Fix: make room where recordings are kept"
            queue.fail_attempt(self._db, claim.attempt_id, reason=reason)
        else:
            lateness_ms = finished.recording.lateness_ms
            queue.finish_attempt(self._db, claim.attempt_id, recording=key, lateness_ms=lateness_ms)
