"""Schedules: listed, made, paused, resumed and deleted."""

from dataclasses import replace

from fastapi import APIRouter, Depends, Request, Response

from api.rest import schedules as rest
from api.rest.requests import Context, Lanes, located, parsed
from api.views.links import url
from api.views.templating import render, see_other
from api.web.access import require_writer
from api.web.forms import Draft, Form, new_once, once_key
from orchestrator.errors import InputError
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
    return render(request, "new_schedule.html", draft=Draft(), fields=_FIELDS, wrong=[], once=new_once())


@router.post("/new")
async def add(request: Request, context: Context, lanes: Lanes, form: Form) -> Response:
    text, fields = form.get("matrix", ""), {name: form.get(name, "").strip() for name in _FIELDS}
    given = {name: value for name, value in fields.items() if value}
    try:
        async with parsed(request, lanes, text.encode()) as matrix:
            try:
                await lanes.small.run(
                    create_schedule, context.db, context.settings, given | {"matrix": matrix}, once_key(form)
                )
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
    draft = Draft(text, located(request, InputError(*in_text)))
    return render(
        request,
        "new_schedule.html",
        status_code=422,
        draft=draft,
        fields=fields,
        wrong=wrong,
        once=new_once(),
    )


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
