"""A call's page, and placing the call again from it."""

from fastapi import APIRouter, Request, Response

from api.rest.calls import CallId, no_such_call
from api.rest.requests import Context, Lanes
from api.views.call import Audio, view_call
from api.views.links import url
from api.views.templating import render, see_other
from api.web.forms import Form, new_once, once_key
from orchestrator.service.submit import plan_served_replay
from orchestrator.store.calls.listing import read_recording_key
from orchestrator.store.calls.replay import read_replay
from orchestrator.store.calls.runs import create_run, progress
from scenarios.record.recording import Recording
from scenarios.timeline.sounds import Span

router = APIRouter()


@router.get("/calls/{id}")
async def show_call(request: Request, context: Context, lanes: Lanes, call_id: CallId) -> Response:
    return await lanes.small.run(_page, request, context, call_id)


def _page(request: Request, context: Context, call_id: str) -> Response:
    if (shown := view_call(context.db, context.archive, call_id, _served_audio)) is None:
        raise no_such_call(call_id)
    return render(
        request,
        "call.html",
        shown=shown,
        progress=progress(context.db, shown.call["run_id"]),
        once=new_once(),
    )


def _served_audio(call_id: str, recording: Recording, _: Span) -> Audio:
    caller, agent = (url("v1", "calls", call_id, name) for name in ("caller.wav", "agent.wav"))
    return Audio(Span(0, recording.duration_ms), caller, agent)


@router.post("/calls/{id}/replay")
def replay_call(request: Request, context: Context, call_id: CallId, form: Form) -> Response:
    with context.db.read() as connection:
        if read_recording_key(connection, call_id) is None:
            raise no_such_call(call_id)
    plan = plan_served_replay(context.db, context.settings, call_id)
    run_id = create_run(context.db, plan, idempotency=(once_key(form, call_id), call_id))
    request.app.state.backend.wake()
    _, (replay,) = read_replay(context.db, call_id, run_id)
    return see_other(url("calls", replay.call_id))
