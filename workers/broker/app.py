"""The Celery application. Each queue has one task, of the same name."""

import logging
import ssl
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader
from celery.worker.consumer import Consumer

from orchestrator.settings import Settings
from workers.broker.connection import PREFIX, TIMEOUT_S, broker_url
from workers.queues import Queue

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
