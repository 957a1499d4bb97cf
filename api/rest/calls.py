"""Calls: lists with filters, and one in full."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from api.rest.openapi import any_of, gives
from api.rest.reports import RunLane, spooled
from api.rest.requests import Context, Lane, Lanes, NotFound, Page, Paging, filters_of
from api.rest.shapes import RUN_PATH, Call, CallDetail, CallSpec, RunId
from orchestrator.analysis.report.as_csv import write_calls_csv
from orchestrator.errors import Problem
from orchestrator.problems import refusal, shown
from orchestrator.store.calls import listing
from orchestrator.store.calls.listing import BOUNDS, CHOICES, COLUMN_KINDS, ORDERED
from orchestrator.store.evidence.conversations import read_conversation

router = APIRouter(tags=["calls"])

CallId = Annotated[str, Path(alias="id", description="A `call_id`.")]

_SCHEMAS = {name: TypeAdapter(kind).json_schema() for name, kind in COLUMN_KINDS.items()}
_SCHEMAS |= {name: {"type": "string", "enum": list(choices)} for name, choices in CHOICES.items()}
_FILTERS = {
    "parameters": [
        *(any_of(name, schema) for name, schema in _SCHEMAS.items()),
        *({"name": b + name, "in": "query", "schema": _SCHEMAS[name]} for name in ORDERED for b in BOUNDS),
    ]
}
_ABOUT_FILTERS = (
    "Repeat a filter for any of its values. `min.` and `max.` include the bound. Your own factors are "
    "filters too: `metadata.NAME` and `settings.NAME`, with `min.` or `max.` before them for numbers."
)
_CSV: dict[str, Any] = {
    "description": f"The whole list as one file. {_ABOUT_FILTERS}",
    "openapi_extra": _FILTERS,
    "response_class": StreamingResponse,
    "responses": gives("text/csv"),
}


@router.get("/v1/calls", description=f"The newest run's first. {_ABOUT_FILTERS}", openapi_extra=_FILTERS)
def list_calls(request: Request, context: Context, paging: Paging) -> Page[Call]:
    return _page(request, context, paging, None)


@router.get(
    f"{RUN_PATH}/calls",
    description=f"In the order of dialling. {_ABOUT_FILTERS}",
    openapi_extra=_FILTERS,
)
def list_calls_of_run(request: Request, context: Context, paging: Paging, run_id: RunId) -> Page[Call]:
    return _page(request, context, paging, run_id)


@router.get("/v1/calls.csv", **_CSV)
async def export_calls(request: Request, context: Context, lanes: Lanes) -> StreamingResponse:
    return await _export(request, context, lanes.large_reports, None)


@router.get(f"{RUN_PATH}/calls.csv", **_CSV)
async def export_calls_of_run(
    request: Request, context: Context, run_id: RunId, lane: RunLane
) -> StreamingResponse:
    return await _export(request, context, lane, run_id)


async def _export(request: Request, context: Context, lane: Lane, run_id: str | None) -> StreamingResponse:
    for name in ("limit", "after"):
        if name in request.query_params:
            raise refusal(name, "a CSV file has no pages", f"drop {name}")
    write = partial(write_calls_csv, context.db, filters_of(request), run_id)
    response = await lane.run(spooled, write, "text/csv")
    response.headers["Content-Disposition"] = 'attachment; filename="calls.csv"'
    return response


def _page(request: Request, context: Context, paging: Paging, run_id: str | None) -> Page[Call]:
    with context.db.read() as connection:
        rows = listing.list_calls(
            connection, filters_of(request), run_id=run_id, after=paging.after, limit=paging.limit + 1
        )
    return Page[Call].of([*map(Call.model_validate, rows)], paging.limit, lambda call: call.call_id)


@router.get("/v1/calls/{id}")
def get_call(context: Context, call_id: CallId) -> CallDetail:
    """With its checks, its attempts and everything that was planned for it."""
    with context.db.read() as connection:
        call = listing.read_call(connection, call_id)
        if call is None:
            raise no_such_call(call_id)
        written = call["attempts"] and read_conversation(connection, call["attempts"][-1]["attempt_id"])
    spec = CallSpec.of(call["spec"])
    return CallDetail.model_validate(call | {"spec": spec, "turns": written.turns if written else []})


def no_such_call(call_id: str) -> NotFound:
    return NotFound(Problem("call", f"there is no call {shown(call_id)}", "give a call_id from /v1/calls"))
