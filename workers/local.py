"""Workers with no broker: the same jobs, in local processes that poll the database."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Self

from orchestrator.settings import Settings
from orchestrator.store import queue
from workers.children import Child, pipe_to_parent
from workers.jobs.context import JobContext, open_context
from workers.jobs.dial import POLL_S, Dialler
from workers.jobs.render import render_calls
from workers.jobs.score import score_attempt

BATCH = 16
Job = Literal["render", "score"]


class WorkerDied(Exception):
    pass


class LocalWorkers:
    """Works on one run, or on all of them if `run_id` is None."""

    def __init__(self, context: JobContext, run_id: str | None) -> None:
        self._children = {job: Child(__name__) for job in ("render", "score")}
        for job, child in self._children.items():
            child.pipe.send((job, context.settings, run_id))
        self._draining = threading.Event()
        self._thread = ThreadPoolExecutor(1, "dialler")
        self._dialling = self._thread.submit(Dialler(context, run_id=run_id).run, self._draining)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Lets live calls end. Cancel the run first to hang up on them."""
        self._draining.set()
        for child in self._children.values():
            child.close(wait_s=0)  # Their jobs are safe to cut short.
        self._thread.shutdown()

    def check(self) -> None:
        if self._dialling.done():
            raise WorkerDied(f"the dialler stopped: {self._dialling.exception()!r}")
        for job, child in self._children.items():
            if not child.alive:
                raise WorkerDied(f"the {job} process stopped")


def _work_once(job: Job, context: JobContext, run_id: str | None) -> bool:
    if job == "render":
        render_calls(context, ids := queue.pending_renders(context.db, limit=BATCH, run_id=run_id))
    else:
        for attempt_id in (ids := queue.pending_scores(context.db, limit=BATCH, run_id=run_id)):
            score_attempt(context, attempt_id)
    return bool(ids)


def _poll() -> None:
    pipe = pipe_to_parent()
    job: Job
    settings: Settings
    job, settings, run_id = pipe.recv()
    context = open_context(settings)
    os.nice(19)  # Synthesis and scoring must never take a core from a live call.
    busy = True
    while not pipe.poll(0 if busy else POLL_S):
        busy = _work_once(job, context, run_id)


if __name__ == "__main__":
    _poll()
