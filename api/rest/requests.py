"""What routes share: the context, the request's body, paging, and bounds on heavy work."""

import json
from asyncio import Semaphore
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Generic, ParamSpec, Self, TypeVar

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from orchestrator.analysis.summary.overview import LARGE_RUN_CALLS
from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.reading import MAX_FILE_BYTES, Document, read_document
from orchestrator.plan.document.values import plain
from orchestrator.problems import child, refusal
from workers.context import JobContext

# Bounds on how much heavy work goes on at once. What waits its turn holds no thread and little memory.

P = ParamSpec("P")
T = TypeVar("T")
LARGE_BODY_BYTES = 16 * 1024


class Lane(Semaphore):
    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        async with self:
            return await run_in_threadpool(work, *args, **kwargs)


class AllLanes:
    """Large work has lanes of its own, so that a CI run does not wait behind a sweep."""

    def __init__(self) -> None:
        self.bodies_held = Semaphore(16)
        self.small = Lane(4)
        self.large_bodies = Lane(1)
        self.large_runs = Lane(1)
        self.large_reports = Lane(1)
        self.traces = Lane(4)
        self.exports_held = Semaphore(16)
        self.exports = Lane(1)
        self.audio = Lane(1)

    def to_parse(self, size_bytes: int) -> Lane:
        return self.large_bodies if size_bytes > LARGE_BODY_BYTES else self.small

    def to_store(self, call_count: int) -> Lane:
        return self.large_runs if call_count > LARGE_RUN_CALLS else self.small

    def to_report(self, call_count: int) -> Lane:
        return self.large_reports if call_count > LARGE_RUN_CALLS else self.small


async def _lanes(request: Request) -> AllLanes:
    lanes: AllLanes = request.app.state.lanes
    return lanes


Lanes = Annotated[AllLanes, Depends(_lanes)]


# What routes share: the context, the request's body, paging, and refusals that are not a 422.

MAX_BODY_BYTES = MAX_FILE_BYTES
MATRIX_SCHEMA = {"$ref": "#/components/schemas/Matrix"}


class Refused(InputError):
    def __init__(self, status: HTTPStatus, *problems: Problem) -> None:
        super().__init__(*problems)
        self.status = status


class NotFound(Refused):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, *problems)


async def _context(request: Request) -> JobContext:
    context: JobContext = request.app.state.context
    return context


Context = Annotated[JobContext, Depends(_context)]


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    """`max_bytes` leaves room for an encoding, so the refusal still names the limit of what is encoded."""
    cause = f"the body is larger than {MAX_BODY_BYTES // 1024} KiB"
    too_large = Refused(HTTPStatus(413), Problem("body", cause, "send less, or split the matrix"))
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > max_bytes:
            raise too_large
    return bytes(data)


async def _body(request: Request, lanes: Lanes) -> AsyncIterator[object]:
    """YAML or JSON whatever the Content-Type, since curl calls everything a form."""
    data = await read_body(request)
    if not data.strip():
        fix = "send YAML or JSON, as in curl --data-binary @FILE"
        raise InputError(Problem("body", "the request has no body", fix))
    # Only now, so that a slow sender holds no place.
    async with parsed(request, lanes, data) as value:
        yield value


@asynccontextmanager
async def parsed(request: Request, lanes: AllLanes, data: bytes) -> AsyncIterator[object]:
    """Few are held at once: parsed, a body is many times its size."""
    async with lanes.bodies_held:
        yield await lanes.to_parse(len(data)).run(_read, request, data)


def _read(request: Request, data: bytes) -> object:
    if len(data) > LARGE_BODY_BYTES:
        # The YAML reader would take seconds to find that so much JSON is past a limit.
        with suppress(ValueError, RecursionError):
            plain(json.loads(data, parse_int=str, parse_float=str, parse_constant=str))
    # Kept so that a problem found later can be given its line.
    document = request.state.document = read_document(data)
    return plain(document.value)


def located(request: Request, error: InputError) -> tuple[Problem, ...]:
    """Its problems, each with its line in the document that this request sent."""
    document: Document | None = getattr(request.state, "document", None)
    return (document.locate(error) if document else error).problems


Body = Annotated[object, Depends(_body, scope="function")]


def takes(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route with a `Body`, which FastAPI cannot see into."""
    content = {media: {"schema": schema} for media in ("application/json", "application/yaml")}
    return {"requestBody": {"required": True, "content": content}}


@dataclass(frozen=True)
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items to give.")] = 100
    after: Annotated[str | None, Query(max_length=400, description="`next` of the page before.")] = None


Paging = Annotated[_Paging, Depends(_Paging)]


def filters_of(request: Request) -> list[tuple[str, str]]:
    return [pair for pair in request.query_params.multi_items() if pair[0] not in ("limit", "after")]


def _paging_alone(request: Request, paging: Paging) -> _Paging:
    for name, _ in filters_of(request):
        raise refusal(child("", name), "this list has no filters", "give only limit and after")
    return paging


PagingAlone = Annotated[_Paging, Depends(_paging_alone)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass it as `after` for the next page. Null on the last.")

    @classmethod
    def of(cls, items: Sequence[T], limit: int, cursor: Callable[[T], str]) -> Self:
        """Fetch one item more than `limit`: it shows that there is another page."""
        return cls(items=list(items[:limit]), next=cursor(items[limit - 1]) if len(items) > limit else None)
