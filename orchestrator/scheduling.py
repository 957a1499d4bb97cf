"""What users ask of schedules, checked alike for every way in."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import Field, StrictBool

from orchestrator.cron import MAX_CRON_CHARS, next_tick
from orchestrator.errors import InputError
from orchestrator.plan.problems import Problems
from orchestrator.plan.schema import Name, Section
from orchestrator.plan.validation import validate
from orchestrator.plan.values import plain
from orchestrator.settings import Settings
from orchestrator.store.database import Database
from orchestrator.store.schedules import Schedule, add_schedule, change_schedule
from orchestrator.submit import plan_submission

_CRON = f"Minute, hour, day of month, month and day of week, in at most {MAX_CRON_CHARS} characters."
_TIMEZONE = "The IANA time zone that `cron` is read in."


class NewSchedule(Section):
    name: Name | None = Field(None, description="The matrix's name, unless given.")
    cron: str = Field(description=_CRON, examples=["0 2 * * MON-FRI"])
    timezone: str = Field("UTC", description=_TIMEZONE, examples=["Europe/Berlin"])
    matrix: dict[str, Any]
    paused: StrictBool = False


class ScheduleChange(Section):
    """What is left out stays as it is."""

    cron: str | None = Field(None, description=_CRON, examples=["0 3 * * *"])
    timezone: str | None = Field(None, description=_TIMEZONE, examples=["America/New_York"])
    paused: StrictBool | None = None


def create_schedule(db: Database, settings: Settings, request: object, key: str | None = None) -> Schedule:
    """Raises InputError, with the matrix's own problems under `matrix`."""
    new = validate(NewSchedule, plain(request), "")
    problems = Problems()
    with problems.gather():
        next_tick(new.cron, new.timezone, datetime.now(UTC))
    try:
        plan = plan_submission(db, settings, new.matrix)
    except InputError as error:
        problems.extend(
            replace(p, field=f"matrix.{p.field}" if p.field else "matrix") for p in error.problems
        )
    problems.raise_any()
    # The matrix is kept as it was given, so that each tick draws its own seed and reads the library anew.
    name = new.name or plan.name
    return add_schedule(
        db, name=name, cron=new.cron, timezone=new.timezone, matrix=new.matrix, paused=new.paused, key=key
    )


def patch_schedule(db: Database, schedule_id: str, request: object) -> Schedule:
    return change_schedule(db, schedule_id, **validate(ScheduleChange, request, "").model_dump())
