"""Every refusal and failure, in one shape."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

import psycopg
import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from api.rest.access import wants_page
from api.rest.requests import MAX_BODY_BYTES, Refused, located
from api.views.templating import error_page
from orchestrator.errors import InputError, Problem
from orchestrator.problems import shown
from orchestrator.store.db import database
from orchestrator.store.evidence.traces import hide_tokens
from orchestrator.store.files.storage import StorageUnavailable

# A bulk insert goes straight to the driver, whose errors SQLAlchemy then does not wrap.
OUTAGES = (*database.OUTAGES, exc.TimeoutError, psycopg.OperationalError, sqlite3.OperationalError)
MEANINGS = {
    401: "The token is missing or unknown.",
    403: "The token may only read, or the request came from another site's page.",
    404: "There is no such thing.",
    409: "It conflicts with what is stored.",
    410: "Retention has removed it.",
    413: f"The body is larger than {MAX_BODY_BYTES // 1024} KiB.",
    422: "The input is wrong.",
    503: "The database, or another part of the service, is away. Try again.",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_log = structlog.get_logger()


class StatedProblem(BaseModel):
    field: str = Field(description="A path in the body, a parameter or a header. Empty for the whole body.")
    cause: str
    fix: str
    line: int | None = Field(None, description="In the body. Absent where it is not known.")


class Problems(BaseModel):
    problems: list[StatedProblem]


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the OpenAPI document."""
    return {status: {"model": Problems, "description": MEANINGS[status]} for status in statuses}


def handle_errors(app: FastAPI) -> None:
    app.exception_handler(InputError)(_bad_input)
    app.exception_handler(RequestValidationError)(_bad_parameter)
    app.exception_handler(HTTPException)(_no_route)
    app.exception_handler(ClientDisconnect)(_cut_short)
    app.exception_handler(StorageUnavailable)(_no_storage)
    app.exception_handler(Exception)(_our_fault)
    for outage in OUTAGES:
        app.exception_handler(outage)(_outage)


def _answer(
    request: Request, status: int, problems: Iterable[Problem], headers: Mapping[str, str] | None = None
) -> Response:
    if wants_page(request):
        return error_page(request, status, problems, headers)
    stated = [
        {"field": p.field, "cause": p.cause, "fix": p.fix} | ({"line": p.line} if p.line else {})
        for p in problems
    ]
    # Escaped to ASCII, because a message may quote a lone surrogate.
    body = json.dumps({"problems": stated})
    return Response(body, status, headers or _HEADERS.get(status), "application/json")


async def _bad_input(request: Request, error: InputError) -> Response:
    if isinstance(error, Refused):
        return _answer(request, error.status, error.problems)
    return _answer(request, 422, located(request, error))


async def _bad_parameter(request: Request, error: RequestValidationError) -> Response:
    problems = [
        Problem(str(each["loc"][-1]), f"{shown(each.get('input'))} is not accepted", _needed(each["msg"]))
        for each in error.errors()
    ]
    return _answer(request, 422, problems)


def _needed(message: str) -> str:
    needed = message.partition(" should ")[2]
    return f"it must {needed}" if needed else message


async def _no_route(request: Request, error: HTTPException) -> Response:
    path = shown(hide_tokens(request.scope["path"]))
    cause = f"{HTTPStatus(error.status_code).phrase.lower()}: {request.method} {path}"
    fix = "check the address" if wants_page(request) else "see /openapi.json for the routes"
    return _answer(request, error.status_code, [Problem("url", cause, fix)], error.headers)


async def _cut_short(request: Request, _: ClientDisconnect) -> Response:
    return _answer(request, 400, [Problem("body", "the connection closed before it ended", "send it again")])


async def _outage(request: Request, error: Exception) -> Response:
    _log.warning("the database is away", error=str(getattr(error, "orig", error)).partition("\n")[0])
    return _answer(request, 503, [Problem("database", "it is unreachable or too busy", "try again shortly")])


async def _no_storage(request: Request, error: Exception) -> Response:
    _log.warning("the storage is away", error=str(error).partition("\n")[0])
    return _answer(request, 503, [Problem("storage", "it is unreachable or full", "try again shortly")])


async def _our_fault(request: Request, _: Exception) -> Response:
    return _answer(
        request, 500, [Problem("server", "talkover broke", "report it, with the error in the server's log")]
    )
