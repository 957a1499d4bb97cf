"""A run's results, as the files and text that a local run gives."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryFile
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from rich.console import Console

from api.rest.openapi import gives
from api.rest.requests import Context, Lane, Lanes
from api.rest.shapes import RUN_PATH, RunId
from api.views.report import write_html
from api.views.terminal import print_summary
from orchestrator.analysis.report import write_json, write_junit, write_markdown
from orchestrator.store.calls.runs import progress
from orchestrator.store.db.database import Database

router = APIRouter(tags=["runs"], default_response_class=StreamingResponse)

_CHUNK_BYTES = 256 * 1024


def _lane(context: Context, lanes: Lanes, run_id: RunId) -> Lane:
    return lanes.to_report(progress(context.db, run_id).total)


RunLane = Annotated[Lane, Depends(_lane)]


@router.get(f"{RUN_PATH}/report.json", responses=gives("application/json"))
async def get_report(context: Context, run_id: RunId, lane: RunLane) -> StreamingResponse:
    """What `talkover run --json` writes."""
    return await lane.run(spooled, partial(write_json, context.db, run_id), "application/json")


@router.get(f"{RUN_PATH}/report.html", responses=gives("text/html"))
async def get_html_report(context: Context, lanes: Lanes, run_id: RunId) -> StreamingResponse:
    """What `talkover run --html` writes."""
    write = partial(write_html, context.db, context.archive, run_id)
    # It encodes audio, which is slow however small the run.
    response = await lanes.large_reports.run(spooled, write, "text/html")
    # The file holds the rest of its policy, but only a header can say this.
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return response


@router.get(f"{RUN_PATH}/junit.xml", responses=gives("application/xml"))
async def get_junit(context: Context, run_id: RunId, lane: RunLane) -> StreamingResponse:
    """What `talkover run --junit` writes."""
    write = partial(write_junit, context.db, run_id, public_url=context.settings.public_url)
    return await lane.run(spooled, write, "application/xml")


@router.get(f"{RUN_PATH}/summary.md", responses=gives("text/markdown"))
async def get_markdown(context: Context, run_id: RunId, lane: RunLane) -> StreamingResponse:
    """What `talkover run --markdown` writes."""
    write = partial(write_markdown, context.db, run_id, public_url=context.settings.public_url)
    return await lane.run(spooled, write, "text/markdown")


@router.get(f"{RUN_PATH}/summary.txt", responses=gives("text/plain"))
async def get_summary(
    context: Context,
    run_id: RunId,
    lane: RunLane,
    width: Annotated[int, Query(ge=1, le=10_000, description="In characters.")] = 80,
) -> StreamingResponse:
    """What `talkover run` prints."""
    return await lane.run(spooled, partial(_write_summary, context.db, run_id, width), "text/plain")


def _write_summary(db: Database, run_id: str, width: int, stream: BinaryIO) -> None:
    text = io.StringIO()
    print_summary(db, run_id, Console(file=text, width=width, force_terminal=False, color_system=None))
    stream.write(text.getvalue().encode())


def spooled(write: Callable[[BinaryIO], None], media_type: str) -> StreamingResponse:
    """Through a file, a slow reader holds no transaction, and a failure is a status and not half a report."""
    file = TemporaryFile()  # noqa: SIM115 (closed when sent, or else when dropped)
    write(file)
    headers = {"Content-Length": str(file.tell())}

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")

    return StreamingResponse(chunks(), headers=headers, media_type=media_type)
