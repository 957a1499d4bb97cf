"""Sends a message for the work that the database holds, and so also for any whose message was lost."""

import logging
import threading
from collections.abc import Sequence
from typing import Self

from kombu.exceptions import KombuError
from redis import RedisError

from orchestrator.store import queue
from orchestrator.store.database import OUTAGES
from workers.broker.app import make_app, send
from workers.broker.connection import PREFIX, connect
from workers.jobs.context import JobContext
from workers.queues import Queue

SWEEP_S = 0.1
BACK_OFF_S = 0.5
# Queues are kept this short, so that a new run's first message is never far from the front.
DEPTH = 16
# The most rows of a kind that are queued or being worked on, in the whole service.
IN_FLIGHT = 128

log = logging.getLogger(__name__)


class Sweeper:
    """Any number may run. They take turns."""

    def __init__(self, context: JobContext) -> None:
        self._db, self._lease_ms = context.db, round(context.settings.lease_s * 1000)
        self._redis, self._app = connect(context.settings), make_app(context.settings)
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._problem: str | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_sweeping, name="sweeper", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def wake(self) -> None:
        self._woken.set()

    def problem(self) -> str | None:
        return self._problem

    def sweep(self) -> None:
        # One message starts a worker dialling for as long as any run is active.
        if queue.has_active_runs(self._db):
            for _ in range(self._room(Queue.CALL)):
                send(self._app, Queue.CALL)
        self._send_rows(Queue.RENDER, queue.pending_renders(self._db, limit=IN_FLIGHT))
        self._send_rows(Queue.SCORE, queue.pending_scores(self._db, limit=IN_FLIGHT))

    def _send_rows(self, name: Queue, row_ids: Sequence[str]) -> None:
        """A row's mark outlives its message by at most a lease, and is lost with it if Redis is emptied."""
        if not row_ids or not (room := self._room(name)):
            return
        marks = {row_id: f"{PREFIX}sent:{name}:{row_id}" for row_id in row_ids}
        sent = self._redis.mget(list(marks.values()))
        for row_id in [row_id for row_id, mark in zip(marks, sent, strict=True) if not mark][:room]:
            if self._redis.set(marks[row_id], 1, nx=True, px=self._lease_ms):
                send(self._app, name, row_id)

    def _room(self, name: Queue) -> int:
        return max(0, DEPTH - self._redis.llen(f"{PREFIX}{name}"))

    def _keep_sweeping(self) -> None:
        while not self._stopped.is_set():
            woken = self._woken.wait(SWEEP_S)
            self._woken.clear()
            try:
                our_turn = self._redis.set(f"{PREFIX}sweep", 1, nx=True, px=round(SWEEP_S * 1000))
                self._problem = None
                if our_turn or woken:
                    self.sweep()
                continue
            except (RedisError, KombuError) as error:
                self._problem = "the broker is not answering"
                log.warning("%s: %s", self._problem, error)
            except OUTAGES as error:
                log.warning("the database is not answering: %s", error.orig)
            except Exception:
                log.exception("the sweep broke")
            self._stopped.wait(BACK_OFF_S)
