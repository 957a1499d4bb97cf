"""Templates to HTML, the page for a refusal included. Whatever is not Markup is escaped."""

from collections.abc import Iterable, Mapping
from datetime import UTC
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from api.views.links import SERVED_POLICY, Links, url
from api.views.wording import WORDS
from orchestrator.errors import Problem

# Templates to HTML. Whatever is not Markup is escaped.

_HEADERS = {
    "Content-Security-Policy": SERVED_POLICY,
    # Under no-referrer a form's Origin would be "null", and so refused.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

environment = Environment(
    loader=PackageLoader("api.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
environment.globals["words"] = WORDS
environment.filters["thousands"] = "{:,}".format
environment.filters["utc"] = lambda moment: moment.astimezone(UTC)


def render_bytes(template: str, links: Links, /, **values: object) -> bytes:
    """UTF-8. Every template is given `links`, `can_write` and `signed_in`."""
    given = {"links": links, "can_write": False, "signed_in": False} | values
    # An error message may quote a lone surrogate.
    return environment.get_template(template).render(given).encode(errors="replace")


def render(request: Request, template: str, /, *, status_code: int = 200, **values: object) -> HTMLResponse:
    visitor = {name: getattr(request.state, name, False) for name in ("can_write", "signed_in")}
    return HTMLResponse(render_bytes(template, Links(), **visitor, **values), status_code, _HEADERS)


def see_other(path: str) -> RedirectResponse:
    """The answer to a form, so that reloading does not send it again."""
    return RedirectResponse(path, 303)


# Refusals and failures, for a person in a browser.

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
