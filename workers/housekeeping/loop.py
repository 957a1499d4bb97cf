"""Runs each chore on a thread of its own, so that none can delay another."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from orchestrator.analysis.gate_baseline import keep_comparisons
from workers.housekeeping.retention import remove_leftovers, remove_old_audio
from workers.housekeeping.schedules import fire_due
from workers.housekeeping.webhooks import Sender
from workers.jobs.context import JobContext

POLL_S = 1
COMPARISONS_POLL_S = 5
RETENTION_POLL_S = 60
LEFTOVERS_POLL_S = 600
STOP_GRACE_S = 3

_log = logging.getLogger(__name__)


@contextmanager
def keep_house(context: JobContext, wake: Callable[[], None]) -> Iterator[None]:
    """`wake` is called when a schedule has started a run."""
    stop = threading.Event()
    sender = Sender(context)
    chores: dict[str, tuple[Callable[[], None], float]] = {
        "schedules": (partial(fire_due, context, wake), POLL_S),
        "comparisons": (partial(keep_comparisons, context.db), COMPARISONS_POLL_S),
        "webhooks": (sender.send_owed, POLL_S),
        "retention": (partial(remove_old_audio, context), RETENTION_POLL_S),
        "leftovers": (partial(remove_leftovers, context), LEFTOVERS_POLL_S),
    }
    # Every chore is safe to cut short, so none holds up the exit for longer than the grace.
    threads = [
        threading.Thread(target=_repeat, args=(name, chore, every_s, stop), name=name, daemon=True)
        for name, (chore, every_s) in chores.items()
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline_s = time.monotonic() + STOP_GRACE_S
        for thread in threads:
            thread.join(deadline_s - time.monotonic())
        sender.wait(deadline_s - time.monotonic())


def _repeat(name: str, chore: Callable[[], None], every_s: float, stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        try:
            chore()
            failing = False
        except Exception:
            # An outage is logged once, not every second.
            if not failing:
                _log.exception("%s failed, and will be tried again", name)
            failing = True
        stop.wait(every_s)
