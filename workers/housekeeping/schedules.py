"""Starts the runs of the schedules that are due."""

import logging
import sqlite3
from collections.abc import Callable

import psycopg
from sqlalchemy import exc

from orchestrator.errors import InputError
from orchestrator.store.database import OUTAGES
from orchestrator.store.schedules import (
    Schedule,
    due_schedules,
    fire_tick,
    get_schedule,
    run_still_going,
    skip_tick,
)
from orchestrator.store.storage import StorageUnavailable
from orchestrator.submit import plan_submission
from workers.jobs.context import JobContext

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
