"""Stores what became of each attempt, on threads of its own, waiting out an outage if need be."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic, sleep
from typing import Self

from orchestrator.spec import CallSpec
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from orchestrator.store.files.storage import StorageUnavailable, is_disk_full
from orchestrator.store.queue.attempts import wait_out
from workers.context import JobContext
from workers.jobs.orders import fit_to_keep
from workers.jobs.pressure import Waiting, pressure_since, waiting_so_far
from workers.leases import Leases
from workers.priority import background
from workers.realtime.messages import Connected, Dropped, Failed, Finished, Report
from workers.traces.attempts import end_trace

RETRY_S = 0.2
SAVE_PATIENCE_S = 120

log = logging.getLogger(__name__)


class Reports:
    """Each attempt is ended once, by `store` or `refuse`. Its lease is kept until that is written."""

    def __init__(self, context: JobContext, leases: Leases[CallSpec], draining: threading.Event) -> None:
        self._db, self._archive = context.db, context.archive
        self._leases, self._draining = leases, draining
        self._savers = background(4, "saver")
        # One thread, since a route's health depends on the order of its reports.
        self._writer = ThreadPoolExecutor(1, "reports")
        self._waiting_at_start: dict[str, Waiting | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._savers.shutdown()
        self._writer.shutdown()

    def store(self, report: Report) -> None:
        id_ = report.id
        cpu_pressure = pressure_since(self._waiting_at_start.pop(id_, None))
        try:
            match fit_to_keep(report, self._leases.claim_of(id_).spec):
                case Connected():
                    self._waiting_at_start[id_] = waiting_so_far()
                    self._writer.submit(self._write, id_, partial(queue.mark_connected, self._db, [id_]))
                case Finished() as finished:
                    self._savers.submit(self._save, finished, cpu_pressure, monotonic() + SAVE_PATIENCE_S)
                case Failed(reason=reason, retry_after_s=wait_s) if wait_s is not None:
                    wait = partial(wait_out, self._db, id_, reason=reason, retry_after_s=wait_s)
                    self._end(id_, f"put off: {reason}", wait)
                case Failed(reason=reason, unreachable=unreachable):
                    self._fail(id_, reason, unreachable=unreachable)
                case Dropped():
                    self._end(id_, "released", partial(queue.release, self._db, [id_]))
        except Exception as error:
            log.exception("reading the report of attempt %s broke", id_)
            if not isinstance(report, Connected):
                # The error's text may quote the report, which has not been cleared of secrets.
                self._fail(id_, f"talkover broke while storing the call: {type(error).__name__}")

    def refuse(self, attempt_id: str, reason: str) -> None:
        """Ends a call that another try would not help."""
        self._fail(attempt_id, reason, retry=False)

    def _save(self, finished: Finished, cpu_pressure: float | None, give_up_s: float) -> None:
        id_, recording = finished.id, finished.recording
        while True:
            try:
                key = self._archive.save(f"{self._leases.claim_of(id_).run_id}/{id_}", recording)
                break
            except OSError as error:
                full = is_disk_full(error)
                if full and self._draining.is_set():
                    self._end(id_, "released", partial(queue.release, self._db, [id_]))
                    return
                # The slot is kept meanwhile, so that no call is placed only to be lost as well.
                if not (full or isinstance(error, StorageUnavailable)) or monotonic() > give_up_s:
                    fix = "check that where recordings are kept can be reached and has room"
                    self._fail(id_, f"the recording could not be saved ({error}). Fix: {fix}")
                    return
                log.warning("a recording cannot be saved yet: %s", error)
                sleep(1)
            except Exception as error:
                log.exception("saving attempt %s broke", id_)
                self._fail(id_, f"talkover broke while saving the recording: {error!r}")
                return
        self._end(id_, "recorded", partial(self._finish, finished, key, cpu_pressure))

    def _finish(self, finished: Finished, key: str, cpu_pressure: float | None) -> None:
        grace_s = end_trace(self._db, self._leases.claim_of(finished.id), finished.start_s)
        queue.finish_attempt(
            self._db,
            finished.id,
            recording=key,
            lateness_ms=finished.recording.lateness_ms,
            residual_echo_loss_db=finished.recording.residual_echo_loss_db,
            cpu_pressure=cpu_pressure,
            grace_s=grace_s,
        )

    def _fail(self, id_: str, reason: str, **how: bool) -> None:
        self._end(id_, f"failed: {reason}", partial(queue.fail_attempt, self._db, id_, reason=reason, **how))

    def _end(self, id_: str, how: str, write: Callable[[], object]) -> None:
        def end() -> None:
            self._write(id_, write)
            claim = self._leases.claim_of(id_)
            self._leases.forget(id_)
            log.info("attempt ended", extra={"run_id": claim.run_id, "attempt_id": id_, "how": how})

        self._writer.submit(end)

    def _write(self, id_: str, write: Callable[[], object]) -> None:
        """What is never written is mended by the lease: it runs out, and the call is dialled again."""
        while True:
            try:
                write()
                return
            except OUTAGES:
                if self._draining.is_set() and self._leases.has_lapsed(id_):
                    return
                sleep(RETRY_S)
            except Exception:
                log.exception("storing attempt %s broke", id_)
                return
