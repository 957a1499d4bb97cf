"""Who may do what. With no token anywhere, that is whoever is on this machine, but no page they visit."""

import hmac
import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from api.rest.requests import Refused
from orchestrator.errors import InputError, Problem
from orchestrator.store.db.database import Database
from orchestrator.store.service.tokens import Scope, any_token, scope_of

CREATE_A_TOKEN = "run `talkover token create NAME --scope write`, or set TALKOVER_TOKEN on the server"
COOKIE = "talkover_token"
_MIN_TOKEN_CHARS = 16
_API_PATHS = ("/v1/", "/healthz", "/metrics", "/openapi.json")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_BEARER = HTTPBearer(scheme_name="token", description="From `talkover token create`.", auto_error=False)

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]


class _Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TALKOVER_")

    token: SecretStr = SecretStr("")


def server_token() -> str:
    """Empty if none is set."""
    token = _Settings().token.get_secret_value().strip()
    if token and not (len(token) >= _MIN_TOKEN_CHARS and token.isascii() and token.isprintable()):
        cause = f"it must be at least {_MIN_TOKEN_CHARS} printable ASCII characters"
        raise InputError(Problem("TALKOVER_TOKEN", cause, "make one with `openssl rand -hex 24`"))
    return token


@dataclass(frozen=True)
class Access:
    db: Database
    exposed: bool
    """Whether the server listens beyond loopback."""
    own_token: SecretStr

    def is_open(self) -> bool:
        return not (self.exposed or self.own_token or any_token(self.db))

    def scope_of(self, secret: str) -> Scope | None:
        own = self.own_token.get_secret_value()
        if own and hmac.compare_digest(secret.encode(), own.encode()):
            return Scope.WRITE
        return scope_of(self.db, secret)


def require_access(request: Request, bearer: Bearer) -> None:
    access: Access = request.app.state.access
    secret = bearer.credentials if bearer else _page_token(request)
    scope = access.scope_of(secret) if secret else None
    if scope is None and access.is_open():
        require_this_machine(request, follow_links=wants_page(request))
    elif scope is None:
        cause = "this token is unknown or revoked" if secret else "this server needs a token"
        fix = (
            "send `Authorization: Bearer TOKEN`, which the command line takes from TALKOVER_TOKEN; "
            "`talkover token create` on the server makes one"
        )
        raise Refused(HTTPStatus.UNAUTHORIZED, Problem("Authorization", cause, fix))
    elif scope is Scope.READ and request.method != "GET":
        fix = "use one made with --scope write"
        raise Refused(HTTPStatus.FORBIDDEN, Problem("Authorization", "this token may only read", fix))


def require_no_token(request: Request) -> None:
    """For a route that anyone may call who may reach the server at all."""
    if request.app.state.access.is_open():
        require_this_machine(request)


def cookie_token(request: Request) -> str:
    return unquote(request.cookies.get(COOKIE, ""))


def _page_token(request: Request) -> str:
    """A browser sends its cookie whoever asks it to, so the cookie only reads, and only for our pages."""
    is_ours = request.method == "GET" and (_is_link(request) or not is_from_another_site(request))
    return cookie_token(request) if is_ours else ""


def wants_page(request: Request) -> bool:
    """Whether a person is to read the answer, and so also any refusal."""
    path = request.scope["path"]
    may_be_page = not path.startswith(_API_PATHS) or path.endswith("/report.html")
    in_browser = "text/html" in request.headers.get("accept", "")
    return getattr(request.state, "is_page", False) or (may_be_page and in_browser)


def is_from_another_site(request: Request) -> bool:
    headers = request.headers
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("none", "same-origin")
    # Over plain HTTP beyond loopback, a browser sends only Origin.
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _is_link(request: Request) -> bool:
    """Opened in a tab of its own, which the page that held the link cannot read."""
    fetch = request.headers.get("sec-fetch-mode"), request.headers.get("sec-fetch-dest")
    return request.method == "GET" and fetch == ("navigate", "document")


def require_this_machine(request: Request, *, follow_links: bool = False) -> None:
    headers = request.headers
    is_foreign = is_from_another_site(request) and not (follow_links and _is_link(request))
    host, other_site = headers.get("host", ""), "another site's page made this request"
    faults = (
        # A page whose own name has been pointed at 127.0.0.1 passes the next two.
        ("Host", not _LOOPBACK_HOST.fullmatch(host), "it is not localhost or a loopback address"),
        ("Origin", headers.get("origin", f"http://{host}") != f"http://{host}", other_site),
        ("Sec-Fetch-Site", is_foreign, other_site),
        *(
            (name, name in headers, "a proxy passed this request on")
            for name in ("Forwarded", "X-Forwarded-For")
        ),
    )
    for header, is_wrong, cause in faults:
        if is_wrong:
            fix = f"call it directly on 127.0.0.1, or {CREATE_A_TOKEN}"
            raise Refused(HTTPStatus.FORBIDDEN, Problem(header, f"{cause}, and the server has no token", fix))
