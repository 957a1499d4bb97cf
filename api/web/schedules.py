"""Schedules: listed, made, shown, edited, paused, resumed and deleted."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Depends, Request, Response

from api.rest import schedules as rest
from api.rest.requests import Context, Lanes, located, parsed
from api.views.links import url
from api.views.matrix import matrix_text
from api.views.templating import render, see_other
from api.web.access import require_writer
from api.web.forms import Draft, Form, new_once, once_key
from orchestrator.errors import InputError, Problem
from orchestrator.service.submit import create_schedule
from orchestrator.store.service.schedules import list_schedules

router = APIRouter(prefix="/schedules")

PAGE_SIZE = 100
_FIELDS = {"name": "", "cron": "0 2 * * *", "timezone": "UTC"}


@router.get("")
def show_schedules(request: Request, context: Context, after: str | None = None) -> Response:
    found = list_schedules(context.db, after=after, limit=PAGE_SIZE + 1)
    more_after = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    return render(request, "schedules.html", schedules=found[:PAGE_SIZE], after=after, more_after=more_after)


@router.get("/new", dependencies=[Depends(require_writer)])
def show_new_schedule(request: Request) -> Response:
    return _form(request, None, Draft(), _FIELDS)


@router.get("/{id}")
def show_schedule(request: Request, context: Context, schedule_id: rest.ScheduleId) -> Response:
    found = rest.get_schedule(context, schedule_id)
    fields = {name: getattr(found, name) for name in _FIELDS}
    return _form(request, schedule_id, Draft(matrix_text(found.matrix)), fields)


def _form(
    request: Request, schedule_id: str | None, draft: Draft, fields: dict[str, str], *wrong: Problem
) -> Response:
    shown = {"schedule_id": schedule_id, "draft": draft, "fields": fields, "wrong": wrong, "once": new_once()}
    return render(request, "schedule.html", status_code=422 if wrong or draft.problems else 200, **shown)


@router.post("/new")
async def add(request: Request, context: Context, lanes: Lanes, form: Form) -> Response:
    create = partial(create_schedule, context.db, context.settings, key=once_key(form))
    return await _save(request, lanes, form, None, create)


@router.post("/{id}")
async def edit(
    request: Request, context: Context, lanes: Lanes, schedule_id: rest.ScheduleId, form: Form
) -> Response:
    await lanes.small.run(rest.get_schedule, context, schedule_id)
    return await _save(request, lanes, form, schedule_id, partial(rest.change_schedule, context, schedule_id))


async def _save(
    request: Request, lanes: Lanes, form: Form, schedule_id: str | None, save: Callable[[object], object]
) -> Response:
    text, fields = form.get("matrix", ""), {name: form.get(name, "").strip() for name in _FIELDS}
    given = {name: value for name, value in fields.items() if value}
    try:
        async with parsed(request, lanes, text.encode()) as matrix:
            try:
                await lanes.small.run(save, given | {"matrix": {} if matrix is None else matrix})
            except InputError as error:
                wrong = [each for each in error.problems if each.field in _FIELDS]
                # The text is the matrix alone, so its lines know nothing of the key around it.
                in_text = [
                    replace(each, field=each.field.removeprefix("matrix").removeprefix("."))
                    for each in error.problems
                    if each not in wrong
                ]
            else:
                return see_other(url("schedules"))
    except InputError as unreadable:
        wrong, in_text = [], list(unreadable.problems)
    return _form(request, schedule_id, Draft(text, located(request, InputError(*in_text))), fields, *wrong)


@router.post("/{id}/pause")
def pause(context: Context, schedule_id: rest.ScheduleId) -> Response:
    rest.pause_schedule(context, schedule_id)
    return see_other(url("schedules"))


@router.post("/{id}/resume")
def resume(context: Context, schedule_id: rest.ScheduleId) -> Response:
    rest.resume_schedule(context, schedule_id)
    return see_other(url("schedules"))


@router.post("/{id}/delete")
def delete(context: Context, schedule_id: rest.ScheduleId) -> Response:
    rest.delete_schedule(context, schedule_id)
    return see_other(url("schedules"))
