"""The Celery application, and the sweep that sends it a message for all the work that the database holds."""

import logging
import ssl
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

from celery import Celery
from celery.loaders.app import AppLoader
from celery.worker.consumer import Consumer
from kombu.exceptions import KombuError
from redis import RedisError

from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from workers.context import JobContext
from workers.processes.broker import PREFIX, TIMEOUT_S, broker_url, connect
from workers.processes.queues import Queue

# The Celery application. Each queue has one task, of the same name.

RECONNECT_S = 0.5

log = logging.getLogger(__name__)


def make_app(settings: Settings) -> Celery:
    # Celery imports a loader or a fixup that is given by name with the working folder on the path.
    app = Celery("talkover", loader=AppLoader, fixups=[], set_as_current=False)
    url = broker_url(settings)
    app.conf.update(
        # Unlike broker_url, these two do not give way to another application's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else None,
        broker_transport_options={
            "global_keyprefix": PREFIX,
            # Lost messages are the sweep's to send again, so Celery keeps no copies.
            "ack_emulation": False,
            "socket_timeout": TIMEOUT_S,
            "socket_connect_timeout": TIMEOUT_S,
            "max_retries": 0,
        },
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # There are none, but False warns.
    )
    return app


def send(app: Celery, queue: Queue, *row_id: str) -> None:
    app.send_task(f"talkover.{queue}", row_id, queue=queue.value, ignore_result=True)


def consume(settings: Settings, queue: Queue, task: Callable[..., None]) -> None:
    """Runs `task` on this thread for each message, until the process ends."""
    app = make_app(settings)
    app.set_current()
    app.task(name=f"talkover.{queue}")(task)
    # Not `celery worker`, which would take over the signals and the logs.
    app.WorkController(
        queues=[queue.value],
        pool_cls="solo",
        concurrency=1,
        consumer_cls=_EagerConsumer,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


class _EagerConsumer(Consumer):  # type: ignore[misc]
    """Celery's own waits up to 32 s between tries to reconnect, and gives up after 100."""

    def ensure_connected(self, conn: Any) -> Any:
        def note(error: Exception, _wait_s: float) -> None:
            log.warning("the broker is not answering: %s", error)

        self.first_connection_attempt = False
        return conn.ensure_connection(note, interval_start=RECONNECT_S, interval_step=0)


# Sends a message for the work that the database holds, and so also for any whose message was lost.

SWEEP_S = 0.1
BACK_OFF_S = 0.5
# Queues are kept this short, so that a new run's first message is never far from the front.
DEPTH = 16
# The most rows of a kind that are queued or being worked on, in the whole service.
IN_FLIGHT = 128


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
