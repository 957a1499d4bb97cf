"""Refusals and failures, for a person in a browser."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus

from fastapi import Request, Response

from api.web.links import url
from api.web.templating import render, see_other
from orchestrator.errors import Problem

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    410: "No longer kept",
    413: "Too large",
    422: "That cannot be done as asked",
    500: "Something broke",
    503: "Try again shortly",
}


def error_page(
    request: Request, status: int, problems: Iterable[Problem], headers: Mapping[str, str] | None
) -> Response:
    if status == HTTPStatus.UNAUTHORIZED:
        # From the bytes as sent, since a run's label may hold an escaped ? or #.
        path, query = request.scope["raw_path"], request.scope["query_string"]
        here = (path + (query and b"?" + query)).decode("latin-1")
        return see_other(url("login", query={"next": here if request.method == "GET" else None}))
    title = _TITLES.get(status, HTTPStatus(status).phrase)
    response = render(request, "error.html", status_code=status, title=title, problems=list(problems))
    response.headers.update(headers or {})
    return response
