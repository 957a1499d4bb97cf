"""Templates to HTML. Whatever is not Markup is escaped."""

from datetime import UTC

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from api.web.links import SERVED_POLICY, Links
from api.web.wording import WORDS

_HEADERS = {
    "Content-Security-Policy": SERVED_POLICY,
    # Under no-referrer a form's Origin would be "null", and so refused.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

environment = Environment(
    loader=PackageLoader("api.web"),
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
