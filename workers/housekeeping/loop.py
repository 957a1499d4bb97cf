"""Starts the runs of schedules that are due, and runs each other chore on a thread of its own."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import psycopg
from sqlalchemy import exc

from orchestrator.analysis.gate.baseline import keep_comparisons
from orchestrator.analysis.gate.rechecks import recheck
from orchestrator.errors import InputError
from orchestrator.service.searches import Searches
from orchestrator.service.submit import plan_submission
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import cancel_run
from orchestrator.store.calls.searches import between_rounds, stop_search
from orchestrator.store.db.database import OUTAGES, Database
from orchestrator.store.files.storage import StorageUnavailable
from orchestrator.store.queue.rechecks import awaiting_gate
from orchestrator.store.service.schedules import (
    Schedule,
    due_schedules,
    fire_tick,
    get_schedule,
    run_still_going,
    skip_tick,
)
from workers.context import JobContext
from workers.housekeeping.retention import remove_leftovers, remove_old_audio
from workers.housekeeping.webhooks import Sender

# Starts the runs of the schedules that are due.

# Calls are written straight through the driver, whose errors SQLAlchemy then does not wrap.
_OUTAGES = (
    *OUTAGES,
    exc.TimeoutError,
    psycopg.OperationalError,
    psycopg.InternalError,
    sqlite3.OperationalError,
    StorageUnavailable,
)
_log = logging.getLogger(__name__)


def fire_due(context: JobContext, wake: Callable[[], None]) -> None:
    for due in due_schedules(context.db):
        try:
            if run_id := _fire(context, due):
                _log.info("schedule %s started run %s", due.id, run_id)
                wake()
        except _OUTAGES as error:
            # The tick is still due, so an outage delays it and does not lose it.
            _log.warning("schedule %s will be tried again: %s", due.id, getattr(error, "orig", error))


def _fire(context: JobContext, due: Schedule) -> str | None:
    try:
        if going := run_still_going(context.db, due):
            reason = (
                f"its run {going} was still going. Fix: tick less often, or place fewer calls or more at once"
            )
            if skip_tick(context.db, due, reason):
                _log.warning("schedule %s skipped a tick: %s", due.id, reason)
            return None
        _, matrix = get_schedule(context.db, due.id)
        return fire_tick(
            context.db, due, plan_submission(context.db, context.settings, matrix, accepted_before=True)
        )
    except _OUTAGES:
        raise
    except InputError as error:
        _log.warning("schedule %s missed a tick: %s", due.id, error)
        skip_tick(context.db, due, str(error))
    except Exception as error:
        _log.exception("schedule %s missed a tick", due.id)
        skip_tick(
            context.db, due, f"the run could not be made ({type(error).__name__}). Fix: see the server's log"
        )
    return None


def advance_searches(db: Database, settings: Settings, wake: Callable[[], None]) -> None:
    """One that cannot go on is stopped, so that it holds up no other."""
    for run_id in between_rounds(db):
        try:
            Searches(db, settings).advance(run_id)
            wake()
        except _OUTAGES:
            raise
        except InputError as error:
            _log.warning("search %s cannot go on: %s", run_id, error)
            stop_search(db, run_id, str(error))
        except Exception as error:
            _log.exception("search %s cannot go on", run_id)
            stop_search(db, run_id, f"it broke ({type(error).__name__}). Fix: see the server's log")


def recheck_runs(db: Database, wake: Callable[[], None]) -> None:
    """One whose gate breaks is cancelled, or it would never end and would hold up the others."""
    for run_id in awaiting_gate(db):
        try:
            if recheck(db, run_id):
                wake()
        except _OUTAGES:
            raise
        except Exception:
            _log.exception("the gate of run %s could not choose its rechecks", run_id)
            cancel_run(db, run_id)


# Runs each chore on a thread of its own, so that none can delay another.

POLL_S = 1
COMPARISONS_POLL_S = 5
RETENTION_POLL_S = 60
LEFTOVERS_POLL_S = 600
STOP_GRACE_S = 3


@contextmanager
def keep_house(context: JobContext, wake: Callable[[], None]) -> Iterator[None]:
    """`wake` is called when there are new calls to dial."""
    stop = threading.Event()
    sender = Sender(context)
    chores: dict[str, tuple[Callable[[], None], float]] = {
        "schedules": (partial(fire_due, context, wake), POLL_S),
        "searches": (partial(advance_searches, context.db, context.settings, wake), POLL_S),
        "rechecks": (partial(recheck_runs, context.db, wake), POLL_S),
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
