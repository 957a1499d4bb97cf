"""Routes for schedules, and for the delivery of a run's webhook."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from api.rest.requests import MATRIX_SCHEMA, Body, Context, NotFound, Page, PagingAlone, takes
from api.rest.shapes import RUN_PATH, RunId
from orchestrator.errors import Problem
from orchestrator.plan.addresses import masked_matrix
from orchestrator.service.submit import NewSchedule, ScheduleChange, create_schedule, patch_schedule
from orchestrator.store.service import schedules, webhooks

router = APIRouter()
ScheduleId = Annotated[str, Path(alias="id")]

_NEW_SCHEDULE = NewSchedule.model_json_schema()
_NEW_SCHEDULE["properties"]["matrix"] = MATRIX_SCHEMA
_TAGS: dict[str, Any] = {"tags": ["schedules"]}


class Schedule(BaseModel):
    id: str
    name: str
    cron: str
    timezone: str
    paused: bool
    next_at: datetime | None = Field(description="The next tick. Null while paused.")
    last_run_id: str | None = Field(description="The last run that it started.")
    last_error: str | None = Field(description="Why the last tick started no run. Null if it started one.")
    created_at: datetime


class ScheduleWithMatrix(Schedule):
    matrix: dict[str, Any] = Field(description="As it was given.")


class WebhookDelivery(BaseModel):
    status: webhooks.DeliveryStatus = Field(
        description="`waiting` until the run ends; `failed` once given up."
    )
    tries: int
    next_at: datetime | None = Field(description="When it is next tried, while `sending`.")
    delivered_at: datetime | None
    last_error: str | None = Field(description="Why the last try failed. Null once delivered.")


@contextmanager
def _found() -> Iterator[None]:
    try:
        yield
    except schedules.NoSuchSchedule as error:
        raise NotFound(*error.problems) from None


@router.post("/v1/schedules", status_code=201, openapi_extra=takes(_NEW_SCHEDULE), **_TAGS)
def add_schedule(context: Context, body: Body) -> Schedule:
    """Run a matrix at every tick of a cron expression. The matrix is checked now, and again at each tick."""
    return Schedule(**asdict(create_schedule(context.db, context.settings, body)))


@router.get("/v1/schedules", **_TAGS)
def list_schedules(context: Context, paging: PagingAlone) -> Page[Schedule]:
    """Oldest first."""
    found = schedules.list_schedules(context.db, after=paging.after, limit=paging.limit + 1)
    return Page[Schedule].of([Schedule(**asdict(each)) for each in found], paging.limit, lambda each: each.id)


@router.get("/v1/schedules/{id}", **_TAGS)
def get_schedule(context: Context, schedule_id: ScheduleId) -> ScheduleWithMatrix:
    """One schedule, with its matrix. A credential that is written out in it is masked."""
    with _found():
        schedule, matrix = schedules.get_schedule(context.db, schedule_id)
    return ScheduleWithMatrix(**asdict(schedule), matrix=masked_matrix(matrix))


@router.patch("/v1/schedules/{id}", openapi_extra=takes(ScheduleChange.model_json_schema()), **_TAGS)
def change_schedule(context: Context, schedule_id: ScheduleId, body: Body) -> Schedule:
    """After a change of timing, ticks are counted from now."""
    with _found():
        return Schedule(**asdict(patch_schedule(context.db, context.settings, schedule_id, body)))


@router.post("/v1/schedules/{id}/pause", **_TAGS)
def pause_schedule(context: Context, schedule_id: ScheduleId) -> Schedule:
    """Start no more runs. Those already started go on."""
    return change_schedule(context, schedule_id, {"paused": True})


@router.post("/v1/schedules/{id}/resume", **_TAGS)
def resume_schedule(context: Context, schedule_id: ScheduleId) -> Schedule:
    """Go on from the next tick. Nothing is run for the time that it was paused."""
    return change_schedule(context, schedule_id, {"paused": False})


@router.delete("/v1/schedules/{id}", status_code=204, **_TAGS)
def delete_schedule(context: Context, schedule_id: ScheduleId) -> None:
    """Its runs are kept."""
    with _found():
        schedules.delete_schedule(context.db, schedule_id)


@router.get(f"{RUN_PATH}/webhook", tags=["runs"])
def get_webhook_delivery(context: Context, run_id: RunId) -> WebhookDelivery:
    """How the delivery of the run's webhook is going."""
    found = webhooks.delivery(context.db, run_id)
    if found is None:
        cause = f"run {run_id} has no webhook"
        raise NotFound(Problem("run", cause, "give the id of a run whose matrix has `webhook`"))
    return WebhookDelivery(**asdict(found))
