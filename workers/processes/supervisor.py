"""The service's worker processes on this machine: one for each queue, started again if it dies."""

import logging
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic, sleep
from typing import Self

from orchestrator.settings import Settings
from workers.processes.queues import Queue
from workers.realtime.process import Child

WATCH_S = 0.5
# One death is mended without fuss. This many in this time is worth telling a health check.
DEATHS, DEATHS_WITHIN_S = 3, 60

log = logging.getLogger(__name__)


def start_runner(queue: Queue, settings: Settings, run_id: str | None = None) -> Child:
    child = Child("workers.processes.runner")
    with suppress(OSError):  # It has died already, which its watcher will see.
        child.pipe.send((queue, settings, run_id))
    return child


class Supervisor:
    """Its processes are Celery workers if `settings` names a broker, and poll the database if not."""

    def __init__(self, settings: Settings, queues: Iterable[Queue] = Queue) -> None:
        self._settings = settings
        self._children = {queue: start_runner(queue, settings) for queue in dict.fromkeys(queues)}
        self._deaths: deque[tuple[float, Queue]] = deque(maxlen=DEATHS)
        self._stopped = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self._watcher.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Drains: no call is claimed, and the live ones end in their own time."""
        self._stopped.set()
        self._watcher.join()
        log.info("draining")
        if dialler := self._children.get(Queue.CALL):
            _ask_to_finish(dialler)
            while dialler.alive:
                sleep(0.05)
        for child in self._children.values():
            _ask_to_finish(child)
        give_up_s = monotonic() + 5
        while any(child.alive for child in self._children.values()) and monotonic() < give_up_s:
            sleep(0.05)
        for child in self._children.values():
            child.close(wait_s=0)
        log.info("drained")

    def wake(self) -> None:
        """There is nobody to wake: the processes poll."""

    def problem(self) -> str | None:
        deaths = [*self._deaths]
        if len(deaths) == DEATHS and monotonic() - deaths[0][0] < DEATHS_WITHIN_S:
            return f"the {deaths[-1][1]} process keeps stopping"
        return None

    def _watch(self) -> None:
        while not self._stopped.wait(WATCH_S):
            for queue, child in self._children.items():
                if child.alive:
                    continue
                log.error("a worker process stopped; starting another", extra={"queue": queue})
                self._deaths.append((monotonic(), queue))
                child.close()
                try:
                    self._children[queue] = start_runner(queue, self._settings)
                except OSError as error:
                    log.error("it cannot be started: %s", error)


def _ask_to_finish(child: Child) -> None:
    with suppress(OSError):
        child.pipe.send("drain")
