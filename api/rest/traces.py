"""Where agents post their own account of a call."""

from time import monotonic
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from api.rest.errors import Problems, refusals
from api.rest.requests import Context, Lanes, Refused
from orchestrator.service.trace_urls import SPANS_PATH, TRACE_PATH
from scenarios.record.trace import EVENT_TYPES
from workers.traces.intake import Receipt, TraceRefused, read_body, take_events
from workers.traces.spans.intake import take_spans
from workers.traces.spans.otlp import JSON, MAX_EXPORT_BYTES, PROTOBUF, media_type_of

router = APIRouter(tags=["calls"])
spans = APIRouter(tags=["calls"])

_EVENT = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "type": {"type": "string", "description": f"{', '.join(EVENT_TYPES)}. Any other is ignored."},
        "at_ms": {"type": "number", "description": "On the audio stream's clock. Give this or `unix_ms`."},
        "unix_ms": {"type": "number", "description": "On the agent's wall clock."},
    },
}
_BODY = {"required": True, "content": {"application/json": {"schema": {"type": "array", "items": _EVENT}}}}
_TOO_LARGE = {"model": Problems, "description": "The batch, or the call's trace, is past a limit."}


@router.post(
    TRACE_PATH, openapi_extra={"requestBody": _BODY}, responses=refusals(422, 503) | {413: _TOO_LARGE}
)
async def post_trace(
    request: Request,
    context: Context,
    lanes: Lanes,
    token: Annotated[str, Path(description="The end of the `{trace_url}` that came with the call.")],
) -> Receipt:
    """Needs no API token. A 422 names the bad events, and the others are kept."""
    try:
        body = await read_body(request.stream(), int(request.headers.get("content-length", 0)))
        return await lanes.traces.run(take_events, context.db, token, body, monotonic())
    except TraceRefused as error:
        raise Refused(error.status, *error.problems) from None


_OTLP = {PROTOBUF: {"schema": {"type": "string", "format": "binary"}}, JSON: {"schema": {"type": "object"}}}


@spans.post(
    SPANS_PATH,
    response_class=Response,
    openapi_extra={"requestBody": {"required": True, "content": _OTLP}},
    responses={
        200: {
            "description": "An `ExportTraceServiceResponse`, encoded as the request was.",
            "content": _OTLP,
        },
        400: {"model": Problems, "description": "The body is not an `ExportTraceServiceRequest`."},
        413: {"model": Problems, "description": "The export is past a limit."},
        415: {"model": Problems, "description": "The content type or the compression is not OTLP's."},
    },
)
async def export_spans(request: Request, context: Context, lanes: Lanes) -> Response:
    """Takes OTLP/HTTP. A trace joins the call that its `talkover.call_id` or `talkover.trace_url` names."""
    headers = request.headers
    try:
        media_type = media_type_of(headers.get("content-type", ""))
        async with lanes.exports_held:
            body = await read_body(request.stream(), int(headers.get("content-length", 0)), MAX_EXPORT_BYTES)
            encoding = headers.get("content-encoding", "")
            answer = await lanes.exports.run(take_spans, context.db, body, media_type, encoding)
    except TraceRefused as error:
        raise Refused(error.status, *error.problems) from None
    return Response(answer, media_type=media_type)
