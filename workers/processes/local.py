"""The workers of a `talkover run`: the service's jobs, on one run, with no broker."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

from orchestrator.store.files import storage
from orchestrator.store.turns import is_all_text
from workers.context import JobContext
from workers.jobs.dial import dial, worker_name
from workers.processes.queues import Queue
from workers.processes.supervisor import start_runner
from workers.text.dialler import dial_texts
from workers.traces.receiver import Receiver


class WorkerDied(Exception):
    pass


class LocalWorkers:
    def __init__(self, context: JobContext, run_id: str) -> None:
        self._context = context
        only_text = is_all_text(context.db, run_id)
        jobs = () if only_text else (Queue.RENDER, Queue.SCORE)
        self._children = {job: start_runner(job, context.settings, run_id) for job in jobs}
        self._draining = threading.Event()
        self._thread = ThreadPoolExecutor(1, "dialler")
        self._receiver = Receiver(context.db, context.settings)
        self._dialling = self._thread.submit(
            partial(dial_texts, context, self._draining.is_set, worker_name(), run_id)
            if only_text
            else partial(dial, context, self._draining, run_id=run_id, trace_base=self._receiver.base_url)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Lets live calls end. Cancel the run first to hang up on them."""
        self._draining.set()
        for child in self._children.values():
            child.close(wait_s=0)  # Their jobs are safe to cut short.
        self._thread.shutdown()
        self._receiver.close()

    def check(self) -> None:
        exit_codes = [child.exit_code for child in self._children.values()]
        if self._context.db.was_full or self._context.archive.was_full or errno.ENOSPC in exit_codes:
            raise WorkerDied(f"{storage.FULL}. Finished calls are kept. Fix: {storage.FIX}")
        if self._dialling.done():
            raise WorkerDied(f"the dialler stopped: {self._dialling.exception()!r}")
        for job, child in self._children.items():
            if not child.alive:
                raise WorkerDied(f"the {job} process stopped")
