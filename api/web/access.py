"""Pages honour the API's tokens, which a browser keeps in a cookie."""

import re
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response

from api.rest.access import (
    COOKIE,
    Access,
    Bearer,
    cookie_token,
    is_from_another_site,
    require_this_machine,
)
from api.rest.requests import Refused
from api.views.templating import render, see_other
from api.web.forms import Form
from orchestrator.errors import Problem
from orchestrator.store.service.tokens import Scope

_SIGNED_IN_S = 30 * 24 * 3600
# Browsers read //host and /\host as another site, and drop tabs and newlines before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def admit(request: Request, bearer: Bearer) -> None:
    """For every page, also those that need no token. Notes who is asking in `request.state`."""
    request.state.is_page = True
    access: Access = request.app.state.access
    secret = bearer.credentials if bearer else cookie_token(request)
    scope = access.scope_of(secret) if secret else None
    request.state.signed_in = scope is not None and not bearer
    if scope is None and access.is_open():
        require_this_machine(request, follow_links=True)
        scope = Scope.WRITE
    if request.method != "GET" and is_from_another_site(request):
        problem = Problem("Origin", "another site's page sent this form", "send it from talkover's own page")
        raise Refused(HTTPStatus.FORBIDDEN, problem)
    request.state.can_read, request.state.can_write = scope is not None, scope is Scope.WRITE


async def require_visitor(request: Request, _: Annotated[None, Depends(admit)]) -> None:
    """Any token may GET. All else needs a write token."""
    if not request.state.can_read:
        raise Refused(HTTPStatus.UNAUTHORIZED)  # Which a page answers by asking for a token.
    if request.method != "GET":
        await require_writer(request)


async def require_writer(request: Request) -> None:
    if not request.state.can_write:
        fix = "sign out, and sign in with one made with --scope write"
        raise Refused(HTTPStatus.FORBIDDEN, Problem("", "this token may only read", fix))


router = APIRouter(dependencies=[Depends(admit)])


@router.get("/login")
def show_login(request: Request, next: str = "/") -> Response:
    if request.state.can_read:
        return see_other(_own(next))
    return render(request, "login.html", next=_own(next), refused=False)


@router.post("/login")
def sign_in(request: Request, form: Form) -> Response:
    secret, next_path = form.get("token", "").strip(), _own(form.get("next", ""))
    if request.app.state.access.scope_of(secret) is None:
        return render(request, "login.html", status_code=403, next=next_path, refused=True)
    response = see_other(next_path)
    response.set_cookie(
        COOKIE,
        quote(secret, safe=""),
        max_age=_SIGNED_IN_S,
        httponly=True,
        samesite="lax",  # Strict would ask for the token again at each link from a CI job.
        secure=request.headers.get("origin", "").startswith("https:"),  # TLS ends at a proxy.
    )
    return response


@router.post("/logout")
def sign_out() -> Response:
    response = see_other("/login")
    response.delete_cookie(COOKIE, httponly=True)
    return response


def _own(path: str) -> str:
    return path if _OWN_PATH.fullmatch(path) else "/"
