"""A run's progress as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from api.rest.access import Bearer, require_access
from api.rest.errors import OUTAGES
from api.rest.openapi import gives
from api.rest.requests import Context, Refused
from api.rest.shapes import RUN_PATH, Run, RunId, describe_run

router = APIRouter(tags=["runs"])

_POLL_S = 0.5
# Proxies close a stream that is silent for long.
_KEEP_ALIVE_S = 15
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


@router.get(f"{RUN_PATH}/events", response_class=StreamingResponse, responses=gives("text/event-stream"))
async def watch_run(request: Request, context: Context, run_id: RunId, bearer: Bearer) -> StreamingResponse:
    """A `progress` event now and at each change, then one `end`. The data of each is the run.

    At most two come in a second. Reconnect if the stream closes before `end`.
    """

    def look() -> Run:
        require_access(request, bearer)  # A stream may outlive its token.
        return describe_run(context.db, run_id)

    async def events() -> AsyncIterator[bytes]:
        last, sent_s = None, time.monotonic()
        # The status has been sent, so all that is left is to close. A client that reconnects is told why.
        with suppress(Refused, *OUTAGES):
            while not request.app.state.is_stopping():
                run = await run_in_threadpool(look)
                if not run.progress.unfinished:
                    yield format_sse_event(event="end", data_str=run.model_dump_json())
                    return
                if run != last:
                    yield format_sse_event(event="progress", data_str=run.model_dump_json())
                    last, sent_s = run, time.monotonic()
                elif time.monotonic() - sent_s > _KEEP_ALIVE_S:
                    yield format_sse_event(comment="waiting")
                    sent_s = time.monotonic()
                await asyncio.sleep(_POLL_S)

    return StreamingResponse(events(), media_type="text/event-stream", headers=_HEADERS)
