"""A process that does one kind of work, as a Celery worker or by polling the database."""

import errno
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from time import sleep
from typing import Any

from orchestrator.errors import InputError
from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from orchestrator.store.files.storage import StorageUnavailable
from workers.context import JobContext, open_context
from workers.priority import lower_priority
from workers.processes.queues import Queue
from workers.realtime.process import pipe_to_parent

BATCH = 16
POLL_S = 0.1
BACK_OFF_S = 0.5
_PENDING = {Queue.RENDER: queue.pending_renders, Queue.SCORE: queue.pending_scores}
# A process imports its own job alone, and so starts sooner.
_JOBS = {
    Queue.RENDER: "workers.jobs.render:render_call",
    Queue.CALL: "workers.jobs.dial:dial",
    Queue.SCORE: "workers.jobs.score:score_attempt",
}

log = logging.getLogger("workers.processes.runner")


@dataclass(frozen=True)
class _Runner:
    name: Queue
    job: Callable[..., None]
    context: JobContext
    draining: threading.Event
    busy: threading.Lock

    def work(self, *row_id: str) -> bool:
        """What a message asks for. False if it must be left for later."""
        try:
            with self.busy:
                if self.draining.is_set():
                    return False
                if self.name is not Queue.CALL:
                    self.job(self.context, *row_id)
                elif queue.has_active_runs(self.context.db):
                    self.job(self.context, self.draining, until_idle=True)
        except (*OUTAGES, StorageUnavailable) as error:
            self._wait_out(error)
            return False
        return True

    def poll(self, run_id: str | None) -> None:
        if self.name is Queue.CALL:
            with self.busy:
                self.job(self.context, self.draining)
            return
        while not self.draining.is_set():
            if run_id and self.context.db.was_full:
                os._exit(errno.ENOSPC)  # A service waits for room. A command must end.
            try:
                row_ids = _PENDING[self.name](self.context.db, limit=BATCH, run_id=run_id)
            except OUTAGES as error:
                self._wait_out(error)
                continue
            for row_id in row_ids:
                if not self.work(row_id):
                    break
            sleep(0 if row_ids else POLL_S)

    def consume(self) -> None:
        from workers.processes.celery import consume

        def task(*row_id: str) -> None:
            self.work(*row_id)

        consume(self.context.settings, self.name, task)

    def _wait_out(self, error: Exception) -> None:
        log.warning("%s work must wait: %s", self.name, getattr(error, "orig", error))
        sleep(BACK_OFF_S)


def _obey(pipe: "Connection[Any, Any]", draining: threading.Event, busy: threading.Lock) -> None:
    """Any message says to finish the job in hand and leave. A closed pipe says to leave now."""

    def leave_when_idle() -> None:
        with busy:
            os._exit(0)

    with suppress(EOFError, OSError):
        while True:
            pipe.recv()
            draining.set()
            threading.Thread(target=leave_when_idle, daemon=True).start()
    # Every job is safe to cut short, and a call process hangs up when its own pipe closes.
    os._exit(0)


def _keep_saying_alive(settings: Settings, name: Queue) -> None:
    from redis import RedisError

    from workers.processes.broker import connect, say_alive

    redis = connect(settings)
    while True:
        with suppress(RedisError):
            say_alive(redis, name)
        sleep(1)


def _open_when_possible(settings: Settings, *, wait: bool) -> JobContext:
    """The parent has opened it, so a failure here is an outage, which only a service waits out."""
    while True:
        try:
            return open_context(settings)
        except InputError as error:
            log.warning("%s", error)
            if not wait:
                raise SystemExit(1) from None
            sleep(BACK_OFF_S)


def _main() -> None:
    pipe, draining, busy = pipe_to_parent(), threading.Event(), threading.Lock()
    name, settings, run_id = pipe.recv()
    threading.Thread(target=_obey, args=[pipe, draining, busy], daemon=True).start()
    if run_id is None:
        from workers.processes.logs import configure_logging

        configure_logging()
    runner = _Runner(
        name, resolve_name(_JOBS[name]), _open_when_possible(settings, wait=run_id is None), draining, busy
    )
    brokered = run_id is None and settings.broker_url is not None
    if brokered:
        import workers.processes.celery  # noqa: F401  (importing is slower at low priority)

        threading.Thread(target=_keep_saying_alive, args=[settings, name], daemon=True).start()
    if name is not Queue.CALL:
        lower_priority()
    log.info("ready", extra={"queue": name})
    if brokered:
        runner.consume()
    else:
        runner.poll(run_id)


if __name__ == "__main__":
    _main()
